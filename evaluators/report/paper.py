"""`paper_table`: tables for a paper, from the files of runs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log
from tracemark.evaluators.report.load.rows import Result
from tracemark.evaluators.report.load.runs import Folders, finished_runs
from tracemark.evaluators.report.rank.groups import LeaderboardGroup, distinct_titles, groups_along
from tracemark.evaluators.report.rank.leaderboards import RANKED_BY, Leaderboard, leaderboards, results_of
from tracemark.evaluators.report.rank.settings import ACROSS, AXES, NOT_SET, Setting, setting_named
from tracemark.evaluators.report.rank.sides import can_be_paired
from tracemark.evaluators.report.render.chart_data import chart_title
from tracemark.evaluators.report.render.comparison_table import comparison_table
from tracemark.evaluators.report.render.footnotes import advise
from tracemark.evaluators.report.render.glossary import legend
from tracemark.evaluators.report.render.latex import WIDE, WIDTHS, latex_tables
from tracemark.evaluators.report.render.table import Error
from tracemark.evaluators.results.catalogue import WHEN_THEY_APPLY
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
    """The text of tables for a paper, with the methods down the side and one setting across.

    Runs that differ in anything else get tables of their own. The best figure of each column is bold, and so is any
    that is not significantly worse.

    Args:
        folders: The folder of a run or a sweep, a folder above them, or several such folders.
        across: What goes across: `attack`, `budget`, `scenario`, `model`, `data`, `length`, or any setting that varies,
            such as `decoding.temperature`. The default is `attack`, or `scenario` for attribution.
        metrics: The figures to show, such as `auc` or `ppl_ratio`. The default is the one that ranks, with those of
            messages and spans where the runs have them.
        columns: Which headings go across, such as `["Clean", "delete 0.3"]`. The default is all of them.
        error: `interval` for 95% intervals, `pm` for ± their longer side, or `none`.
        baseline: A method. Each statistically significant difference from it gets a star.
        width: Of the LaTeX, from 3 to 12 inches. Up to 4 it is a `table`, and otherwise a `table*`.
        format: `latex`, which needs only booktabs, or `markdown`.
    """
    metrics, columns = _as_list(metrics), _as_list(columns)
    _known("error", [error], get_args(Error))
    _known("format", [format], get_args(Format))
    if not WIDTHS[0] <= width <= WIDTHS[1] or (format != "latex" and width != WIDE):
        raise TracemarkError(f"width is for LaTeX, and lies between {WIDTHS[0]} and {WIDTHS[1]} inches, not {width}")
    runs = finished_runs(folders)[0]
    for name in metrics:
        runs[0].catalogue.check_known(name, [row for run in runs for row in run.results["rows"]])
    setting = _setting(across, results_of(runs))

    def grouped_by(metric: str | None) -> list[LeaderboardGroup]:
        return _groups(leaderboards(runs, metric, baseline, setting), setting or across)

    default = grouped_by(None)
    if not default:
        raise TracemarkError(f"no run here has a method's figures by {across or 'attack or scenario'}")
    if setting and all(len(group.leaderboards) == 1 for group in default):
        log.warning("%s varies only together with other settings, so each value has a table of its own", across)
    _known("column", columns, list(dict.fromkeys(name for each in default for name in each.columns)))
    wanted = [metrics or _default_metrics(group) for group in default]
    every = {metric for own in wanted for metric in own}
    ranked = {metric: grouped_by(metric) if _is_tested(metric, default) else default for metric in every}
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


def _setting(across: str | None, results: Sequence[Result]) -> Setting | None:
    """None for a whole group of settings, such as the attack, along which leaderboards differ already."""
    if not across or (across in AXES and any(result.values.get(across) is not None for result in results)):
        return None
    return setting_named(across, results)


def _groups(leaderboards: Sequence[Leaderboard], across: Setting | str | None) -> list[LeaderboardGroup]:
    by_axis = defaultdict(list)
    for leaderboard in leaderboards:
        kind = leaderboard.conditions["experiment"]
        if kind not in RANKED_BY or not any(entry.competes for entry in leaderboard.entries):
            continue
        if isinstance(across, Setting):
            if ACROSS in leaderboard.conditions:
                by_axis[across.title].append(leaderboard)
        elif not across or across in leaderboard.labels:
            usual = "scenario" if kind == "attribution" else "attack"
            by_axis[across or usual].append(leaderboard)
    groups = [group for axis, own in by_axis.items() for group in groups_along(axis, own)]
    return [group for group in groups if list(group.columns) != [NOT_SET]]


def _default_metrics(group: LeaderboardGroup) -> list[str]:
    """AUC, unless every leaderboard can be ranked by its first choice; and then those of messages and spans."""
    first, *others = RANKED_BY[group.leaderboards[0].conditions["experiment"]]
    used = {leaderboard.metric.removeprefix(CALIBRATED) for leaderboard in group.leaderboards if leaderboard.metric}
    added = [name for name in WHEN_THEY_APPLY if any(name in leaderboard.added for leaderboard in group.leaderboards)]
    return [first if used <= {first} else others[0], *added]


def _is_tested(metric: str, groups: Sequence[LeaderboardGroup]) -> bool:
    """Bold and stars need a direction, and each prompt's value."""
    entries = [
        entry
        for group in groups
        for leaderboard in group.leaderboards
        for entry in leaderboard.entries
        if entry.competes
    ]
    if entries[0].catalogue.higher_is_better(metric) is None:
        return False
    return any(can_be_paired(entry, metric) for entry in entries)


def _title(group: LeaderboardGroup) -> str:
    """Without the label of what goes across, which is `temperature` for `decoding.temperature`."""
    return chart_title(group.leaderboards, *(name.rpartition(".")[2] for name in group.axis.split(" = ")))
