"""`tracemark check`: test a watermark, attack, feature, scorer or model, and say what to fix."""

import tempfile

from bench.errors import TracemarkError
from bench.progress import bars_hidden
from evaluators.commands.output import Parser, emit
from evaluators.config import keys_of
from evaluators.conformance.base import Check, attempt

GROUPS = ("watermark", "attack", "feature", "attribution", "model")
FIELDS = ("subject", "check", "passed", "fix")


def main(arguments: list[str]) -> None:
    parser = Parser(prog="tracemark check", description="Check the methods that the overrides choose, on model=tiny.")
    parser.add_argument(
        "overrides", metavar="OVERRIDE", nargs="*", help="such as watermark=mine; none checks the defaults"
    )
    overrides = parser.parse_intermixed_args(arguments).overrides
    chosen = {key.partition(".")[0] for key in keys_of(overrides)} & set(GROUPS) or {"watermark", "attribution"}

    from bench.store import Store  # these import torch, which --help does without
    from bench.workspace import Workspace
    from evaluators.conformance.attack import AttackChecks
    from evaluators.conformance.attribution import AttributionChecks
    from evaluators.conformance.model import ModelChecks
    from evaluators.conformance.watermark import WatermarkChecks
    from evaluators.setup import Setup

    setup = Setup.compose(["experiment=watermark", *["model=tiny"] * ("model" not in keys_of(overrides)), *overrides])
    with tempfile.TemporaryDirectory() as folder, bars_hidden():
        workspace, subjects = Workspace(Store(folder), setup.device), dict[str, dict[str, Check]]()
        if "model" in chosen:
            subjects[f"model={setup.model.name}"] = ModelChecks(setup.model, workspace).all()
        if "watermark" in chosen and setup.watermark:
            subjects[f"watermark={setup.watermark.name}"] = WatermarkChecks(setup, setup.watermark, workspace).all()
        if chosen & {"feature", "attribution"}:
            setup.scorer.check(setup.feature)
            name = f"feature={setup.feature.kind} " * (not setup.scorer.access) + f"attribution={setup.scorer.kind}"
            subjects[name] = AttributionChecks(setup, workspace).all()
        if "attack" in chosen:
            subjects[f"attack={setup.attack.label}"] = AttackChecks(setup, workspace).all()
        lines = [attempt(subject, *each) for subject, checks in subjects.items() for each in checks.items()]
    if not lines:
        raise TracemarkError("there is nothing to check with watermark=none")
    emit(lines, FIELDS, lambda line: list(line.values()))
    if failed := [line for line in lines if not line["passed"]]:
        raise TracemarkError(
            f"{len(failed)} of {len(lines)} checks failed. First, {failed[0]['check']}: {failed[0]['fix']}"
        )
