"""The order channel: leave the logits alone, and choose which position is unmasked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import NonNegativeFloat, PositiveInt

from tracemark.bench.decoding.steering import Steering
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.watermarks.base import GreenChannel, Rule
from tracemark.bench.watermarks.keys import Key

if TYPE_CHECKING:
    from torch import Tensor

OUT_OF_REACH = -127  # below any rule's evidence


class Order(GreenChannel):
    """Unmasks the greenest candidates first, and the surest among them (dgMARK, arXiv 2601.22985)."""

    kind = "order"
    strength: NonNegativeFloat | None = None
    """The log-probability that may be given up for a green candidate, against the unwatermarked choice.

    None is no limit, as in the paper, which has no strength.
    """
    lookahead: PositiveInt = 1
    """Try this many of the best green candidates as one batch, and keep the one that leaves most green."""

    @property
    def idle(self) -> bool:
        return self.strength == 0

    def steering(self, rule: Rule, key: Key) -> Steering:
        return _OrderSteering(rule, key, self.strength, self.lookahead)


@dataclass
class _OrderSteering(Steering):
    rule: Rule
    key: Key
    strength: float | None
    lookahead: int = 1

    def favour(self, step: Step, candidates: Tensor, shortfall: Tensor) -> Tensor:
        tier = self.rule.green(self.key, step, candidates[..., None]).squeeze(-1).long()
        return tier if self.strength is None else tier.masked_fill(shortfall > self.strength, OUT_OF_REACH)
