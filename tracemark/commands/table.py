"""`tracemark table`: tables for a paper, from runs."""

from pathlib import Path
from typing import get_args

from tracemark.api.arguments import refuse_replacing_data
from tracemark.bench.files import write_text
from tracemark.commands.output import Parser
from tracemark.evaluators.report.paper import Format, paper_table
from tracemark.evaluators.report.render.latex import NARROW, WIDE
from tracemark.evaluators.report.render.table import Error


def _parser() -> Parser:
    parser = Parser(prog="tracemark table", description="Methods down the side, and any setting across.")
    add = parser.add_argument
    add("folders", metavar="DIR", nargs="+", type=Path, help="a run, a sweep, or a folder above them")
    add(
        "--across", metavar="SETTING", help="any that varies, such as decoding.temperature; default: attack or scenario"
    )
    add("--metrics", metavar="NAME", nargs="+", default=(), help="such as auc ppl_ratio; default: the one that ranks")
    add("--columns", metavar="NAME", nargs="+", default=(), help="which headings go across, such as Clean 'delete 0.3'")
    add("--error", choices=get_args(Error), default="interval", help="95%% intervals, ± their longer side, or neither")
    add("--baseline", metavar="METHOD", help="star each difference from this one")
    add("--width", metavar="INCHES", type=float, default=WIDE, help=f"default: {WIDE}; {NARROW} for one of two columns")
    add("--format", choices=get_args(Format), default="latex")
    add("--out", metavar="FILE", type=Path, help="default: standard output")
    return parser


def main(arguments: list[str]) -> None:
    options = vars(_parser().parse_args(arguments))
    out = options.pop("out")
    text = paper_table(**options)
    if out:
        refuse_replacing_data(out)
        write_text(out, text)
    else:
        print(text, end="")
