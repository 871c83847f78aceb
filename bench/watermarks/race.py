"""racemark's channel: the sampler's draws become races between the tokens' keyed clocks.

A race is an ordinary draw, and leaves the clocks as random as it found them. So the text keeps its law.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.decoding.settings import Decoding
from bench.decoding.steering import Steering, Step
from bench.errors import TracemarkError
from bench.watermarks.base import Channel, Rule
from bench.watermarks.clocks import Clocks
from bench.watermarks.keys import DRAWS, Key, draw, mix

if TYPE_CHECKING:
    from torch import Tensor

    from bench.decoding.draws import Draws

GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)  # SplitMix64's increment


class Race(Channel):
    kind = "race"
    keeps_law = True

    def check(self, rule: Rule, decoding: Decoding) -> None:
        if not isinstance(rule, Clocks):
            raise TracemarkError("the race channel needs the clocks rule")

    def steering(self, rule: Rule, key: Key) -> Steering:
        assert isinstance(rule, Clocks)
        return RaceSteering(rule, key)


@dataclass
class RaceSteering(Steering):
    rule: Clocks
    key: Key
    random = True

    def start(self, tokens: int, vocabulary: int, stream: np.random.Generator | None) -> dict[str, Any]:
        assert stream is not None
        private, subkey = stream.integers(1 << 63), stream.integers(self.rule.subkeys, size=1)
        return {"left": -np.log1p(-self.rule.uniforms(self.key, subkey, np.arange(vocabulary))[0]), "private": private}

    def rewrite(self, step: Step, draws: Draws) -> tuple[Tensor, Tensor]:
        candidates, chosen = draws.candidates, draws.chosen
        if whole := draws.whole_step():
            tokens, chances = (each.flatten(1) for each in whole)
            won = self.race(step.state, tokens, chances, chosen.any(1, keepdim=True))
            slot = won // whole[0].shape[2]
            return candidates.scatter(1, slot, tokens.gather(1, won)), (chosen & False).scatter(1, slot, True)
        # One after another: races that were run at once, on the same clocks, would agree too often.
        for slot in (~chosen).byte().argsort(dim=1, stable=True)[:, : draws.most].split(1, 1) if draws.most else ():
            tokens, chances = draws.redraw(candidates, slot[:, 0])
            running = chosen.gather(1, slot)
            winner = tokens.gather(1, self.race(step.state, tokens, chances, running))
            candidates = candidates.scatter(1, slot, winner.where(running, candidates.gather(1, slot)))
        return candidates, chosen

    def race(self, state: dict[str, Tensor], tokens: Tensor, chances: Tensor, running: Tensor) -> Tensor:
        """[B, 1] which of the [B, N] entries wins. A token may have several. Only `running` rows' state moves on."""
        left = state["left"]
        rates = left.new_zeros(left.shape).scatter_add_(1, tokens, chances)
        time, winner = (left / rates).where(rates > 0, np.inf).min(1, keepdim=True)
        renewed = self.run_down(left, time * rates).scatter(1, winner, -_private(state, running).log())
        state["left"] = renewed.where(running, left)
        cumulative = (chances * (tokens == winner)).cumsum(1)
        return (cumulative >= _private(state, running) * cumulative[:, -1:]).byte().argmax(1, keepdim=True)

    def run_down(self, left: Tensor, spent: Tensor) -> Tensor:
        """What a loser has left is Exp(1) again, whoever won and when."""
        return (left - spent).clamp_(min=0)


def _private(state: dict[str, Tensor], running: Tensor) -> Tensor:
    """[B, 1] uniform numbers of each sample's own. They are made on the device, so no step waits for a copy."""
    state["private"] = state["private"] + GOLDEN * running[:, 0]
    return (draw(mix(state["private"])).double()[:, None] + 0.5) / DRAWS
