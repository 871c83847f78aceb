"""The train stage: fine-tune only as far as the store requires."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tracemark.bench.data.base import Example
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.attention import without_cudnn_attention
from tracemark.bench.execution.devices import own_randomness
from tracemark.bench.execution.progress import log
from tracemark.bench.hashing import digest
from tracemark.bench.models import adapters, hub
from tracemark.bench.models.base import Model
from tracemark.bench.store.collection import Pending
from tracemark.bench.workspace import Workspace, reclaim
from tracemark.trainers.checkpoints import Checkpoints, Curve
from tracemark.trainers.loss import Pair
from tracemark.trainers.objectives import check_recipe
from tracemark.trainers.recipe import Recipe

VERSION = 1
Listener = Callable[[str, dict[str, float]], None]


def silent(name: str, point: dict[str, float]) -> None:
    """The listener for when nobody is."""


@dataclass(frozen=True)
class Variant:
    model: Model
    step: int
    folder: Path
    curve: Curve


@dataclass(frozen=True)
class Tuned:
    final: Variant
    early: Variant | None
    """Absent only if nobody asked for it, and the run went on from a later step."""


def hold_out(examples: Sequence[Example], recipe: Recipe) -> tuple[list[Example], list[Example]]:
    """The examples that are trained on, and those kept for the validation loss."""
    answered = [example for example in examples if example.answer.strip()]
    if not answered:
        raise TracemarkError("fine-tuning needs answers, and this data has none. Give each prompt an 'answer'")
    if len(answered) < len(examples):
        log.warning("Left %d prompts without an answer out of fine-tuning", len(examples) - len(answered))
    held = min(recipe.val_examples, len(answered) // 5)
    return answered[held:][: recipe.max_examples], answered[:held]


def encode_pairs(model: Model, examples: Sequence[Example], recipe: Recipe) -> list[Pair]:
    codec = model.codec
    pairs = [
        (codec.template(example.prompt), codec.encode_answer(example.answer)[: recipe.answer_tokens])
        for example in examples
    ]
    prompt, answer = (max(map(len, side)) for side in zip(*pairs, strict=True))
    if prompt + answer > codec.context:
        raise TracemarkError(
            f"prompts of up to {prompt} tokens and answers of up to {answer} do not fit {model.name}'s context "
            f"of {codec.context}. Set data.prompt_tokens and trainer.answer_tokens"
        )
    return pairs


def finetune(
    workspace: Workspace,
    model: Model,
    examples: Sequence[Example],
    recipe: Recipe,
    listener: Listener = silent,
    need_early: bool = False,
) -> Tuned:
    """Train, resume or just look up one run. `listener` hears each point of its curve, stored or new."""
    check_recipe(model, recipe)
    if recipe.lora_rank and not model.lora_targets:
        raise TracemarkError(f"LoRA needs the names of {model.name}'s projections. Set model.lora_targets")
    if recipe.lora_rank and model.adapter:
        raise TracemarkError("LoRA cannot be stacked on model.adapter. Merge the adapter, or tune every weight")
    if model.weight_bits and not recipe.lora_rank:
        raise TracemarkError(
            "model.weight_bits would undo the fine-tuning, by quantising its small changes away. "
            "Use trainer=lora, or scenario=quantised"
        )
    model, recipe, group = model.on(workspace.device), recipe.on(workspace.device), workspace.group
    trained_on, kept_back = hold_out(examples, recipe)
    encoded = encode_pairs(model, trained_on + kept_back, recipe)
    pairs, held_out = encoded[: len(trained_on)], encoded[len(trained_on) :]
    # Updates to a whole model vanish in 16-bit weights, so full fine-tuning keeps float32 ones.
    start = model if recipe.lora_rank else model.model_copy(update={"dtype": "float32"})
    identity = {
        "version": VERSION,
        **workspace.numerics(start),
        "pairs": digest([pairs, held_out]),
        "recipe": recipe.identity(len(pairs)),
        "lora_targets": model.lora_targets if recipe.lora_rank else None,
    }
    if model.adapter and adapters.adapts_embeddings(hub.locate(model.adapter)):
        identity["merging"] = 2  # the first version changed both sides of a tie
    if recipe.splits_rows(group.size):  # dropout then falls differently
        identity["row_shares"] = group.size
    if group.size > 1 and recipe.strategy != "ddp":  # these keep the optimiser's state in forms of their own
        identity["strategy"] = [recipe.strategy, group.size]
    stage = workspace.store.stage("train", identity)
    checkpoints, name = Checkpoints(stage.path, group, tidy=not stage.dry), f"{model.name}-seed{recipe.seed}"

    def variant(step: int) -> Variant:
        folder = checkpoints.weights(step)
        place = (
            {"adapter": str(folder)} if recipe.lora_rank else {"path": str(folder), "adapter": None, "revision": None}
        )
        tuned = model.model_copy(update={"name": f"{name}-step{step}", **place})
        workspace.store.variants[folder.relative_to(workspace.store.root).as_posix()] = tuned.name
        return Variant(tuned, step, folder, checkpoints.curve(step))

    total, heard = recipe.total_steps(len(pairs)), set[float]()

    def tell(point: dict[str, float]) -> None:
        if point["step"] not in heard:
            heard.add(point["step"])
            listener(name, point)

    early = recipe.early_step(len(pairs))
    with stage.locked():
        missing = {step for step in recipe.kept_steps(len(pairs)) | {early} if not checkpoints.has(step)}
        behind = {step for step in missing if step <= checkpoints.furthest()}  # these need a run from the start
        spared = set() if need_early else {early} - recipe.kept_steps(len(pairs))
        if stage.dry and missing - spared:
            resumed_at = 0 if behind - spared else checkpoints.furthest()
            raise Pending("train", max(missing - spared) - resumed_at)
        for steps in (behind, missing - behind):
            if steps - spared:
                from tracemark.trainers.fit import fit  # Lightning takes seconds to import

                steps = {step for step in steps if step <= max(steps - spared)}
                with own_randomness(workspace.device), without_cudnn_attention():
                    fit(workspace, start, recipe, pairs, held_out, checkpoints, steps, name, tell)
                reclaim()
        for point in checkpoints.curve(total):
            tell(point)
        return Tuned(variant(total), variant(early) if checkpoints.has(early) else None)
