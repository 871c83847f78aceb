"""What a leaderboard shows, in words: who is first, by how much, and whether that is statistically significant."""

from collections.abc import Sequence
from typing import NamedTuple

from tracemark.evaluators.report.rank.entries import TOO_COSTLY, TOO_WEAK, LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.rank.titles import detector_words, situation
from tracemark.evaluators.report.render.footnotes import control_name, footnotes, in_full
from tracemark.evaluators.report.render.notes import MOST_NAMED, sample_sizes
from tracemark.evaluators.results.catalogue import OF_MESSAGES, RATES_OF_SCORES, WHEN_THEY_APPLY, present
from tracemark.evaluators.results.tables import plain, with_interval


class Conclusion(NamedTuple):
    headline: str
    sentences: list[str]
    notices: list[str]


def conclusions(leaderboards: Sequence[Leaderboard]) -> dict[Leaderboard, Conclusion]:
    """Of the ranked leaderboards. Those at equal quality come first."""
    ranked = sorted((each for each in leaderboards if each.metric), key=lambda each: not each.has_budget)
    return {leaderboard: _conclusion(leaderboard) for leaderboard in ranked}


def _conclusion(leaderboard: Leaderboard) -> Conclusion:
    ranked = [entry for entry in leaderboard.entries if "rank" in entry.standing]
    metric, control = leaderboard.metric, leaderboard.control
    assert metric
    best, *rest = ranked
    rivals = [entry for entry in rest if entry.method_name != best.method_name] or rest
    headline, margin = _margin(leaderboard, best, rivals)
    if when := situation(leaderboard.labels):
        headline = f"{when[0].upper()}{when[1:]}, {headline}"
    said = [_figure(leaderboard, best, metric), margin]
    if control and control.text_only:
        said.append(_over_text_only(best, control, metric))
        if (best.standing.get("over_control_hi") or 0) < 0:
            headline += " It is significantly worse than the text-only baseline."
        elif not best.standing.get("beats_control"):
            headline += " It is not significantly better than the text-only baseline."
    else:
        said += _on_quality(leaderboard, best)
    said += _on_unranked([entry for entry in leaderboard.entries if entry.represents_method and entry not in ranked])
    said += _on_messages_and_spans(leaderboard)
    notices = footnotes({leaderboard: [metric, "ppl_ratio", "kl"]}, {*ranked, control or best})
    return Conclusion(headline, list(filter(None, [*said, sample_sizes(ranked)])), list(map(str, notices)))


def _name(entry: LeaderboardEntry) -> str:
    """Without its detector, whose comma would break a sentence. A method is ranked by only one."""
    return entry.name.replace(f", {entry.detectors}", "", 1) if entry.detectors else entry.name


def _names(entries: Sequence[LeaderboardEntry], word: str) -> str:
    *first, last = names = list(map(_name, entries))
    if len(names) > MOST_NAMED:
        first, last = names[:MOST_NAMED], f"{len(names) - MOST_NAMED} more"
    return f"{', '.join(first)} {word} {last}" if first else last


def _with_detector(entry: LeaderboardEntry) -> str:
    return f" with the {detector_words(entry.detectors)}" if entry.detectors else ""


def _figure(leaderboard: Leaderboard, best: LeaderboardEntry, metric: str) -> str:
    catalogue = leaderboard.catalogue
    direction = ", for which lower is better" if catalogue.sign(metric) < 0 else ""
    is_bound = best.is_on_curve and best.values["choice"] in TOO_WEAK and metric in RATES_OF_SCORES
    value = ("at least " if is_bound else "") + with_interval(best.values, metric)
    title = in_full(catalogue.titles[metric])
    return f"Methods are ranked by {title}{direction}. {_name(best)} has {value}{_with_detector(best)}."


