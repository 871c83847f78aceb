"""`tracemark check`: test a watermark, attack, feature, scorer or model, and say what to fix."""

from tracemark.bench.errors import TracemarkError
from tracemark.commands.output import Parser, emit

DESCRIPTION = """Test that a watermark, attack, attribution method, metric or model behaves correctly, and say what to
fix. The checks run on model=tiny unless you name another."""
FIELDS = ("subject", "check", "passed", "fix")


def main(arguments: list[str]) -> None:
    parser = Parser(prog="tracemark check", description=DESCRIPTION)
    parser.add_argument(
        "overrides",
        metavar="OVERRIDE",
        nargs="*",
        help="what to check, such as watermark=mine (default: the default watermark and attribution method)",
    )
    overrides = parser.parse_intermixed_args(arguments).overrides
    from tracemark.evaluators.checks.suite import run_checks  # it imports torch, which --help does without

    lines = run_checks(overrides)
    emit(lines, FIELDS)
    if failed := [line for line in lines if not line["passed"]]:
        raise TracemarkError(
            f"{len(failed)} of {len(lines)} checks failed. The first is {failed[0]['check']}: {failed[0]['fix']}"
        )
