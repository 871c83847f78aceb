"""SynthID-Text (Dathathri et al., Nature 2024), ported to decoding in any order.

Each window of `context` + 1 tokens has a keyed bit for each layer, and a tournament over the layers favours tokens
whose bits are 1. From left to right this is the paper's method. Its departures:

- A position whose context is still masked plays for the nearest window that it would complete from another place in
  it. If there is none, its draw is unwatermarked.
- A context is used up once the answer holds it, so a candidate that is discarded uses up nothing. That candidate's bits
  come up again at the next step, so the port claims to be distortion-free only from left to right.
- Only the `HEAD` likeliest tokens play. Each of the others keeps its probability.
- The detectors are the mean and the weighted mean. The Bayesian one, which must be trained, is left out.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field
from scipy import special

from tracemark.bench.decoding.settings import Decoding
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.decoding.token_choice import pieces, sample
from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Channel, Rule
from tracemark.bench.watermarks.detectors import PUBLISHED_Z, Cells, Detector, Evidence, first_uses, per_key
from tracemark.bench.watermarks.keys import Ids, Key, draw, lookup, mix

if TYPE_CHECKING:
    from torch import Tensor

HEAD = 256  # tokens of each position that play
LONGEST_CONTEXT = 16
FIRST_WEIGHT = 10  # of the weighted mean, which falls evenly to 1 at the last layer


class LayerBits(Rule):
    """SynthID-Text's rule: a keyed bit for each layer and each window of tokens.

    A window's word is mixed from one for each token and its place. Layer l reads its bit l.
    """

    kind = "layer_bits"
    reads_neighbours = True
    layers: Annotated[int, Field(ge=1, le=64)] = 30
    """The rounds of the tournament. More make it stronger."""
    context: Annotated[int, Field(ge=1, le=LONGEST_CONTEXT)] = 4
    """The tokens before the last of a window. transformers' `ngram_len` is one more."""

    def parts(self, key: Key, places: Ids, tokens: Ids, size: int | None = None) -> Ids:
        """What tokens add to a window's word at those places in it. Token −1 stands before the answer."""
        own = lookup(key, "tournament token", tokens + 1, size and size + 1)
        return mix(own + lookup(key, "tournament place", places, self.context + 1))

    def bits(self, key: Key, ids: np.ndarray) -> np.ndarray:
        """[tokens, layers] of the window that each token ends."""
        words = mix(self.parts(key, np.arange(self.context + 1), self._windows(ids)).sum(1))
        return words[:, None] >> np.arange(self.layers) & 1

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        """Green is the first layer's bit."""
        return Cells(_names(self._windows(ids)), self.bits(key, ids)[:, 0] == 1)

    def detectors(self) -> list[Detector]:
        return [per_key(Detector.with_exact_null(self._mean)), Detector("weighted", self._weighted_mean, PUBLISHED_Z)]

    def _windows(self, ids: np.ndarray) -> np.ndarray:
        return sliding_window_view(np.append(np.full(self.context, -1), ids), self.context + 1)

    def _counted(self, key: Key, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bits of the first window with each context, and each token's evidence. The first layer breaks a tie."""
        bits, counted = self.bits(key, ids), first_uses(_names(self._windows(ids)[:, :-1]))
        return bits[counted], np.where(2 * bits.sum(1) + bits[:, 0] > self.layers, 1, -1) * counted

    def _mean(self, key: Key, ids: np.ndarray) -> Evidence:
        """Over keys, distinct windows' bits are independent fair coins."""
        bits, marks = self._counted(key, ids)
        ones = int(bits.sum())
        return Evidence.of(special.bdtrc(ones - 1, bits.size, 0.5) if ones else 1.0, marks)

    def _weighted_mean(self, key: Key, ids: np.ndarray) -> Evidence:
        """As a z-score. Early layers count for more, since they leave the later ones less entropy."""
        bits, marks = self._counted(key, ids)
        weights = np.linspace(FIRST_WEIGHT, 1, self.layers)
        z = float((2 * bits - 1).sum(0) @ weights / math.sqrt(len(bits) * (weights @ weights)))
        return Evidence(z, float(special.ndtr(-z)), len(bits), marks)


def _names(windows: np.ndarray) -> np.ndarray:
    """A number for each row of tokens, which owes nothing to a key."""
    names = np.zeros(len(windows), np.int64)
    for tokens in windows.T:
        names = mix(names + tokens + 2)
    return draw(names)


def tournament(probs: Tensor, words: Tensor, layers: int) -> Tensor:
    """The winner's distribution among [..., K] tokens. Each layer is p ← p · (1 + g − Σ p g), for its bit g."""
    for layer in range(layers):
        bits = words >> layer & 1
        green_share = (probs * bits).sum(-1, keepdim=True) / probs.sum(-1, keepdim=True)
        probs = probs * (1 + bits - green_share)
    return probs


class Tournament(Channel):
    """Each candidate is drawn from its tournament's winners."""

    kind = "tournament"

    def check(self, rule: Rule, decoding: Decoding) -> None:
        if not isinstance(rule, LayerBits):
            raise TracemarkError("the tournament channel needs the layer_bits rule")

    def steering(self, rule: Rule, key: Key) -> Steering:
        assert isinstance(rule, LayerBits)
        return TournamentSteering(rule, key)


@dataclass
class TournamentSteering(Steering):
    rule: LayerBits
    key: Key
    random = True

    def draw(self, step: Step, tokens: Tensor, probs: Tensor) -> Tensor:
        import torch

        uniform = step.random(step.answer.shape[1]).gather(1, step.positions)
        playing, after = self.winners(step, tokens, probs)
        entries = torch.arange(probs.shape[-1], device=probs.device).expand_as(probs)
        weights = ((rows, probs[rows].scatter(-1, playing[rows], after[rows])) for rows in pieces(probs))
        return torch.cat([sample(entries[rows], own, uniform[rows]) for rows, own in weights])

    def step_kl(self, step: Step, tokens: Tensor, probs: Tensor) -> Tensor:
        """Under the one key, as a bias's is."""
        playing, after = self.winners(step, tokens, probs)
        return after.xlogy(after / probs.gather(-1, playing)).masked_fill(after == 0, 0).sum(-1)

    def winners(self, step: Step, tokens: Tensor, probs: Tensor) -> tuple[Tensor, Tensor]:
        """Which of the [B, M, K] entries play, and their probabilities after the tournament."""
        before, playing = probs.topk(min(HEAD, probs.shape[-1]))
        plays, place, rest = self._open_windows(step)
        words = mix(
            rest[..., None] + self.rule.parts(self.key, place[..., None], tokens.gather(-1, playing), step.vocabulary)
        )
        return playing, tournament(before, words, self.rule.layers).where(plays[..., None], before)

    def _open_windows(self, step: Step) -> tuple[Tensor, Tensor, Tensor]:
        """[B, M] whether a position has a window to play for, its place in that, and the sum of the other parts."""
        import torch
        from torch.nn.functional import pad

        context = self.rule.context
        windows = pad(step.answer, (context, 0), value=-1).unfold(1, context + 1, 1)  # [B, L, places], by their ends
        known = pad(step.decoded, (context, 0), value=True).unfold(1, context + 1, 1)
        places = torch.arange(context + 1, device=windows.device)
        parts = self.rule.parts(self.key, places, windows, step.vocabulary)
        rests = parts.sum(-1, keepdim=True) - parts
        rest_known = known.sum(-1, keepdim=True) - known.long() == context

        plays = torch.zeros_like(step.positions, dtype=torch.bool)
        best_place, best_rest = torch.zeros_like(step.positions), torch.zeros_like(step.positions)
        for place in range(context + 1):  # the last place, which is the paper's, overrules the others
            rest, ready = (step.beside(each[..., place], context - place) for each in (rests, rest_known))
            used = step.holds(draw(rest)[..., None], draw(rests[..., place]), known.all(-1))[..., 0]
            is_open = ready & ~used
            plays, best_place, best_rest = (
                plays | is_open,
                best_place.masked_fill(is_open, place),
                rest.where(is_open, best_rest),
            )
        return plays, best_place, best_rest
