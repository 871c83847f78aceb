"""What a leaderboard shows, in words: who leads, by how much, and whether that is statistically significant."""

from collections.abc import Sequence
from typing import NamedTuple

from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.footnotes import MOST_NAMED, control_name, footnotes, listed, sample_sizes
from tracemark.evaluators.results.catalogue import OF_MESSAGES, WHEN_THEY_APPLY, present
from tracemark.evaluators.results.tables import plain, with_interval


class Conclusion(NamedTuple):
    headline: str
    sentences: list[str]
    notices: list[str]


def conclusions(leaderboards: Sequence[Leaderboard]) -> dict[Leaderboard, Conclusion]:
    """Of the ranked leaderboards. Those at equal quality come first."""
    ranked = sorted(
        (leaderboard for leaderboard in leaderboards if leaderboard.metric),
        key=lambda leaderboard: not leaderboard.has_budget,
    )
    return {leaderboard: _conclusion(leaderboard) for leaderboard in ranked}


def _conclusion(leaderboard: Leaderboard) -> Conclusion:
    ranked = [entry for entry in leaderboard.entries if "rank" in entry.standing]
    assert leaderboard.metric
    best, *rest = ranked
    headline, margin = _margin(
        leaderboard, best, [entry for entry in rest if entry.method_name != best.method_name] or rest
    )
    title = leaderboard.catalogue.titles[leaderboard.metric] + (
        " (lower is better)" if leaderboard.catalogue.sign(leaderboard.metric) < 0 else ""
    )
    said = [f"{title}: {best.name} has {with_interval(best.values, leaderboard.metric)}.", margin]
    if leaderboard.control and leaderboard.control.text_only:
        said.append(_over_text_only(best, leaderboard.control, leaderboard.metric))
        if not best.standing.get("beats_control"):
            headline += " It is not shown to beat the words alone."
    elif leaderboard.control and best.values.get("ppl_ratio") is not None:
        ratio = with_interval(best.values, "ppl_ratio")
        said.append(f"Its perplexity is {ratio} times that of {control_name(leaderboard.control)}.")
        if not leaderboard.has_budget:
            said[-1] += " Quality is not held equal here."
    if lacking := [entry.name for entry in leaderboard.entries if entry.represents_method and entry not in ranked]:
        said.append(f"With no such figure, and not ranked: {listed(lacking)}.")
    said += _on_messages_and_spans(leaderboard)
    notices = footnotes({leaderboard: [leaderboard.metric, "ppl_ratio"]}, {*ranked, leaderboard.control or best})
    return Conclusion(headline, list(filter(None, [*said, sample_sizes(ranked)])), notices)


def _on_messages_and_spans(leaderboard: Leaderboard) -> list[str]:
    """A ranking by detection alone does not show what such a method is for."""
    rivals, titles, said = (
        [entry for entry in leaderboard.entries if entry.represents_method],
        leaderboard.catalogue.titles,
        [],
    )
    for entry in rivals:
        if names := present((name for name in WHEN_THEY_APPLY if name in titles), [entry.values]):
            bits = entry.values.get("message_bits")
            figures = " and ".join(f"{titles[name]} {with_interval(entry.values, name)}" for name in names)
            said.append(
                f"{entry.name} carries {bits} bits, with {figures}." if bits else f"{entry.name} has {figures}."
            )
    if len(said) > MOST_NAMED:
        said[MOST_NAMED:] = [f"The table has {len(said) - MOST_NAMED} more such methods."]
    lengths = {entry.values.get("message_bits") for entry in rivals} - {None, 0}
    if leaderboard.metric in OF_MESSAGES and len(lengths) > 1:
        said.append("The messages are not of equal length, and a shorter one is easier to recover.")
    return said


def _margin(leaderboard: Leaderboard, best: LeaderboardEntry, rivals: list[LeaderboardEntry]) -> tuple[str, str]:
    """The rivals are other methods where there are any, since one's own second strength says little."""
    if not rivals:
        return f"{best.name} is the only method ranked.", ""
    second = rivals[0]
    if "behind_best" not in second.standing:
        return f"{best.name} is first, but its lead is not tested.", leaderboard.untested
    margin = f"Its lead over {second.name} is {with_interval(second.standing, 'behind_best', like=leaderboard.metric)}."
    if level := [entry.name for entry in rivals if not entry.standing["separated_from_best"]]:
        first = "shares first place" if second.standing["rank"] == 1 else "is first"
        return f"{best.name} {first}, but no lead is established.", f"{margin} Not separated from it: {listed(level)}."
    scope = " under one key" if best.values.get("n_keys") == 1 else ""
    return f"{best.name} leads, and that is established{scope}.", margin


def _over_text_only(best: LeaderboardEntry, control: LeaderboardEntry, metric: str) -> str:
    said = f"The words alone, the bar to beat, have {with_interval(control.values, metric)}."
    if "over_control" in best.standing:
        said += f" Its lead over them is {with_interval(best.standing, 'over_control', like=metric)}."
    return said


def conclusions_markdown(leaderboards: list[Leaderboard]) -> str:
    lines = []
    for leaderboard, conclusion in conclusions(leaderboards).items():
        details = " ".join([f"({leaderboard.title})", *conclusion.sentences])
        lines.append(f"- **{plain(conclusion.headline)}** {plain(details)}")
    return "\n".join(["### Conclusions", "", *lines, "", "Notices are printed with each table.", ""]) if lines else ""
