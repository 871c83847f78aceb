"""The Lightning module. All randomness is a function of the seed and the step, so resuming is exact."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from bench.errors import TracemarkError
from bench.hashing import generator
from bench.models.base import Denoiser
from trainers.loss import Batch, Pair, corrupt, diffusion_loss
from trainers.recipe import Recipe


def seed_torch(*parts: str | int) -> None:
    torch.manual_seed(int(generator(*parts).integers(2**63)))


class FineTuning(LightningModule):
    def __init__(self, denoiser: Denoiser, recipe: Recipe, pairs: Sequence[Pair], held_out: Sequence[Pair]) -> None:
        super().__init__()
        self.denoiser, self.recipe, self.pairs, self.held_out = denoiser, recipe, pairs, held_out
        self.strict_loading = False  # checkpoints leave out the frozen weights
        self.step_loss = 0.0

    def train_dataloader(self) -> "_Batches":
        return _Batches(self)

    def batches_from(self, first: int) -> Iterator[tuple[int, Batch]]:
        """Numbered batches, cut from an endless row of shuffled epochs."""
        size, seed = self.recipe.batch_size, self.recipe.seed
        shuffled = -1
        for number in count(first):
            places, pairs = range(number * size, (number + 1) * size), []
            for epoch, offset in (divmod(place, len(self.pairs)) for place in places):
                if epoch != shuffled:
                    shuffled, order = epoch, generator("order", seed, epoch).permutation(len(self.pairs))
                pairs.append(self.pairs[order[offset]])
            streams = [generator("masks", seed, place) for place in places]
            yield number, corrupt(pairs, self.denoiser.codec.end_ids[0], streams)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # the loss moves it

    def training_step(self, numbered: tuple[int, Batch]) -> Tensor:
        number, batch = numbered
        seed_torch("dropout", self.recipe.seed, number)
        loss = diffusion_loss(self.denoiser, batch)
        if not loss.isfinite():
            raise TracemarkError(f"the loss is not finite at step {self.global_step + 1}. Lower trainer.learning_rate")
        earlier = self.step_loss if number % self.recipe.accumulate else 0.0
        self.step_loss = earlier + loss.item() / self.recipe.accumulate
        return loss

    @torch.no_grad()
    def validation_loss(self) -> float:
        """The same masks at every step and for every seed, so that curves can be compared."""
        training = self.denoiser.training
        self.denoiser.eval()
        total, size = 0.0, self.recipe.batch_size
        for start in range(0, len(self.held_out), size):
            pairs = self.held_out[start : start + size]
            streams = [generator("validation", start + offset) for offset in range(len(pairs))]
            batch = corrupt(pairs, self.denoiser.codec.end_ids[0], streams)
            with torch.autocast(self.denoiser.device.type, torch.bfloat16, self.recipe.precision == "bf16-mixed"):
                total += diffusion_loss(self.denoiser, batch).item() * len(pairs)
        self.denoiser.train(training)
        return total / len(self.held_out)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        tuned = [weight for weight in self.parameters() if weight.requires_grad]
        groups = [
            {
                "params": [weight for weight in tuned if weight.ndim > 1],
                "weight_decay": self.recipe.weight_decay,
            },
            {"params": [weight for weight in tuned if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        # Lightning cannot clip gradients for a fused optimiser under mixed precision.
        return torch.optim.AdamW(groups, self.recipe.learning_rate, fused=self.recipe.precision == "32-true")

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        factor = self.recipe.rate_factor(self.global_step, self.recipe.total_steps(len(self.pairs)))
        for group in optimizer.param_groups:
            group["lr"] = self.recipe.learning_rate * factor

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for name, weight in self.named_parameters(remove_duplicate=False):
            if not weight.requires_grad:
                del checkpoint["state_dict"][name]


class _Batches:
    """Reads the step only when iteration starts, which is after Lightning has restored it."""

    def __init__(self, module: FineTuning) -> None:
        self.module = module

    def __iter__(self) -> Iterator[tuple[int, Batch]]:
        yield from self.module.batches_from(self.module.global_step * self.module.recipe.accumulate)
