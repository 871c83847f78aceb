"""`tracemark attribute`: name the model behind each trajectory in a file."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bench.attribution.base import Candidate
from bench.attribution.conformal import calibration_needed, conformal_p_values
from bench.attribution.trajectories import Trajectories, load_trajectories, require_alike
from bench.errors import TracemarkError
from bench.progress import log
from evaluators.commands.output import Parser, emit, rate
from evaluators.setup import Setup

NONE_RATE = 0.05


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


def _named(pairs: Sequence[str], flag: str, expected: Sequence[str] | None = None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if not name or not value:
            raise TracemarkError(f"{flag} {pair}: give a name and a path, as NAME=PATH")
        if name in found:
            raise TracemarkError(f"{flag} names {name} twice")
        found[name] = value
    if found and expected is not None and set(found) != set(expected):
        raise TracemarkError(f"{flag} must name each reference once: {', '.join(expected)}")
    return found


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    more = [each for each in options.overrides if each.lower().endswith(".npz")]  # --reference a=a.npz b=b.npz
    if more and options.calibration:
        raise TracemarkError(f"{more[0]} could be a reference or a calibration file. Repeat the flag before it")
    references = _named(options.reference + more, "--reference")
    if len(references) < 2:
        raise TracemarkError("attribution needs two candidates or more. Give --reference NAME=FILE for each")
    names = list(references)
    weights, held_out = (
        _named(options.weights, "--weights", names),
        _named(options.calibration, "--calibration", names),
    )
    if options.none_rate and not held_out:
        raise TracemarkError("--none-rate needs --calibration NAME=FILE for each reference")
    setup = Setup.compose(["experiment=attribution", *(each for each in options.overrides if each not in more)])
    scorer = setup.scorer

    def load(path: str) -> Trajectories:
        return load_trajectories(path).rounded(setup.general.confidence_digits)

    observed, known = load(options.file), [load(references[name]) for name in names]
    calibration = [load(held_out[name]) for name in names if held_out]
    require_alike([*known, observed, *calibration])
    none_rate = options.none_rate or NONE_RATE
    for each, reference in zip(calibration, known, strict=False):
        _check_calibration(each, reference, none_rate)

    workspace, models = None, {}
    if weights:
        workspace, models = (
            setup.workspace(),
            {name: setup.model_at(place) for name, place in weights.items()},
        )
    candidates = [Candidate(name, each, models.get(name)) for name, each in zip(names, known, strict=True)]
    fitted = scorer.fit(candidates, setup.feature, workspace)
    if fitted.note:
        log.warning("Note: %s", fitted.note)
    scores = fitted.score(observed)
    p_values = None
    if calibration:
        p_values = conformal_p_values(scores, [fitted.score(each)[:, k] for k, each in enumerate(calibration)])
    extra = ["p_value"] if calibration else []
    emit(
        _lines(observed.ids, names, scores, p_values, none_rate),
        ["id", *names, "model", *extra],
        lambda line: [line["id"], *line["scores"].values(), line["model"], *(line[name] for name in extra)],
    )


def _check_calibration(calibration: Trajectories, reference: Trajectories, none_rate: float) -> None:
    if len(calibration) < (needed := calibration_needed(none_rate)):
        raise TracemarkError(
            f"{calibration.source}: {len(calibration)} trajectories cannot resolve a rate of {none_rate:g}. "
            f"Give at least {needed}, or raise --none-rate"
        )
    if {hash(row.tobytes()) for row in calibration.confidence} & {hash(row.tobytes()) for row in reference.confidence}:
        raise TracemarkError(f"{calibration.source} shares trajectories with {reference.source}. Keep them apart")


def _lines(
    ids: Sequence[Any], names: list[str], scores: np.ndarray, p_values: np.ndarray | None, none_rate: float
) -> Iterator[dict[str, Any]]:
    """`model` is null for a tie, for an unscored trajectory and for "none of these"."""
    for index, row in enumerate(scores):
        best = np.flatnonzero(row == row.max())
        values = [None if np.isnan(value) else float(value) for value in row]
        line = {"id": ids[index], "scores": dict(zip(names, values, strict=True))}
        line["model"] = names[best[0]] if len(best) == 1 else None
        if p_values is not None:
            line["p_value"] = None if np.isnan(p_values[index]) else float(p_values[index])
            line["model"] = None if p_values[index] <= none_rate else line["model"]
        yield line
