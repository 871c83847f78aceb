"""`dry_run=true`: which of a job's stages are stored, and what the rest would take."""

from typing import Any

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.execution.progress import notice
from tracemark.bench.store.collection import Pending
from tracemark.evaluators.results.wording import value_word
from tracemark.evaluators.runtime.hardware import Hardware
from tracemark.evaluators.runtime.needs import Need
from tracemark.evaluators.runtime.plan import Plan, StageEstimate
from tracemark.evaluators.runtime.plan_table import GIGABYTE, Lines

LIBRARIES = {"cuda": 4 * GIGABYTE, "cpu": GIGABYTE}  # of host memory, for each process
COPIES = 4  # of what a job has stored, that it holds on the host while it scores
FIGURES = ("seconds", "device_seconds", "passes", "device_bytes", "host_bytes", "disk_bytes")
PARTS = ("likelihood", "replay")  # these stop at their first missing part, which says nothing of the rest


def estimate_plan(plan: Plan, on: Hardware, devices: int = 1, nodes: int = 1) -> Lines:
    """A line for each stage. The plan's store must be a dry one. Figures are null where they are unknown."""
    lines, varied = [], _varied([stage.about for stage in plan.stages.values()])
    needs = {key: _need(stage, plan) for key, stage in plan.stages.items()}
    held = COPIES * sum(need.disk * plan.stages[key].items for key, need in needs.items() if need)
    sharing = devices * nodes if on.device.type == "cuda" else nodes
    for key, stage in plan.stages.items():
        missing, state = _missing(stage)
        figures = dict.fromkeys(FIGURES, None if missing else 0.0)
        if missing and (need := needs[key]):
            seconds = missing * on.seconds(need.flops, need.traffic, need.dtype)
            host = LIBRARIES.get(on.device.type, 0) + held + need.host
            if on.device.type == "cpu":
                host += need.peak
            figures = {
                "seconds": seconds / sharing,
                "device_seconds": seconds,
                "passes": missing * need.passes,
                "device_bytes": need.peak,
                "host_bytes": devices * host,
                "disk_bytes": missing * need.disk + need.saved,
            }
        settings = (f"{name}={value}" for name, value in stage.about.items() if name in varied and value is not None)
        about = {"stage": stage.kind, "of": ", ".join([stage.label, *settings]), "state": state}
        lines.append({**about, "items": stage.items, "missing": missing, **figures, "key": key, "basis": _basis(on)})
    return lines


def _missing(stage: StageEstimate) -> tuple[int, str]:
    """How many of its items are not stored, and its state in words."""
    try:
        stage.result.get()
    except Pending as pending:
        if pending.kind != stage.kind:
            return stage.items, f"to do, after {pending.kind}"
        return stage.items if stage.kind in PARTS else pending.missing, "to do"
    return 0, "stored"


def warn_of_size(lines: Lines, on: Hardware, host: int | None) -> None:
    """`host` is the memory of the job's machine, where that is known."""
    limits = [("host_bytes", host, "the host")]
    if on.device.type != "cpu" or not host:  # a CPU's memory is the host's
        limits.insert(0, ("device_bytes", on.memory, on.name))
    for name, room, where in limits:
        worst: Any = max(lines, key=lambda line: line[name] or 0, default=None)
        if worst and room and (worst[name] or 0) > room:
            sizes = f"about {worst[name] / GIGABYTE:.0f} GB, and {where} has {room / GIGABYTE:.0f}"
            notice(f"this job will not fit: {value_word('stage', worst['stage'])} ({worst['of']}) needs {sizes}")


def _need(stage: StageEstimate, plan: Plan) -> Need | None:
    try:
        return stage.need(plan.workspace)
    except TracemarkError as error:  # such as the config of a gated perplexity model
        notice(f"no estimate for {value_word('stage', stage.kind)}: {first_line(error)}")
        return None


def _basis(on: Hardware) -> str:
    return f"{on.name}, at {on.efficiency:.0%} of {on.basis} FLOPs and bandwidth"


def _varied(stages: Lines) -> set[str]:
    """The settings that differ among the stages that have them."""
    names = {name for each in stages for name in each}
    return {name for name in names if len({each[name] for each in stages if name in each}) > 1}
