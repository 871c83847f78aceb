"""What a board shows, in words: who leads, by how much, and whether that is established."""

from collections.abc import Sequence
from typing import NamedTuple

from tracemark.evaluators.report.rank.entries import Entry
from tracemark.evaluators.report.rank.leaderboards import Board
from tracemark.evaluators.report.rank.remarks import control_name, listed, remarks, sample_sizes
from tracemark.evaluators.results.tables import TITLES, plain, with_interval


class Conclusion(NamedTuple):
    headline: str
    sentences: list[str]
    notices: list[str]


def conclusions(boards: Sequence[Board]) -> dict[Board, Conclusion]:
    """Of the ranked boards. Those at equal quality come first."""
    ranked = sorted((board for board in boards if board.metric), key=lambda board: not board.conditions.get("budget"))
    return {board: _conclusion(board) for board in ranked}


def _conclusion(board: Board) -> Conclusion:
    ranked = [entry for entry in board.entries if "rank" in entry.standing]
    assert board.metric
    best, *rest = ranked
    headline, margin = _margin(best, [entry for entry in rest if entry.family != best.family] or rest)
    said = [f"{TITLES[board.metric]}: {best.name} has {with_interval(best.values, board.metric)}.", margin]
    if board.control:
        said.append(_bar(best, board.control, board.metric) if board.control.words_alone else _cost(best, board))
    if lacking := [entry.name for entry in board.entries if entry.contends and entry not in ranked]:
        said.append(f"With no such figure, and not ranked: {listed(lacking)}.")
    if board.control and board.control.words_alone and not best.standing.get("beats_control"):
        headline += " It is not shown to beat the words alone."
    notices = remarks({board: [board.metric, "ppl_ratio"]}, {*ranked, board.control or best})
    return Conclusion(headline, list(filter(None, [*said, sample_sizes(ranked)])), notices)


def _margin(best: Entry, rivals: list[Entry]) -> tuple[str, str]:
    """The rivals are other methods where there are any, since one's own second strength says little."""
    if not rivals:
        return f"{best.name} is the only method ranked.", ""
    if "behind_best" not in (second := rivals[0]).standing:
        return f"{best.name} is first, but its lead is not tested.", "Pools share responses, so they cannot be paired."
    margin = f"Its lead over {second.name} is {with_interval(second.standing, 'behind_best')}."
    if level := [entry.name for entry in rivals if not entry.standing["separated_from_best"]]:
        first = "shares first place" if second.standing["rank"] == 1 else "is first"
        return f"{best.name} {first}, but no lead is established.", f"{margin} Not separated from it: {listed(level)}."
    return f"{best.name} leads, and that is established{' under one key' * (best.values.get('n_keys') == 1)}.", margin


def _bar(best: Entry, bar: Entry, metric: str) -> str:
    lead = f" Its lead over them is {with_interval(best.standing, 'over_control')}."
    return f"The words alone, the bar to beat, have {with_interval(bar.values, metric)}." + lead * (
        "over_control" in best.standing
    )


def _cost(best: Entry, board: Board) -> str:
    if not board.control or best.values.get("ppl_ratio") is None:
        return ""
    ratio = f"Its perplexity is {with_interval(best.values, 'ppl_ratio')} times that of {control_name(board.control)}."
    return ratio + " Quality is not held equal here." * (not board.conditions.get("budget"))


def conclusions_markdown(boards: list[Board]) -> str:
    found = ((board.title, own) for board, own in conclusions(boards).items())
    lines = [f"- **{plain(own.headline)}** {plain(' '.join([f'({title})', *own.sentences]))}" for title, own in found]
    return "\n".join(["### Conclusions", "", *lines, "", "Notices are printed with each table.", ""]) * bool(lines)
