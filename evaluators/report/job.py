"""What a job that fits curves leaves of them: the pictures, and the table at each budget."""

from pathlib import Path

from tracemark.bench.files import write_text
from tracemark.evaluators.report.load.runs import Run, find_runs
from tracemark.evaluators.report.rank.leaderboards import leaderboards, results_of
from tracemark.evaluators.report.render.budget_table import budget_tables
from tracemark.evaluators.report.render.charts import set_styles
from tracemark.evaluators.report.render.curve_charts import curve_charts
from tracemark.evaluators.report.render.figures import remove_figures, write_figures
from tracemark.evaluators.report.render.glossary import legend
from tracemark.evaluators.report.render.latex import NARROW, WIDE, latex_tables
from tracemark.evaluators.results.tables import plain

BASELINE = "dgmark"


def write_job_report(folder: Path, out: Path) -> None:
    """The job need not have finished, once its results are written."""
    (run,) = (each for each in find_runs(folder)[0] if each.folder == folder)
    ranked = leaderboards([run], baseline=_baseline(run))
    tables = budget_tables(ranked)
    write_text(out / "budgets.md", "\n".join(f"{table.markdown()}\n{plain(legend(table))}\n" for table in tables))
    for name, inches in (("budgets.tex", WIDE), ("budgets_narrow.tex", NARROW)):
        write_text(out / name, latex_tables([table.brief() for table in tables], inches))
    charts = [chart for chart in curve_charts(ranked) if chart.series]
    set_styles(charts, [entry for leaderboard in ranked for entry in leaderboard.entries])
    remove_figures(out)
    write_figures(out, charts, [])


def _baseline(run: Run) -> str | None:
    """dgMARK, unless the job lacks it, or has it in several settings under the same conditions."""
    own = [each for each in results_of([run]) if each.is_on_curve and each.values["watermark"] == BASELINE]
    conditions = {repr(each.conditions) for each in own}
    return BASELINE if own and len(conditions) == len(own) else None
