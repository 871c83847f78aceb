"""The bias channel: add δ to the green tokens' logits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import NonNegativeFloat

from bench.decoding.steering import Steering, Step
from bench.lazy import torch
from bench.watermarks.base import Channel, Rule
from bench.watermarks.keys import Key

if TYPE_CHECKING:
    from torch import Tensor


class Bias(Channel):
    """Green draws gain δ/2 and red ones lose it, which the softmax cannot tell from δ for green alone."""

    kind = "bias"
    strength: NonNegativeFloat

    @property
    def idle(self) -> bool:
        return self.strength == 0

    def steering(self, rule: Rule, key: Key) -> Steering:
        return _BiasSteering(rule, key, self.strength)


@dataclass
class _BiasSteering(Steering):
    rule: Rule
    key: Key
    strength: float
    reach: int = 1

    def bias(self, step: Step, log_probs: Tensor) -> Tensor:
        green = self.rule.green_everywhere(self.key, step, log_probs[..., : step.vocabulary])
        return torch.nn.functional.pad(green * (self.strength / 2), (0, log_probs.shape[-1] - step.vocabulary))
