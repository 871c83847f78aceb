"""`paper_table`: tables for a paper, from the files of runs."""

from collections.abc import Sequence
from typing import Literal, get_args

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log
from tracemark.evaluators.report.load.runs import Folders, finished_runs
from tracemark.evaluators.report.rank.leaderboards import RANKABLE, RANKED_BY, Board, leaderboards
from tracemark.evaluators.report.rank.remarks import advise
from tracemark.evaluators.report.render.across import AXES, Family, across_sheet, families, titled
from tracemark.evaluators.report.render.cells import Error
from tracemark.evaluators.report.render.glossary import legend
from tracemark.evaluators.report.render.latex import WIDE, WIDTHS, latex_tables
from tracemark.evaluators.results.tables import TITLES, plain
from tracemark.evaluators.stats.metrics import CALIBRATED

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
    metrics, columns = ([each] if isinstance(each, str) else list(dict.fromkeys(each)) for each in (metrics, columns))
    _known("across", [across] if across else [], list(AXES))
    _known("metric", metrics, list(TITLES))
    _known("error", [error], get_args(Error))
    _known("format", [format], get_args(Format))
    if not WIDTHS[0] <= width <= WIDTHS[1] or (format != "latex" and width != WIDE):
        raise TracemarkError(f"width is for LaTeX, and lies between {WIDTHS[0]} and {WIDTHS[1]} inches, not {width}")
    runs = finished_runs(folders)[0]
    default = _families(leaderboards(runs, None, baseline), across)
    if not default:
        raise TracemarkError(f"no run here has a method's figures by {across or 'attack or scenario'}")
    _known("column", columns, list(dict.fromkeys(name for each in default for name in each.columns)))
    wanted = [metrics or [_ranking(family)] for family in default]
    ranked = {
        metric: _families(leaderboards(runs, metric, baseline), across) if metric in RANKABLE else default
        for metric in {metric for own in wanted for metric in own}
    }
    sheets = []
    for place, title in enumerate(titled(default, list(map(_setting, default)))):
        if chosen := [name for name in columns or default[place].columns if name in default[place].columns]:
            sheets.append(across_sheet(title, {name: ranked[name][place] for name in wanted[place]}, chosen, error))
    filled = [sheet for sheet in sheets if any(cell.value is not None for row in sheet.rows for cell in row)]
    if not filled:
        raise TracemarkError(f"no row here has {' or '.join(metrics) or 'a figure'}")
    if len(filled) < len(sheets):
        log.warning("%d tables have none of these figures, and are left out", len(sheets) - len(filled))
    advise(entry for sheet in filled for own in sheet.entries for entry in own)
    if format == "markdown":
        return "\n".join(f"{sheet.markdown()}\n{plain(legend(sheet))}\n" for sheet in filled)
    return latex_tables(filled, width)


def _known(kind: str, asked: Sequence[str], known: Sequence[str]) -> None:
    for name in asked:
        if name not in known:
            raise TracemarkError(f"no {kind} is called '{name}'. Choose from: {'; '.join(known)}")


def _families(boards: Sequence[Board], across: str | None) -> list[Family]:
    own = [b for b in boards if b.conditions["experiment"] in RANKED_BY and any(e.competes for e in b.entries)]
    axes = {b: across or ("scenario" if b.conditions["experiment"] == "attribution" else "attack") for b in own}
    return [
        family
        for axis in dict.fromkeys(axes.values())
        for family in families((b for b in own if axes[b] == axis and (axis in b.labels or not across)), axis)
    ]


def _ranking(family: Family) -> str:
    """AUC, unless every board can be ranked by its first choice."""
    first, *others = RANKED_BY[family.boards[0].conditions["experiment"]]
    used = {board.metric.removeprefix(CALIBRATED) for board in family.boards if board.metric}
    return first if used <= {first} else others[0]


def _setting(family: Family) -> str:
    labels = dict(family.labels)
    kind = labels.pop("experiment")
    return ", ".join([kind, *(f"{name} {value}" for name, value in labels.items())])
