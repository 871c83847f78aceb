"""`paper_table`: tables for a paper, from the files of runs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log
from tracemark.evaluators.report.load.runs import Folders, finished_runs
from tracemark.evaluators.report.rank.groups import AXES, LeaderboardGroup, distinct_titles, groups_along, shared_labels
from tracemark.evaluators.report.rank.leaderboards import RANKABLE, RANKED_BY, Leaderboard, leaderboards
from tracemark.evaluators.report.render.comparison_table import comparison_table
from tracemark.evaluators.report.render.footnotes import advise
from tracemark.evaluators.report.render.glossary import legend
from tracemark.evaluators.report.render.latex import WIDE, WIDTHS, latex_tables
from tracemark.evaluators.report.render.table import Error
from tracemark.evaluators.results.catalogue import TITLES
from tracemark.evaluators.results.tables import plain
from tracemark.evaluators.stats.score_metrics import CALIBRATED

Format = Literal["latex", "markdown"]


def paper_table(
    folders: Folders,
    across: str | None = None,
    *,
    metrics: Sequence[str] = (),
    columns: Sequence[str] = (),
    error: Error = "interval",
    baseline: str | None = None,
    width: float = WIDE,
    format: Format = "latex",
) -> str:
    """Methods down the side, and `across` them attacks, budgets, scenarios, models, data sets or lengths.

    Runs that differ in anything else get tables of their own. By default watermarks go by attack and attribution by
    scenario, with the metric that ranks them. `columns` chooses among the headings across. `width` is in inches.
    """
    metrics, columns = _as_list(metrics), _as_list(columns)
    _known("across", [across] if across else [], list(AXES))
    _known("metric", metrics, list(TITLES))
    _known("error", [error], get_args(Error))
    _known("format", [format], get_args(Format))
    if not WIDTHS[0] <= width <= WIDTHS[1] or (format != "latex" and width != WIDE):
        raise TracemarkError(f"width is for LaTeX, and lies between {WIDTHS[0]} and {WIDTHS[1]} inches, not {width}")
    runs = finished_runs(folders)[0]
    default = _groups(leaderboards(runs, None, baseline), across)
    if not default:
        raise TracemarkError(f"no run here has a method's figures by {across or 'attack or scenario'}")
    _known("column", columns, list(dict.fromkeys(name for each in default for name in each.columns)))
    wanted = [metrics or [_default_metric(group)] for group in default]
    ranked = {
        metric: _groups(leaderboards(runs, metric, baseline), across) if metric in RANKABLE else default
        for metric in {metric for own in wanted for metric in own}
    }
    tables = []
    for place, title in enumerate(distinct_titles(default, list(map(_title, default)))):
        if chosen := [name for name in columns or default[place].columns if name in default[place].columns]:
            tables.append(comparison_table(title, {name: ranked[name][place] for name in wanted[place]}, chosen, error))
    filled = [table for table in tables if any(cell.value is not None for row in table.rows for cell in row)]
    if not filled:
        raise TracemarkError(f"no row here has {' or '.join(metrics) or 'a figure'}")
    if len(filled) < len(tables):
        log.warning("%d tables have none of these figures, and are left out", len(tables) - len(filled))
    advise(entry for table in filled for entry in table.all_entries)
    if format == "markdown":
        return "\n".join(f"{table.markdown()}\n{plain(legend(table))}\n" for table in filled)
    return latex_tables(filled, width)


def _as_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _known(kind: str, asked: Sequence[str], known: Sequence[str]) -> None:
    for name in asked:
        if name not in known:
            raise TracemarkError(f"no {kind} is called '{name}'. Choose from: {'; '.join(known)}")


def _groups(boards: Sequence[Leaderboard], across: str | None) -> list[LeaderboardGroup]:
    by_axis = defaultdict(list)
    for board in boards:
        kind = board.conditions["experiment"]
        has_methods = kind in RANKED_BY and any(entry.competes for entry in board.entries)
        if has_methods and (not across or across in board.labels):
            usual = "scenario" if kind == "attribution" else "attack"
            by_axis[across or usual].append(board)
    return [group for axis, own in by_axis.items() for group in groups_along(axis, own)]


def _default_metric(group: LeaderboardGroup) -> str:
    """AUC, unless every leaderboard can be ranked by its first choice."""
    first, *others = RANKED_BY[group.boards[0].conditions["experiment"]]
    used = {board.metric.removeprefix(CALIBRATED) for board in group.boards if board.metric}
    return first if used <= {first} else others[0]


def _title(group: LeaderboardGroup) -> str:
    labels = shared_labels(group.boards, group.axis)
    kind = labels.pop("experiment")
    return ", ".join([kind, *(f"{name} {value}" for name, value in labels.items())])
