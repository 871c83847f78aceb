"""The bias channel: add δ to the green tokens' logits."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import pad

from bench.decoding.steering import Steering, Step
from bench.watermarks.base import Channel, Rule
from bench.watermarks.keys import Key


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
        return pad(green * (self.strength / 2), (0, log_probs.shape[-1] - step.vocabulary))
