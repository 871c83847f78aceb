"""Position-keyed Gumbel noise (arXiv 2511.02083): a rule of uniform numbers, and its channel."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import PositiveInt
from scipy import special

from tracemark.bench.decoding.settings import Decoding
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.decoding.token_choice import compact, pieces
from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Channel, Rule, signed
from tracemark.bench.watermarks.detectors import Cells, Detector, Evidence, first_uses, per_key
from tracemark.bench.watermarks.keys import DRAWS, Ids, Key, draw, lookup, mix

if TYPE_CHECKING:
    from torch import Tensor


class PositionNoise(Rule):
    """Token v at position j has a keyed number u(j mod period, v); above a half counts as green."""

    kind = "position"
    period: PositiveInt = 16
    """The positions after which the noise repeats. A longer period gives the detector more offsets to try.

    The default is not a published value.
    """

    def draws(self, key: Key, positions: Ids, tokens: Ids, size: int | None = None) -> Ids:
        slots = lookup(key, "gumbel position", positions % self.period, self.period)
        return draw(mix(slots + lookup(key, "gumbel token", tokens, size)))

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        import torch

        return torch.cat([signed(draws >= DRAWS // 2) for _, draws in self.in_pieces(key, step, tokens)])

    def in_pieces(self, key: Key, step: Step, tokens: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """The draws of [B, M, K] tokens, for some rows at a time."""
        for rows in pieces(tokens):
            yield rows, self.draws(key, step.positions[rows, :, None], compact(tokens[rows]), step.vocabulary)

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        positions = np.arange(len(ids))
        return Cells(ids * self.period + positions % self.period, self.draws(key, positions, ids) >= DRAWS // 2)

    def detectors(self) -> list[Detector]:
        return [per_key(Detector.with_exact_null(self._exact))]

    def _exact(self, key: Key, ids: np.ndarray) -> Evidence:
        """Σ −log(1 − u) over n distinct cells is Gamma(n, 1). Every offset is tried, and paid for."""
        counted = first_uses(self.cells(key, ids).cell)
        shifted = np.arange(len(ids)) + np.arange(self.period)[:, None]
        uniform = (self.draws(key, shifted, ids) + 0.5) / DRAWS
        sums = -np.log1p(-uniform[:, counted]).sum(1)
        marks = np.where(uniform[sums.argmax()] >= 0.5, 1, -1) * counted
        return Evidence.of(self.period * special.gammaincc(counted.sum(), sums.max()), marks)


class Gumbel(Channel):
    """The candidate is argmax log(u) / p, which over keys is an ordinary draw from p."""

    kind = "gumbel"

    def check(self, rule: Rule, decoding: Decoding) -> None:
        if not isinstance(rule, PositionNoise):
            raise TracemarkError("the gumbel channel needs the position rule")

    def steering(self, rule: Rule, key: Key) -> Steering:
        assert isinstance(rule, PositionNoise)
        return _GumbelSteering(rule, key)


@dataclass
class _GumbelSteering(Steering):
    rule: PositionNoise
    key: Key

    def draw(self, step: Step, tokens: Tensor, probs: Tensor) -> Tensor:
        import torch

        found = self.rule.in_pieces(self.key, step, tokens)
        return torch.cat([(((keyed.double() + 0.5) / DRAWS).log() / probs[rows]).argmax(-1) for rows, keyed in found])
