"""Position parity: a token is green where its keyed bit equals its position mod 2.

It is the rule of dgMARK (arXiv 2601.22985) and, with two alternating colours, of PATTERN-MARK
(arXiv 2410.13805). Positions count from 0 at the answer's first token, because a detector never
sees the prompt; PATTERN-MARK's random start is fixed there too.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tracemark.bench.decoding.step_types import Step
from tracemark.bench.decoding.token_choice import compact
from tracemark.bench.hashing import generator
from tracemark.bench.watermarks.base import Rule, signed
from tracemark.bench.watermarks.detectors import PUBLISHED_LOG_P, Cells, Detector, Evidence, per_key, published_z
from tracemark.bench.watermarks.keys import Key, lookup
from tracemark.bench.watermarks.tails import alternation_tail, signed_sum_tail

if TYPE_CHECKING:
    from torch import Tensor

PURPOSE = "parity"
WINDOW = 8
DECOYS = 1999
DECOY_CELLS = 1 << 24  # decoy bits held at once
STRETCH = 256  # windows summed at once: they fit the processor's cache, and their sum an int16


class Parity(Rule):
    """dgMARK's rule: a token is green where its keyed bit equals its position mod 2."""

    kind = "parity"

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        return _matching(lookup(key, PURPOSE, compact(tokens), step.vocabulary), step)

    def bits(self, key: Key, ids: np.ndarray) -> np.ndarray:
        return lookup(key, PURPOSE, ids) & 1

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        odd = np.arange(len(ids)) % 2
        return Cells(2 * ids + odd, self.bits(key, ids) == odd)

    def detectors(self) -> list[Detector]:
        window = Detector("window", self._window, None, valid=True, least_p=1 / (DECOYS + 1))
        return [per_key(Detector.with_exact_null(self._exact)), published_z(self.cells, 0.5), window]

    def matches(self, key: Key, ids: np.ndarray) -> np.ndarray:
        """1 where a token matches its position, −1 where it does not."""
        return np.where(self.cells(key, ids).green, 1, -1)

    def _exact(self, key: Key, ids: np.ndarray) -> Evidence:
        """Matches minus misses against its exact null, in both phases, since a text may start anywhere.

        Let d_v be token v's count at even positions minus its count at odd ones. Over a random key
        the statistic is Σ ±d_v with independent fair signs, however much the text repeats.
        """
        marks = self.matches(key, ids)
        excess = int(marks.sum())
        imbalance = np.bincount(np.unique(ids, return_inverse=True)[1], weights=1 - 2 * (np.arange(len(ids)) % 2))
        return Evidence.of(
            2 * signed_sum_tail(np.abs(imbalance).astype(int), abs(excess)), marks if excess >= 0 else -marks
        )

    def _window(self, key: Key, ids: np.ndarray) -> Evidence:
        """The mean of z² over all windows of 8, which also sees stretches whose phase an edit has flipped.

        The paper gives no p-value. This one ranks the score among those under decoy keys.
        """
        marks = self.matches(key, ids)
        distinct, token = np.unique(ids, return_inverse=True)
        stream, reached, chunk = generator("decoy keys"), 0, max(1, DECOY_CELLS // len(distinct))
        own = int(_window_energy(2 * self.bits(key, distinct)[:, None].astype(np.int8) - 1, token)[0])
        for start in range(0, DECOYS, chunk):
            signs = stream.integers(2, size=(len(distinct), min(chunk, DECOYS - start)), dtype=np.int8) * 2 - 1
            reached += int((_window_energy(signs, token) >= own).sum())
        local = np.convolve(marks, np.ones(WINDOW), "same")
        score = own / WINDOW / (len(ids) - WINDOW + 1)
        return Evidence(score, (reached + 1) / (DECOYS + 1), len(ids), np.where(local < 0, -marks, marks))


class UnkeyedParity(Parity):
    """The rule of dgMARK's released code: the bit is the token id mod 2. With no secret, no null holds over keys."""

    kind = "unkeyed_parity"

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        return _matching(compact(tokens), step)

    def bits(self, key: Key, ids: np.ndarray) -> np.ndarray:
        return ids % 2

    def detectors(self) -> list[Detector]:
        """That code counts positions from the prompt, so its texts come in either phase. `z` sees only one."""
        _, *published = (replace(each, valid=False) for each in super().detectors())
        return [Detector("two_sided", self._exact, PUBLISHED_LOG_P), *published]


class Pattern(Parity):
    """Position parity, with PATTERN-MARK's own detector at two window lengths."""

    def detectors(self) -> list[Detector]:
        own = [Detector(f"pattern{m}", partial(self._pattern, m), PUBLISHED_LOG_P) for m in (4, 2)]
        return [*super().detectors(), *own]

    def _pattern(self, size: int, key: Key, ids: np.ndarray) -> Evidence:
        """Counts windows of alternating colours. The tail is exact only if no token repeats."""
        changes = np.diff(self.bits(key, ids)) != 0
        count = int(sliding_window_view(changes, size - 1).all(1).sum())
        return Evidence.of(alternation_tail(len(ids), size, count), np.append(0, np.where(changes, 1, -1)))


def _matching(words: Tensor, step: Step) -> Tensor:
    return signed(words & 1 == 0) * signed(step.positions[..., None] % 2 == 0)


def _window_energy(signs: np.ndarray, token: np.ndarray) -> np.ndarray:
    """For each key, Σ over windows of the squared sum of evidence. `signs` is ±1 by [distinct token, key]."""
    energy = np.zeros(signs.shape[1], np.int64)
    for start in range(0, len(token) - WINDOW + 1, STRETCH):
        sums = signs[token[start : start + STRETCH + WINDOW - 1]]
        sums = sums[:-1] - sums[1:]  # neighbours have opposite phases, and the square forgets which is first
        for width in (2, 4):
            sums = sums[:-width] + sums[width:]
        energy += np.square(sums).sum(0, dtype=np.int16)
    return energy