def _margin(leaderboard: Leaderboard, best: LeaderboardEntry, rivals: list[LeaderboardEntry]) -> tuple[str, str]:
    """The rivals are other methods where there are any, since one's own second strength says little."""
    name = _name(best)
    if not rivals:
        return f"{name} is the only method ranked.", ""
    second = rivals[0]
    if "behind_best" not in second.standing:
        return f"{name} ranks first, but its margin is not tested.", leaderboard.untested
    size = with_interval(second.standing, "behind_best", like=leaderboard.metric)
    margin = f"Its margin over {_name(second)}, the next method, is {size}."
    if level := [entry for entry in rivals if not entry.standing["separated_from_best"]]:
        margin += f" {name} is not significantly better than {_names(level, 'or')}."
        if tied := [entry for entry in rivals if entry.standing["rank"] == 1]:
            return f"{name} shares first place with {_names(tied, 'and')}.", margin
        return f"{name} ranks first, but not by a statistically significant margin.", margin
    scope = " under one key" if best.values.get("n_keys") == 1 else ""
    return f"{name} ranks first, by a statistically significant margin{scope}.", margin


def _over_text_only(best: LeaderboardEntry, control: LeaderboardEntry, metric: str) -> str:
    said = f"The text-only baseline has {with_interval(control.values, metric)}."
    if "over_control" in best.standing:
        said += f" The margin of {_name(best)} over it is {with_interval(best.standing, 'over_control', like=metric)}."
    return said


def _on_quality(leaderboard: Leaderboard, best: LeaderboardEntry) -> list[str]:
    said = []
    if leaderboard.control and best.values.get("ppl_ratio") is not None:
        ratio, control = with_interval(best.values, "ppl_ratio"), control_name(leaderboard.control)
        said.append(f"The perplexity of {_name(best)} is {ratio} times that of {control}.")
    if best.values.get("kl") is not None:
        said.append(f"The KL divergence of {_name(best)} is {with_interval(best.values, 'kl')} nats a token.")
    if said and not leaderboard.has_budget:
        said.append("This ranking does not hold text quality equal.")
    return said


def _on_unranked(entries: list[LeaderboardEntry]) -> list[str]:
    costly = [entry for entry in entries if entry.values.get("choice") == TOO_COSTLY]
    reasons = {
        "no strength is within the budget": costly,
        "the figure is missing": [entry for entry in entries if entry not in costly],
    }
    return [f"Not ranked, because {why}: {_names(own, 'and')}." for why, own in reasons.items() if own]


def _on_messages_and_spans(leaderboard: Leaderboard) -> list[str]:
    """A ranking by detection alone does not show what such a method is for. A span may be another detector's."""
    rivals, titles, said = [entry for entry in leaderboard.entries if entry.competes], leaderboard.catalogue.titles, []
    for entry in rivals:
        wanted = ["span_overlap"] if entry.secondary else WHEN_THEY_APPLY
        if names := present((name for name in wanted if name in titles), [entry.values]):
            bits, name = entry.values.get("message_bits"), _name(entry)
            figures = " and ".join(f"{titles[each]} {with_interval(entry.values, each)}" for each in names)
            if bits and not entry.secondary:
                said.append(f"{name} carries a message of {bits} bits, with {figures}.")
            else:
                said.append(f"{name} has {figures}{_with_detector(entry)}.")
    if len(said) > MOST_NAMED:
        said[MOST_NAMED:] = [f"The table has {len(said) - MOST_NAMED} more such methods."]
    lengths = {entry.values.get("message_bits") for entry in rivals} - {None, 0}
    if leaderboard.metric in OF_MESSAGES and len(lengths) > 1:
        said.append("The messages are not of equal length, and a shorter one is easier to recover.")
    return said


def conclusions_markdown(leaderboards: list[Leaderboard]) -> str:
    lines = []
    for leaderboard, conclusion in conclusions(leaderboards).items():
        details = " ".join([*conclusion.sentences, f"(From the table “{leaderboard.title}”.)"])
        lines.append(f"- **{plain(conclusion.headline)}** {plain(details)}")
    return "\n".join(["### Conclusions", "", *lines, "", "Each table has its own caveats.", ""]) if lines else ""
