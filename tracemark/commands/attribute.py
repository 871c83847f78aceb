"""`tracemark attribute`: name the model behind each trajectory in a file."""

import re
from collections.abc import Sequence
from typing import Any

from tracemark.api.attribution import attribute
from tracemark.bench.attribution.membership import NONE_RATE
from tracemark.bench.data.formats.drafts import is_drafts_file
from tracemark.bench.errors import TracemarkError
from tracemark.bench.store.stages import Store
from tracemark.commands.output import Parser, emit, rate
from tracemark.evaluators.config.compose import Config
from tracemark.evaluators.config.search_path import options as groups

ARRAY_FILES = (".npz", ".npy", ".pt", ".pth")  # the loader says what is wrong with the last three


def _parser() -> Parser:
    parser = Parser(
        prog="tracemark attribute",
        description="Name the candidate model that produced each trajectory (the record of a decoding), or none if no "
        "candidate fits.",
    )
    parser.add_argument("file", metavar="FILE", help="an .npz file of trajectories, or a .jsonl file of drafts")
    parser.add_argument(
        "overrides",
        metavar="OVERRIDE",
        nargs="*",
        help="settings; "
        "the default is the best method for the arrays given, and attribution=gta feature=ddm is the paper's",
    )
    named: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument(
        "--reference",
        metavar="NAME=FILE",
        help="a candidate model's name, and trajectories known to be its own; give two or more",
        **named,
    )
    parser.add_argument(
        "--weights",
        metavar="NAME=FOLDER",
        help="a candidate's checkpoint, which attribution=replay and attribution=likelihood need",
        **named,
    )
    parser.add_argument(
        "--calibration",
        metavar="NAME=FILE",
        help="further trajectories of a candidate, which calibrate the answer 'none of these'; "
        "adds p_value to each line",
        **named,
    )
    parser.add_argument(
        "--none-rate",
        type=rate,
        help=f"the share of a candidate's own trajectories that may wrongly get 'none of these' (default: {NONE_RATE})",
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


def _candidate_files(words: Sequence[str]) -> list[str]:
    """The words that continue a flag, as in `--reference a=a.npz b=b.npz`. A setting's name makes an override."""
    named = [word for word in words if word.lower().endswith(ARRAY_FILES) or is_drafts_file(word)]
    files = [word for word in named if not word.startswith(("+", "~"))]
    if not files:
        return []
    settings = {"hydra", *groups(), *Config.compose([]).composed}
    return [word for word in files if re.split(r"[.=@/]", word)[0] not in settings]


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    more = _candidate_files(options.overrides)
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
