"""racemark's channel: the sampler's draws become races between keyed clocks.

A race is an ordinary draw, and leaves the clocks as random as it found them. So it is distortion-free. AutoMark has
this for left-to-right models (arXiv 2609.37310). Here the rates are those of a diffusion step, whose tokens decide
its positions.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from tracemark.bench.decoding.settings import Decoding
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Channel, Rule
from tracemark.bench.watermarks.clocks import Clocks, common_tokens
from tracemark.bench.watermarks.keys import DRAWS, Key, draw, mix
from tracemark.bench.watermarks.pair_clocks import clock_labels, on_device, with_pairs

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.decoding.draws import Draws
    from tracemark.bench.models.codec import Codec

GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)  # SplitMix64's increment
SCORE_CAP, SCORE_CENTRE = 6.0, 1.25  # of −log u in the bias. The centre keeps repetition near the control's
COOLING = 4 / 3  # for each unit of strength
COPIES = 8  # of the clocks, which a race holds at once


class Race(Channel):
    """Races for each token that is unmasked. With no strength it is distortion-free."""

    kind = "race"
    strength: Annotated[float, Field(ge=0, le=100)] | None = None
    """Above 0, each new uncommon token is biased by the score that it would add, and the temperature is lowered."""

    @property
    def keeps_law(self) -> bool:  # type: ignore[override]
        return not self.strength

    def identity(self) -> dict[str, Any]:
        return {name: value for name, value in super().identity().items() if name != "strength" or value}

    def check(self, rule: Rule, decoding: Decoding) -> None:
        if not isinstance(rule, Clocks):
            raise TracemarkError("the race channel needs the clocks rule")
        if self.strength and not decoding.temperature:
            raise TracemarkError(
                "the race channel puts its watermark in the sampling noise, and greedy decoding has none. "
                "Raise decoding.temperature"
            )

    def steering(self, rule: Rule, key: Key) -> Steering:
        assert isinstance(rule, Clocks)
        return BiasedRaceSteering(rule, key, strength=self.strength) if self.strength else RaceSteering(rule, key)

    def _also_reads(self) -> tuple[str, ...]:
        return ("common",) if self.strength else ()

    def _carrying(self, steering: Steering, message: int) -> Steering:
        assert isinstance(steering, RaceSteering)
        return replace(steering, message=message)


@dataclass
class RaceSteering(Steering):
    rule: Clocks
    key: Key
    message: int = 0
    random = True
    _only_redraws = True

    def start(self, tokens: int, vocabulary: int, stream: np.random.Generator | None) -> dict[str, Any]:
        assert stream is not None
        private, choice = private_choices(stream, self.rule.subkeys)
        subkey = np.array([self.message * self.rule.subkeys + choice])
        state = self.of_tokens(self.rule.uniforms(self.key, subkey, np.arange(vocabulary))[0]) | {"private": private}
        return with_pairs(self.rule, self.key, subkey, tokens, state) if self.rule.has_pairs else state

    def of_tokens(self, uniforms: np.ndarray) -> dict[str, Any]:
        """The state that comes from each token's u. `left` is the time that each clock has left."""
        return {"left": -np.log1p(-uniforms)}

    def _state_bytes(self, tokens: int) -> int:
        return COPIES * 8 * (tokens + 1) * self.rule.common if self.rule.has_pairs else 0

    def rewrite(self, step: Step, draws: Draws) -> tuple[Tensor, Tensor]:
        race = partial(self.race, step.state)
        return draws.again(race, clock_labels(self.rule, self.key, step)) if self.rule.has_pairs else draws.again(race)

    def step_kl(self, step: Step, tokens: Tensor, probs: Tensor) -> Tensor | None:
        """Over keys, a race is the sampler's own draw."""
        return probs.new_zeros(step.positions.shape)

    def race(self, state: dict[str, Tensor], clocks: Tensor, chances: Tensor, running: Tensor) -> Tensor:
        """[B, 1] which of the [B, N] entries wins. A clock may have several. Only `running` rows' state moves on."""
        left = state["left"]
        rates = left.new_zeros(left.shape).scatter_add_(1, clocks, chances)
        time, winner = (left / rates).where(rates > 0, np.inf).min(1, keepdim=True)
        renewed = self.run_down(left, time * rates).scatter(1, winner, -_private(state, running).log())
        state["left"] = renewed.where(running, left)
        cumulative = (chances * (clocks == winner)).cumsum(1)
        return (cumulative >= _private(state, running) * cumulative[:, -1:]).byte().argmax(1, keepdim=True)

    def run_down(self, left: Tensor, spent: Tensor) -> Tensor:
        """What a loser has left is Exp(1) again, whoever won and when."""
        return (left - spent).clamp_(min=0)


@dataclass
class BiasedRaceSteering(RaceSteering):
    """Takes unkeyed entropy away by cooling, and spends it along the detector's own score."""

    strength: float = 0.0
    step_kl = Steering.step_kl  # the loop works out that of the bias and the cooling

    def __post_init__(self) -> None:
        self._cooling = 1 + COOLING * self.strength

    def of_tokens(self, uniforms: np.ndarray) -> dict[str, Any]:
        lift = self.strength * (np.minimum(-np.log(uniforms), SCORE_CAP) - SCORE_CENTRE)
        return super().of_tokens(uniforms) | {"lift": lift.astype(np.float32)}

    def bias(self, step: Step, log_probs: Tensor) -> Tensor:
        """None of it goes to a token that is never scored, or that the answer holds at another position."""
        codec, common = step.prediction.denoiser.codec, self.rule.common
        lift = step.state["lift"] * on_device(step, ("scored", common), partial(_scored_alone, codec, common))
        answer = step.answer.clamp(max=step.vocabulary - 1)
        held = lift.new_zeros(lift.shape).scatter_add_(1, answer, step.decoded.float())
        bias = (lift * (held == 0))[:, None].repeat(1, step.positions.shape[1], 1)
        own = answer.gather(1, step.positions)  # an edit may keep it, and a token is no repeat of itself
        elsewhere = held.gather(1, own) - step.decoded.gather(1, step.positions).float()
        return bias.scatter_(2, own[..., None], (lift.gather(1, own) * (elsewhere == 0))[..., None])


def private_choices(stream: np.random.Generator, subkeys: int) -> tuple[np.int64, int]:
    """From a sample's own stream: the seed of its private numbers, and its choice among the subkeys."""
    return stream.integers(1 << 63), int(stream.integers(subkeys, size=1)[0])


def _scored_alone(codec: Codec, common: int) -> np.ndarray:
    """A flag for each token. End tokens are in no text."""
    scored = ~common_tokens(codec, common)[:-1]
    scored[list(codec.end_ids)] = False
    return scored


def _private(state: dict[str, Tensor], running: Tensor) -> Tensor:
    """[B, 1] uniform numbers of each sample's own. They are made on the device, so no step waits for a copy."""
    state["private"] = state["private"] + GOLDEN * running[:, 0]
    return (draw(mix(state["private"])).double()[:, None] + 0.5) / DRAWS
