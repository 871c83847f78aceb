"""`tracemark report`: leaderboards, charts and tables from runs. It needs no account and no torch."""

from pathlib import Path

from tracemark.commands.output import Parser
from tracemark.evaluators.report.load.runs import finished_runs
from tracemark.evaluators.report.write import write_report


def _parser() -> Parser:
    parser = Parser(prog="tracemark report", description="Leaderboards and figures from runs or multiruns.")
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help="a run, a sweep, or a folder above them")
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: report/ in the first DIR")
    parser.add_argument("--rank-by", metavar="METRIC", help="any metric, on each leaderboard where some method has it")
    parser.add_argument("--baseline", metavar="METHOD", help="test every method against this one, such as dgmark")
    parser.add_argument("--across", metavar="SETTING", nargs="+", default=(), help="draw ablations along just these")
    parser.add_argument("--metrics", metavar="NAME", nargs="+", default=(), help="draw ablations of just these")
    parser.add_argument("--no-figures", action="store_true", help="skip the PDF and PNG files, which take longest")
    return parser


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    runs, problems = finished_runs(options.folders)
    out: Path = options.out or options.folders[0] / "report"
    tables = write_report(
        out, runs, problems, options.rank_by, not options.no_figures, options.baseline, options.across, options.metrics
    )
    print(f"{tables} tables from {len(runs)} runs; {len(problems)} jobs failed or are missing")
    out = Path(runs[0].secrets.hide(str(out)))  # a run's folder may be named after its overrides
    print(f"Page   {out / 'report.html'}\nTables {out / 'leaderboard'}.csv, .md and .tex")
    if not options.no_figures:
        print(f"Charts {out / 'charts'}")
