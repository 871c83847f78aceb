"""`tracemark attribute`: name the model behind each trajectory in a file."""

from collections.abc import Sequence
from typing import Any

from bench.errors import TracemarkError
from bench.store import Store
from tracemark.api.attribution import NONE_RATE, attribute
from tracemark.commands.output import Parser, emit, rate

ARRAY_FILES = (".npz", ".npy", ".pt", ".pth")  # the loader says what is wrong with the last three


def _parser() -> Parser:
    parser = Parser(prog="tracemark attribute", description="Attribute trajectories, by DDM and GTA unless overridden.")
    parser.add_argument("file", metavar="FILE", help="an .npz file with confidence [N, T, L] and commit_step [N, L]")
    parser.add_argument("overrides", metavar="OVERRIDE", nargs="*", help="such as attribution=logistic")
    named: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--reference", metavar="NAME=FILE", help="a candidate's own trajectories", **named)
    parser.add_argument("--weights", metavar="NAME=FOLDER", help="its checkpoint, for replay and likelihood", **named)
    parser.add_argument(
        "--calibration",
        metavar="NAME=FILE",
        help="more of its trajectories; allows the answer 'none of these'",
        **named,
    )
    parser.add_argument(
        "--none-rate", type=rate, help=f"how often a true candidate may be rejected (default {NONE_RATE})"
    )
    return parser


def _named(pairs: Sequence[str], flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if not name or not value:
            raise TracemarkError(f"{flag} {pair}: give a name and a path, as NAME=PATH")
        if name in found:
            raise TracemarkError(f"{flag} names {name} twice")
        found[name] = value
    return found


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    more = [each for each in options.overrides if each.lower().endswith(ARRAY_FILES)]  # --reference a=a.npz b=b.npz
    if more and options.calibration:
        raise TracemarkError(f"{more[0]} could be a reference or a calibration file. Repeat the flag before it")
    references = _named(options.reference + more, "--reference")
    found = attribute(
        options.file,
        references,
        *(each for each in options.overrides if each not in more),
        calibration=_named(options.calibration, "--calibration"),
        none_rate=options.none_rate,
        weights=_named(options.weights, "--weights"),
        store=Store().root,
    )
    extra = ["p_value"] if options.calibration else []
    emit(
        ({name: getattr(each, name) for name in ("id", "scores", "model", *extra)} for each in found),
        ["id", *references, "model", *extra],
        lambda line: [line["id"], *line["scores"].values(), line["model"], *(line[name] for name in extra)],
    )
