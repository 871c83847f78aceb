"""`tracemark check`: test a watermark, attack, feature, scorer or model, and say what to fix."""

from tracemark.bench.errors import TracemarkError
from tracemark.commands.output import Parser, emit

FIELDS = ("subject", "check", "passed", "fix")


def main(arguments: list[str]) -> None:
    parser = Parser(prog="tracemark check", description="Check the methods that the overrides choose, on model=tiny.")
    parser.add_argument(
        "overrides", metavar="OVERRIDE", nargs="*", help="such as watermark=mine; none checks the defaults"
    )
    overrides = parser.parse_intermixed_args(arguments).overrides
    from tracemark.evaluators.checks.suite import run_checks  # it imports torch, which --help does without

    lines = run_checks(overrides)
    emit(lines, FIELDS)
    if failed := [line for line in lines if not line["passed"]]:
        raise TracemarkError(
            f"{len(failed)} of {len(lines)} checks failed. First, {failed[0]['check']}: {failed[0]['fix']}"
        )
