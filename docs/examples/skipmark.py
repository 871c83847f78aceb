"""A watermark: a token is green if the key says so of it and the token two places before it."""

import numpy as np
from torch import Tensor

from tracemark import NO_CELL, Cells, Detector, Key, Rule, Step, below, distinct_binomial, lookup, mix, signed


class SkipPairs(Rule):
    gamma: float = 0.5

    def is_green(self, key: Key, first, second, size: int | None = None):
        """Works on numpy arrays and tensors alike, so that embedding and detection cannot disagree."""
        return below(mix(lookup(key, "skip first", first, size) + lookup(key, "skip second", second, size)), self.gamma)

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        """While decoding: +1 for each green pair that a token would complete, and −1 for each red one."""
        before, after = (step.beside(step.answer, offset)[..., None] for offset in (-2, 2))
        has_before, has_after = (step.beside(step.decoded, offset)[..., None] for offset in (-2, 2))
        left = signed(self.is_green(key, before, tokens, step.vocabulary)) * has_before
        right = signed(self.is_green(key, tokens, after, step.vocabulary)) * has_after
        return left + right

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        """On a finished text: which keyed draw colours each token, and its colour. The first two have none."""
        first, second = ids[:-2], ids[2:]
        names, colours = (first << 32) + second, self.is_green(key, first, second)
        return Cells(np.append([NO_CELL] * 2, names), np.append([False] * 2, colours))

    def detectors(self) -> list[Detector]:
        return [distinct_binomial(self.cells, self.gamma)]
