"""Writes all the files of a report into one folder."""

from collections.abc import Sequence
from pathlib import Path

from tracemark.bench.errors import TracemarkError
from tracemark.bench.files import write_text
from tracemark.bench.hashing import digest
from tracemark.evaluators.report.load.runs import Problem, Run
from tracemark.evaluators.report.rank.leaderboards import Leaderboard, leaderboards
from tracemark.evaluators.report.rank.variants import baseline_entries
from tracemark.evaluators.report.render.budget_table import budget_tables
from tracemark.evaluators.report.render.charts import charts
from tracemark.evaluators.report.render.conclusions import conclusions_markdown
from tracemark.evaluators.report.render.figures import remove_figures, write_figures
from tracemark.evaluators.report.render.footnotes import advise
from tracemark.evaluators.report.render.glossary import BOLD, COUNTS, SIGNS, terms_of
from tracemark.evaluators.report.render.latex import NARROW, WIDE, latex_tables
from tracemark.evaluators.report.render.leaderboard_table import csv_records, leaderboard_table
from tracemark.evaluators.report.render.page import page
from tracemark.evaluators.report.render.published import published_tables
from tracemark.evaluators.report.render.table import text_table
from tracemark.evaluators.results.tables import plain, write_csv
from tracemark.evaluators.stats.score_metrics import CALIBRATED

UNRANKED = "A row with no rank is a control or another detector of a ranked watermark, or else lacks the metric."
LEGEND = " ".join([COUNTS, SIGNS["["], SIGNS["–"], SIGNS["≈"], BOLD, UNRANKED])


def write_report(
    out: Path,
    runs: Sequence[Run],
    problems: Sequence[Problem],
    rank_by: str | None,
    figures: bool,
    baseline: str | None = None,
    across: Sequence[str] = (),
    metrics: Sequence[str] = (),
) -> int:
    """Returns the number of leaderboards. `across` and `metrics` choose the ablations."""
    catalogue, rows = runs[0].catalogue, [row for run in runs for row in run.results["rows"]]
    for name in filter(None, [rank_by, *metrics]):
        catalogue.check_known(name, rows)
    if rank_by:
        catalogue.check_direction(rank_by)
    ranked = leaderboards(runs, rank_by, baseline)
    if baseline and rank_by:
        _require_figure(baseline, rank_by, ranked)
    if rank_by and not any(leaderboard.metric in (rank_by, CALIBRATED + rank_by) for leaderboard in ranked):
        raise TracemarkError(f"no method here has {rank_by} to rank by. Choose another, or leave --rank-by out")
    advise(entry for leaderboard in ranked for entry in leaderboard.entries)
    plots = charts(ranked, across, metrics)
    tables = [*budget_tables(ranked), *map(leaderboard_table, ranked)]
    failed, warning = [], ""
    if problems:
        failed = [text_table("Failed or missing jobs", ["Job", "Status", "Overrides", "Cause"], problems)]
        warning = f"% {len(problems)} jobs failed or are missing; leaderboard.md lists them.\n"
    sections = {"tables": tables, "jobs": failed, "published": published_tables(ranked)}
    write_text(out / "report.html", page(runs, ranked, sections, plots))
    write_csv(out / "leaderboard.csv", [record for leaderboard in ranked for record in csv_records(leaderboard)])
    text = [*(each.markdown() for each in failed), conclusions_markdown(ranked), *(each.markdown() for each in tables)]
    write_text(out / "leaderboard.md", _with_terms("\n".join([*filter(None, text), f"{LEGEND}\n"]), ranked))
    for name, inches in (("leaderboard.tex", WIDE), ("leaderboard_narrow.tex", NARROW)):
        write_text(out / name, warning + latex_tables([table.brief() for table in tables], inches))
    remove_figures(out / "charts")
    if figures:
        matrices = {digest([each.title, each.values]): each for run in runs for each in run.matrices}
        write_figures(out / "charts", plots, list(matrices.values()))
    return len(ranked)


def _with_terms(text: str, ranked: Sequence[Leaderboard]) -> str:
    terms = "".join(f"- **{plain(name)}**: {plain(said)}\n" for name, said in terms_of(ranked, text).items())
    return f"{text}\n### Terms\n\n{terms}"


def _require_figure(baseline: str, metric: str, leaderboards: Sequence[Leaderboard]) -> None:
    """Or nothing would be tested against the baseline."""
    ranked = [leaderboard for leaderboard in leaderboards if leaderboard.metric == metric]
    figures = [
        entry.values.get(metric) for leaderboard in ranked for entry in baseline_entries(baseline, leaderboard.entries)
    ]
    if figures and all(figure is None for figure in figures):
        raise TracemarkError(f"the baseline {baseline} has no {metric}. Choose another, or leave out --baseline")
