"""`dry_run=true`: a job's stages, which of them are stored, and how long the rest would take."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

from bench.data.base import Example
from bench.decoding.settings import Decoding, Length
from bench.devices import matmul_rate
from bench.hashing import digest
from bench.models.base import Model
from bench.models.shape import Shape
from bench.store import Pending
from bench.watermarks.base import Watermark
from bench.workspace import Workspace
from evaluators.setup import Setup
from evaluators.tables import print_table
from trainers.finetune import hold_out

SHARE_OF_PEAK = 0.7  # of the matmul rate, that a whole stage is assumed to reach
SAMPLED = 32  # examples whose lengths stand for all


@dataclass(frozen=True)
class Planned:
    kind: str
    label: str
    key: Any
    """Equal for arms that share the stage."""
    items: int
    attempt: Callable[[], object]
    """Does the stage. Under a dry store it returns only if all is stored."""
    model: Model | None = None
    flops: float | None = None
    """For each item."""


def decode_flops(shape: Shape, prompt: float, length: Length, decoding: Decoding, record: bool = False) -> float:
    """The least that one text needs, with no lookahead; under a threshold, the most."""
    total, size = 0.0, prompt + length.tokens
    for slots in decoding.blocks(length):
        start, stop, left = slots[0].start, slots[0].stop, slots[0].stop - slots[0].start
        cached = {"none": size, "prefix": length.tokens - start, "dual": stop - start}[decoding.cache]
        for number, slot in enumerate(slots):
            if slot.commits != 0:
                total += shape.flops(cached if number else size, size, length.tokens if record else left)
            left -= (stop - start) // len(slots) if slot.commits is None else slot.commits
    return total * (2 if decoding.guidance else 1)


def decoding_stage(
    setup: Setup,
    label: str,
    examples: Sequence[Example],
    watermark: Watermark | None,
    attempt: Callable[[], object],
    model: Model | None = None,
    tuned: Any = None,
    record: bool = False,
) -> Planned:
    """`tuned` tells apart the variants of `model` that earlier stages make."""
    model, flops = model or setup.model, None
    marked = watermark if watermark and not watermark.channel.idle else None
    if shape := model.shape():
        lengths = [len(model.codec.template(each.prompt, each.shots)) for each in examples[:SAMPLED]]
        flops = decode_flops(shape, sum(lengths) / len(lengths), setup.length, setup.decoding, record)
        flops *= getattr(marked.channel, "lookahead", 1) if marked else 1
    how = setup.length.effective(), setup.decoding.identity(), setup.general.seed, record
    mark = marked and [marked.rule.identity(), marked.channel.identity()]
    key = digest([model.identity(), tuned, how, mark, [each.prompt for each in examples]])
    return Planned("generate", f"{label}, {setup.length.label}", key, len(examples), attempt, model, flops)


def training_stage(
    setup: Setup, model: Model, examples: Sequence[Example], seed: int, attempt: Callable[[], object]
) -> Planned:
    recipe, flops = setup.recipe, None
    pairs = hold_out(examples, recipe)[0]
    if shape := model.shape():
        answer = max(len(model.codec.encode_answer(each.answer)[: recipe.answer_tokens]) for each in pairs[:SAMPLED])
        size = answer + max(len(model.codec.template(each.prompt)) for each in pairs[:SAMPLED])
        passes = recipe.batch_size * recipe.accumulate * (2 if recipe.lora_rank else 3)  # with the backward ones
        flops = passes * shape.flops(size, size, answer / 2)
    key = digest([model.identity(), recipe.model_dump(), seed, [each.prompt for each in pairs]])
    return Planned("train", f"{model.name}, seed {seed}", key, recipe.total_steps(len(pairs)), attempt, model, flops)


def show_plan(stages: Iterable[Planned], workspace: Workspace, processes: int) -> list[dict[str, Any]]:
    rate = cache(lambda dtype, width: matmul_rate(workspace.device, dtype, min(width, 2048), repeats=2))
    lines: dict[str, dict[str, Any]] = {}
    for stage in stages:
        if (name := digest([stage.kind, stage.key])) in lines:
            continue
        missing, state = 0, "stored"
        try:
            stage.attempt()
        except Pending as pending:
            own = pending.kind == stage.kind
            missing, state = (pending.missing, "to do") if own else (stage.items, f"to do, after {pending.kind}")
        seconds: float | None = None if missing else 0.0
        if missing and stage.flops and stage.model and (shape := stage.model.shape()):
            peak = rate(stage.model.on(workspace.device).dtype, shape.width) * processes
            seconds = missing * stage.flops / peak / SHARE_OF_PEAK
        counts = {"items": stage.items, "missing": missing, "seconds": seconds}
        lines[name] = {"stage": stage.kind, "of": stage.label, "state": state, **counts}
    plan = list(lines.values())
    total = sum(line["seconds"] or 0 for line in plan)
    print_table(
        ["stage", "of", "state", "items", "missing", "estimated time"],
        [[*map(str, list(line.values())[:-1]), _duration(line["seconds"])] for line in plan],
        f"{sum(not line['missing'] for line in plan)} of {len(plan)} stages are stored. Training and decoding the "
        f"rest would take about {_duration(total)} on this device, by its matmul rate. Nothing was run.",
    )
    return plan


def _duration(seconds: float | None) -> str:
    return "–" if seconds is None else str(timedelta(seconds=round(seconds)))
