"""The headline watermark table: a budget's leaderboards side by side, with a column for each attack."""

from collections.abc import Sequence

from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.groups import LeaderboardGroup, distinct_titles, groups_along
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.footnotes import footnotes, references, sample_sizes, star
from tracemark.evaluators.report.render.table import Cell, Table, count, figure
from tracemark.evaluators.results.tables import counts, grouped
from tracemark.evaluators.stats.score_metrics import CALIBRATED

TITLE = "Watermarks within {budget:g} × the unmarked perplexity: {model} on {data}, {length}"


def frontier_tables(boards: Sequence[Leaderboard]) -> list[Table]:
    groups = groups_along("attack", (board for board in boards if board.conditions.get("budget")))
    titles = distinct_titles(groups, [TITLE.format(**group.boards[0].labels) for group in groups])
    return list(map(_table, titles, groups))


def _table(title: str, group: LeaderboardGroup) -> Table:
    first, attacks = group.boards[0], list(group.columns)
    prefix = CALIBRATED if (first.metric or "").startswith(CALIBRATED) else ""
    found = {name: own for name, own in group.rows.items() if next(iter(own.values())).competes}
    short_names = [name.partition(" (")[0] for name in found]
    titles, added, rows = first.catalogue.titles, [name for name in first.added if name != first.metric], []
    for (name, own), short_name in zip(found.items(), short_names, strict=True):
        entry = next(iter(own.values()))
        values, is_unique = entry.values, short_names.count(short_name) == 1
        row = [Cell(short_name if is_unique and values.get("budget") else name), Cell(_strength(entry))]
        row += [count(values.get("n_keys")), Cell(counts(values)), figure(values, "ppl_ratio"), _tokens(entry, prefix)]
        row += [_rate(own[board], board) if board in own else Cell("–") for board in group.boards]
        row += [figure(own[first].values if first in own else {}, metric) for metric in added]
        rows.append([*row, figure(own[first].standing if first in own else {}, "worst_key", like=first.metric)])
    measures = grouped(attacks, lambda name: group.columns[name].metric)
    notes = [f"{', '.join(own)}: {titles[metric]}." for metric, own in measures.items() if metric]
    notes += [
        f"The negatives are {first.labels['negatives']} texts. Strengths and detectors were chosen on other prompts."
    ]
    shown = {board: [board.metric or "", "ppl_ratio"] for board in group.boards}
    shown[first] += added
    entries = {entry for own in group.rows.values() for entry in own.values()}
    figures = [*attacks, *(f"{titles[metric]}, {attacks[0]}" for metric in added)]
    worst = f"Worst key, {attacks[0]}"
    return Table(
        title,
        ["Method", "Strength", "Keys", "n", "Perplexity ratio", "Tokens for 90%", *figures, worst],
        rows,
        [*notes, *references(shown), *footnotes(shown, entries)],
        group.boards,
        [list(own.values()) for own in found.values()],
        ("Keys", "n", worst),
        counts=sample_sizes(entry for own in found.values() for entry in own.values()),
    )


def _rate(entry: LeaderboardEntry, board: Leaderboard) -> Cell:
    return figure(entry.values, board.metric or "", star(entry), entry.best)


def _tokens(entry: LeaderboardEntry, prefix: str) -> Cell:
    """How many it needs for a TPR of 90%. With a TPR and no such number, no length was enough."""
    values, name = entry.values, f"{prefix}tokens_for_90"
    if name in values and values[name] is None and values.get(f"{prefix}tpr_at_1pct") is not None:
        return Cell("not reached")
    return figure(values, name)


def _strength(entry: LeaderboardEntry) -> str:
    choice, strength = entry.values.get("choice"), entry.values.get("strength")
    if choice in (None, "no strength", "none within budget"):
        return choice or "not held to the budget"
    shown = "no limit" if strength is None else f"{strength:g}"
    return shown if choice == "chosen" else f"{shown} ({choice})"
