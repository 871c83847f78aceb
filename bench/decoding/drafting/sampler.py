"""DiffusionGemma's sampler, as in transformers. It accepts by the entropy bound of arXiv 2505.24857.

Building one loads no torch, so that settings which cannot work are refused at once.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING

from tracemark.bench.decoding.base_sampler import Sampler
from tracemark.bench.decoding.settings import AlignedLength, Decoding, Length, ScheduledStep
from tracemark.bench.decoding.step_types import Block
from tracemark.bench.errors import TracemarkError

if TYPE_CHECKING:
    from torch import Tensor

OWN_TEMPERATURE = "has its own temperature, which falls from decoding.t_max towards decoding.t_min"
REFUSED = {
    "temperature": OWN_TEMPERATURE,
    "top_k": "draws from the whole vocabulary",
    "top_p": "draws from the whole vocabulary",
    "order": "accepts positions by their entropy",
    "order_temperature": "accepts positions by their entropy",
    "guidance": "has no guidance",
    "cache": "has no approximate cache",
    "threshold": "accepts positions by decoding.entropy_bound",
    "edit_threshold": "redrafts every position at every step",
    "edit_steps": "redrafts every position at every step",
}


def refusal(setting: str, reason: str) -> TracemarkError:
    return TracemarkError(f"decoding.sampler=diffusion_gemma {reason}, so it cannot honour {setting}. Leave that out")


class DraftSampler(Sampler):
    """Under an `AlignedLength`, the last block is whole too, and the answer is cut from it."""

    def __init__(self, length: Length, decoding: Decoding) -> None:
        for name, reason in REFUSED.items():
            if (value := getattr(decoding, name)) != Decoding.model_fields[name].default:
                raise refusal(f"decoding.{name}={value}", reason)
        if decoding.eos in ("last", "last_renormalised"):
            raise refusal(f"decoding.eos={decoding.eos}", REFUSED["order"])
        if length.steps or length.commits:
            setting = "length.steps" if length.steps else "length.commits"
            raise refusal(setting, "takes up to decoding.max_denoising_steps steps for each block")
        super().__init__(length, decoding)
        self.numbers = decoding.draft_numbers()
        self.size = length.effective()["block"]
        whole = math.ceil(length.tokens / self.size) * self.size
        self.tokens = whole if isinstance(length, AlignedLength) else length.tokens

    @cached_property
    def blocks(self) -> list[Block]:
        spans = ((start, min(start + self.size, self.tokens)) for start in range(0, self.tokens, self.size))
        return [Block(*span, [ScheduledStep(*span, None)] * self.numbers.max_denoising_steps) for span in spans]

    @property
    def most_steps(self) -> int:
        """That any sample can take."""
        return len(self.blocks) * self.numbers.max_denoising_steps

    def check(self, lookahead: int = 1, record: bool = False) -> None:
        if lookahead > 1:
            raise refusal("watermark.lookahead", "makes no token final before its block ends")

    def temperature(self, number: int) -> float:
        """At a block's step of that number, from 0."""
        numbers = self.numbers
        left = (numbers.max_denoising_steps - number) / numbers.max_denoising_steps
        return numbers.t_min + (numbers.t_max - numbers.t_min) * left

    def accepted(self, entropy: Tensor, order: Tensor) -> Tensor:
        """[B, M] those for which the entropy of all before them in `order` is within the bound."""
        ordered = entropy.gather(1, order)
        within = ordered.cumsum(1) - ordered <= self.numbers.entropy_bound
        return within.scatter(1, order, within)

    def stops(self, number: int, unchanged: Tensor, entropy: Tensor) -> Tensor:
        """[B] the rows for which this step is the block's last."""
        numbers = self.numbers
        settled = (unchanged >= numbers.stability_threshold) & (entropy.mean(1) < numbers.confidence_threshold)
        return settled | (number + 1 == numbers.max_denoising_steps)
