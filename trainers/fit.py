"""One call to Lightning's trainer, with our checkpoints, curve and progress bar."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from tracemark.bench.execution.progress import progress
from tracemark.bench.execution.signals import PostponedSignals
from tracemark.bench.models.base import Model
from tracemark.bench.workspace import Workspace
from tracemark.trainers.checkpoints import Checkpoints
from tracemark.trainers.cluster import placement, quiet
from tracemark.trainers.loss import Pair
from tracemark.trainers.module import FineTuning
from tracemark.trainers.recipe import Recipe
from tracemark.trainers.tuned_weights import make_tunable

RESUME_EVERY_SECONDS = 300


@quiet()
def fit(
    workspace: Workspace,
    model: Model,
    recipe: Recipe,
    pairs: Sequence[Pair],
    held_out: Sequence[Pair],
    checkpoints: Checkpoints,
    steps: set[int],
    name: str,
    tell: Callable[[dict[str, float]], None],
) -> None:
    """Train until a checkpoint is stored for each of `steps`. A signal to stop waits until its step is saved."""
    group, where = workspace.group, placement(workspace, recipe.strategy)
    workspace.release()
    workspace.require_room(model.path, model.shape(), model.dtype)
    denoiser = model.load(workspace.device, trainable=True)
    saved = make_tunable(denoiser, model, recipe)
    module = FineTuning(denoiser.train(), recipe, pairs, held_out, group)
    state, curve = checkpoints.resume_before(min(steps))
    for point in curve:
        tell(point)

    def write_weights(folder: Path) -> None:
        state = _gathered(saved, bool(recipe.lora_rank), group.leads) if module.sharded else None
        if group.leads and recipe.lora_rank:
            saved.save_pretrained(folder, state_dict=state)
        elif group.leads:  # under the native names, which match the config that is saved with them
            saved.save_pretrained(folder, state_dict=state, save_original_format=False)
            denoiser.codec.tokenizer.save_pretrained(folder)

    class Keeper(Callback):
        saved_at = time.monotonic()

        def on_train_start(self, *_: Any) -> None:
            stop.listen()  # in place of Lightning, whose answer to SIGTERM is to exit with 0

        def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
            step = trainer.global_step
            if step == len(curve):
                return  # still accumulating
            if group.leads:
                workspace.cost.train_steps += 1
            rate = trainer.optimizers[0].param_groups[0]["lr"]
            loss = sum(group.gather(module.step_loss)) / group.size
            curve.append({"step": step, "train_loss": loss, "learning_rate": rate})
            if held_out and (step in steps or step % recipe.val_every_steps == 0):
                curve[-1]["val_loss"] = module.validation_loss()
                bar.set_postfix_str(f"validation loss {curve[-1]['val_loss']:.3f}", refresh=False)
            if step in steps:
                checkpoints.save(step, write_weights, curve)
            asked = max(group.gather(stop.asked))
            if asked or step in steps or group.share(time.monotonic() - self.saved_at > RESUME_EVERY_SECONDS):
                checkpoints.save_resume(step, trainer.save_checkpoint, curve)
                self.saved_at = time.monotonic()
            tell(curve[-1])
            bar.update()
            if asked:
                stop.deliver(asked)

    trainer = Trainer(
        **where,
        precision="bf16-mixed" if recipe.precision == "bf16-mixed" else "32-true",
        max_steps=max(steps),
        accumulate_grad_batches=module.accumulate,
        gradient_clip_val=recipe.gradient_clip or None,
        callbacks=[Keeper()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    with progress(f"train {name}", max(steps), len(curve), "steps", group.leads) as bar, PostponedSignals() as stop:
        trainer.fit(module, ckpt_path=state, weights_only=True)
    trainer.optimizers = []
    module.zero_grad()
    if not module.sharded:
        for weight in module.parameters():  # whatever of Lightning's still holds them
            weight.data = weight.new_empty(0)


def _gathered(network: Any, tuned_only: bool, keep: bool) -> dict[str, torch.Tensor]:
    """A sharded network's whole weights, tied ones once. Every member must call it."""
    state = {}
    for name, weight in network.named_parameters():
        if weight.requires_grad or not tuned_only:
            whole = weight.full_tensor().detach()
            if keep:
                state[name] = whole.cpu()
    return state
