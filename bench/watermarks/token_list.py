"""One keyed green list for every position: the rule of Unigram, and of our `listmark`.

Each token is green independently, so the list's size is γ of the vocabulary only on average.
That is what makes the count of distinct green tokens exactly binomial.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tracemark.bench.decoding.step_types import Step
from tracemark.bench.decoding.token_choice import compact
from tracemark.bench.watermarks.base import Rule, Share, signed
from tracemark.bench.watermarks.detectors import Cells, Detector, distinct_binomial, published_z
from tracemark.bench.watermarks.keys import Key, below, lookup

if TYPE_CHECKING:
    from torch import Tensor

PURPOSE = "list"


class TokenList(Rule):
    """One keyed green list for every position: the rule of Unigram, and of our `listmark`."""

    kind = "token_list"
    gamma: Share = 0.5
    """γ, the share that is green."""
    fresh: bool = False
    """A token that the answer already holds is no new evidence, so it scores 0."""

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        evidence = signed(below(lookup(key, PURPOSE, compact(tokens), step.vocabulary), self.gamma))
        if self.fresh:
            evidence = evidence * ~step.holds(compact(tokens).expand(len(tokens), -1, -1), step.answer, step.decoded)
        return evidence.expand_as(tokens).contiguous()

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        return Cells(ids, below(lookup(key, PURPOSE, ids), self.gamma))

    def detectors(self) -> list[Detector]:
        return [distinct_binomial(self.cells, self.gamma), published_z(self.cells, self.gamma)]
