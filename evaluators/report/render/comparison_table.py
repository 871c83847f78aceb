"""Tables as papers lay them out: methods down the side, and attacks, budgets or scenarios across."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from tracemark.evaluators.report.rank.groups import LeaderboardGroup
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.footnotes import footnotes, in_full, references, star
from tracemark.evaluators.report.render.notes import Note, sample_sizes
from tracemark.evaluators.report.render.table import Cell, Error, Table, figure
from tracemark.evaluators.results.tables import comparable

ByMetric = Mapping[str, LeaderboardGroup]
"""For each metric the same leaderboards, ranked by it where it can rank."""


class Column(NamedTuple):
    heading: str
    """Its leaderboard's. Empty for a column that stands for all of them."""
    metric_title: str
    cells: list[Cell]


def comparison_table(title: str, ranked: ByMetric, headings: Sequence[str], error: Error) -> Table:
    first = next(iter(ranked.values()))
    columns = list[Column]()
    for metric, group in ranked.items():
        own = [_column(group, heading, metric, list(first.rows), error) for heading in headings]
        is_by_column = "auc" in metric or "tpr" in metric or metric in group.leaderboards[0].catalogue.added
        may_merge = len(ranked) > 1 and not is_by_column
        if may_merge and all(column.cells == own[0].cells for column in own):
            own = [own[0]._replace(heading="")]
        columns += own
    columns.sort(key=lambda column: [*headings, ""].index(column.heading))
    leaderboards, rows, entries = [first.columns[heading] for heading in headings], [], []
    for place, (name, by_leaderboard) in enumerate(first.rows.items()):
        cells = [column.cells[place] for column in columns]
        behind = [entry for leaderboard, entry in by_leaderboard.items() if leaderboard in leaderboards]
        against_itself = any(entry.values.get("control") == "self" for entry in behind)
        if behind and not against_itself and (behind[0].competes or any(cell.value is not None for cell in cells)):
            rows.append([Cell(name), *cells])
            entries.append(behind)
    shown = [entry for own in entries for entry in own]
    metrics = list(dict.fromkeys(column.metric_title for column in columns))
    single = len(metrics) == 1
    return Table(
        f"{'; '.join(map(in_full, metrics))}, by {first.axis}. {title}",
        ["Method", *(column.heading if single else column.metric_title for column in columns)],
        rows,
        _notes(ranked, headings, {entry.name for entry in shown}, error),
        leaderboards,
        entries,
        groups=() if single else ["", *(column.heading for column in columns)],
        counts=sample_sizes(shown),
    )


def _notes(ranked: ByMetric, headings: Sequence[str], names: Container[str], error: Error) -> list[Note | str]:
    """About the chosen columns, and the entries of those names."""
    shown: dict[Leaderboard, list[str]] = {}
    for metric, group in ranked.items():
        for leaderboard in (group.columns[heading] for heading in headings):
            shown.setdefault(leaderboard, []).append(_as_ranked(leaderboard, metric))
    entries = {
        entry for leaderboard in shown for entry in leaderboard.entries if entry.name in names and not entry.secondary
    }
    columns = {group.columns[heading]: heading for group in ranked.values() for heading in headings}
    return [*references(shown), *footnotes(shown, entries, error != "none", columns)]


def _as_ranked(leaderboard: Leaderboard, metric: str) -> str:
    """A leaderboard's rates are at one kind of threshold."""
    return comparable([entry.values for entry in leaderboard.entries if entry.represents_method], metric)


def _column(group: LeaderboardGroup, heading: str, metric: str, rows: Sequence[str], error: Error) -> Column:
    leaderboard = group.columns[heading]
    metric, cells = _as_ranked(leaderboard, metric), []
    for entry in (group.rows[row].get(leaderboard) for row in rows):
        if entry is None:
            cells.append(Cell("–"))
        elif metric == leaderboard.metric:
            cells.append(figure(entry.values, metric, star(entry), entry.best, error))
        else:
            cells.append(figure(entry.values, metric, error=error))
    return Column(heading, leaderboard.catalogue.titles[metric], cells)
