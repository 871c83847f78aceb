"""`tracemark report`: leaderboards, charts and tables from runs. It needs no account and no torch."""

from pathlib import Path

from bench.errors import TracemarkError
from bench.files import remove, write_text
from bench.hashing import digest
from bench.progress import log
from evaluators.commands.output import Parser
from evaluators.metrics import RATES
from evaluators.report.boards import leaderboards
from evaluators.report.charts import charts
from evaluators.report.figures import FORMATS, write_figures
from evaluators.report.latex import PREAMBLE, latex_table
from evaluators.report.page import page
from evaluators.report.runs import find_runs
from evaluators.report.sheets import LEGEND, board_records, board_sheet, problem_sheet, published_sheets
from evaluators.tables import markdown, write_csv


def _parser() -> Parser:
    parser = Parser(prog="tracemark report", description="Leaderboards and figures from runs or multiruns.")
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help="a run, a sweep, or a folder above them")
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: report/ in the first DIR")
    metrics = ["auc", *(f"tpr_at_{name}" for name in RATES)]
    parser.add_argument("--rank-by", choices=metrics, help="on each board where some entry has it")
    parser.add_argument("--no-figures", action="store_true", help="skip the PDF and PNG files, which take longest")
    return parser


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    runs, problems = find_runs(options.folders, whole=True)
    for problem in problems:
        log.warning("%s: %s. %s", problem.job, problem.status, problem.cause)
    if not runs:
        raise TracemarkError(f"no finished run lies under {', '.join(map(str, options.folders))}")
    out: Path = options.out or options.folders[0] / "report"
    boards = leaderboards(runs, options.rank_by)
    plots = charts(boards)
    matrices = list({digest([each.title, each.values]): each for run in runs for each in run.matrices}.values())
    sheets, failed = [board_sheet(board) for board in boards], [problem_sheet(problems)] if problems else []

    sections = {"boards": sheets, "problems": failed, "published": published_sheets(boards)}
    write_text(out / "report.html", page(runs, sections, plots, matrices))
    write_csv(out / "leaderboard.csv", [record for board in boards for record in board_records(board)])
    tables = [markdown(each.title, [each.note] * bool(each.note), each.header, each.rows) for each in failed + sheets]
    write_text(out / "leaderboard.md", "\n".join([*tables, f"{LEGEND}\n"]))
    printed = [latex_table(board_sheet(board, brief=True), LEGEND) for board in boards]
    warning = f"% {len(problems)} jobs failed or are missing; leaderboard.md lists them.\n" * bool(problems)
    write_text(out / "leaderboard.tex", PREAMBLE + warning + "\n".join(printed))
    for suffix in FORMATS:  # an earlier report's charts must not pass for this one's
        for stale in (out / "charts").glob(f"[0-9][0-9][0-9]*-*.{suffix}"):
            remove(stale)
    if not options.no_figures:
        write_figures(out / "charts", plots, matrices)
    print(f"{len(boards)} tables from {len(runs)} runs; {len(problems)} jobs failed or are missing")
    print(f"Page   {out / 'report.html'}\nTables {out / 'leaderboard'}.csv, .md and .tex")
    if not options.no_figures:
        print(f"Charts {out / 'charts'}")
