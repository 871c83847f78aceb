"""The bias channel: add δ to the green tokens' logits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeFloat

from tracemark.bench.decoding.settings import Decoding
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.watermarks.base import GreenChannel, Rule
from tracemark.bench.watermarks.keys import Key

if TYPE_CHECKING:
    from torch import Tensor


class Bias(GreenChannel):
    """Adds a bias to the logits of green tokens.

    Green draws gain δ/2 and red ones lose it, which the softmax cannot tell from δ for green alone.
    """

    kind = "bias"
    strength: NonNegativeFloat
    """δ, the bias on green tokens' logits. It is added before the temperature divides them."""
    order_by: Literal["biased", "unbiased"] = "biased"
    """Which confidence chooses the next position. DMark's authors use the unbiased one.

    DiffusionGemma's sampler chooses no next position, and always reads the biased logits.
    """

    def identity(self) -> dict[str, Any]:
        return {key: value for key, value in super().identity().items() if (key, value) != ("order_by", "biased")}

    @property
    def idle(self) -> bool:
        return self.strength == 0

    def check(self, rule: Rule, decoding: Decoding) -> None:
        super().check(rule, decoding)
        if not self.idle:
            rule.check_green_everywhere()

    def steering(self, rule: Rule, key: Key) -> Steering:
        return _BiasSteering(rule, key, self.strength, self.order_by == "biased")


@dataclass
class _BiasSteering(Steering):
    rule: Rule
    key: Key
    strength: float
    bias_orders: bool = True
    reach: int = 1

    def bias(self, step: Step, log_probs: Tensor) -> Tensor:
        return self.rule.green_everywhere(self.key, step, log_probs) * (self.strength / 2)
