"""Fine-tuning settings."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from tracemark.bench.errors import TracemarkError
from tracemark.bench.settings import Settings

if TYPE_CHECKING:
    import torch

Weighting = Literal["inverse_rate", "cart", "one_minus_rate", "uniform"]
# These change which checkpoints are kept or what is logged, never the weights at a given step.
NOT_IDENTITY = {
    "max_steps",
    "epochs",
    "save_every_steps",
    "save_every_epochs",
    "early_share",
    "val_every_steps",
    "strategy",
}
# These act through the pairs, which are hashed themselves.
IN_THE_PAIRS = {"max_examples", "val_examples", "answer_tokens"}
OF_THE_MASKED_LOSS = ("weighting", "per_masked", "trim", "pad_to")


class Recipe(Settings):
    max_steps: PositiveInt | None = None
    """Optimiser steps. Where both are set, this wins over `epochs`."""
    epochs: PositiveInt | None = None
    """The length of training in passes over the examples, where `max_steps` is None."""
    max_examples: PositiveInt | None = None
    """Train on at most this many of the fine-tuning part's pairs."""
    batch_size: PositiveInt = 16
    """The examples in one forward pass."""
    accumulate: PositiveInt = 1
    """The batches in one optimiser step, over all devices together."""
    learning_rate: PositiveFloat = 5e-5
    """The learning rate after the warm-up."""
    warmup_steps: NonNegativeInt = 0
    """The steps over which the learning rate rises to that."""
    schedule: Literal["constant", "linear"] = "constant"
    """A constant rate lets a longer run continue a shorter one; a linear decay cannot."""
    weight_decay: NonNegativeFloat = 0.1
    """AdamW's weight decay."""
    gradient_clip: NonNegativeFloat = 1.0
    """The largest norm of the gradients."""
    answer_tokens: PositiveInt | None = None
    """Longer answers are cut, and then carry no end-of-text."""
    weighting: Weighting = "inverse_rate"
    """The weight of each masked token's loss. `inverse_rate` is LLaDA's, and only it bounds the likelihood.

    The others are Dream's options.
    """
    per_masked: bool = False
    """Divide the loss by the batch's masked tokens, and not by all its answer positions."""
    trim: bool = False
    """Cut each batch's answers to the length of one of them, picked at random, as Dream does."""
    pad_to: PositiveInt | None = None
    """Pad with end-of-text until a batch is this long, prompts included, or fills the model's context."""
    precision: Literal["auto", "32-true", "bf16-mixed"] = "32-true"
    """`auto` is bf16-mixed where the device is fast at that."""
    strategy: Literal["ddp", "fsdp", "zero2"] = "ddp"
    """How several devices share the work. The examples of a step stay the same.

    Under `ddp` each holds everything. `fsdp` shards the weights, gradients and optimiser state. `zero2` shards the last
    two, and needs GPUs and the `deepspeed` extra.
    """
    lora_rank: PositiveInt | None = None
    """The rank of the LoRA adapter. None tunes every weight."""
    lora_alpha: PositiveFloat = 256
    """LoRA's scale: the update is multiplied by this over the rank."""
    lora_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The dropout on the adapter's input."""
    seed: int = 0
    """Decides data order, masks, dropout and LoRA's starting weights."""
    val_examples: NonNegativeInt = 32
    """How many examples are held out of the fine-tuning part for the validation loss; at most a fifth of it."""
    val_every_steps: PositiveInt = 20
    """How often the validation loss is measured."""
    save_every_steps: PositiveInt | None = None
    """Also keep a checkpoint every so many steps."""
    save_every_epochs: PositiveInt | None = None
    """Also keep a checkpoint every so many epochs."""
    early_share: Annotated[float, Field(gt=0, lt=1)] = 0.75
    """A run that passes this share of its steps keeps a checkpoint there. `scenario=cca` compares it with the last."""

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.max_steps is None and self.epochs is None:
            raise ValueError("set trainer.max_steps or trainer.epochs")
        if self.trim and self.pad_to:
            raise ValueError("trainer.trim cuts the padding that trainer.pad_to adds. Set trainer.pad_to=null")
        return self

    def steps_for(self, epochs: int, examples: int) -> int:
        return math.ceil(epochs * examples / (self.batch_size * self.accumulate))

    def total_steps(self, examples: int) -> int:
        return self.max_steps or self.steps_for(self.epochs or 0, examples)

    def early_step(self, examples: int) -> int:
        total = self.total_steps(examples)
        return max(1, min(round(total * self.early_share), total - 1))

    def kept_steps(self, examples: int) -> set[int]:
        total = self.total_steps(examples)
        kept = {total}
        if self.save_every_steps:
            kept.update(range(self.save_every_steps, total, self.save_every_steps))
        if every := self.save_every_epochs:
            epochs = total * self.batch_size * self.accumulate // examples
            kept.update(self.steps_for(epoch, examples) for epoch in range(every, epochs + 1, every))
        return kept

    def on(self, device: "torch.device") -> Self:
        """This recipe with the precision that it takes on that device."""
        from tracemark.bench.execution.devices import fast_at_bfloat16

        if self.precision != "auto":
            return self
        return self.model_copy(update={"precision": "bf16-mixed" if fast_at_bfloat16(device) else "32-true"})

    def rate_factor(self, step: int, total: int) -> float:
        """The multiplier of the learning rate for the step that follows `step` finished ones."""
        if step < self.warmup_steps:
            return (step + 1) / self.warmup_steps
        return (total - step) / max(total - self.warmup_steps, 1) if self.schedule == "linear" else 1.0

    def identity(self, examples: int) -> dict[str, Any]:
        idle = set() if self.lora_rank else {"lora_alpha", "lora_dropout"}
        horizon = self.total_steps(examples) if self.schedule == "linear" else None
        own = self.dump_without_defaults(*OF_THE_MASKED_LOSS)
        return {**{key: own[key] for key in own.keys() - NOT_IDENTITY - IN_THE_PAIRS - idle}, "horizon": horizon}

    def splits_rows(self, members: int) -> bool:
        """Members take turns at a step's batches where those divide evenly, and else split each batch's rows."""
        if self.accumulate % members and self.batch_size < members:
            raise TracemarkError(
                f"{members} devices cannot share steps of {self.accumulate} × {self.batch_size} examples. "
                f"Make trainer.accumulate a multiple of {members}"
            )
        return self.accumulate % members > 0
