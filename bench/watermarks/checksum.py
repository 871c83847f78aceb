"""TANGO's rule (arXiv 2609.35224): the colours of tokens two apart add up to 0 mod 3.

The paper colours by a keyed direction in embedding space, which also resists synonyms. A detector
here loads no weights, so each token gets an independent keyed colour instead.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tracemark.bench.decoding.step_types import Step
from tracemark.bench.decoding.token_choice import compact
from tracemark.bench.watermarks.base import Rule, signed
from tracemark.bench.watermarks.detectors import (
    NO_CELL,
    Cells,
    Detector,
    Evidence,
    binomial_evidence,
    per_key,
    published_z,
)
from tracemark.bench.watermarks.keys import Ids, Key, draw, lookup
from tracemark.bench.watermarks.pairs import pair_code

if TYPE_CHECKING:
    from torch import Tensor

LAG = 2
COLOURS = 3


def colour(key: Key, ids: Ids, size: int | None = None) -> Ids:
    return draw(lookup(key, "colour", ids, size)) % COLOURS


class Checksum(Rule):
    """TANGO's rule (arXiv 2609.35224): the keyed colours of tokens two apart add up to 0 mod 3."""

    kind = "checksum"
    reads_neighbours = True

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        """Completes the checksum with the token two to the left, or failing that two to the right."""
        left, right = (step.beside(step.decoded, offset) for offset in (-LAG, LAG))
        partner = step.beside(step.answer, -LAG).where(left, step.beside(step.answer, LAG))
        wanted = (-colour(key, partner, step.vocabulary) % COLOURS).char()[..., None]
        return signed(colour(key, compact(tokens), step.vocabulary).char() == wanted) * (left | right)[..., None]

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        colours, ends = colour(key, ids), np.sort([ids[:-LAG], ids[LAG:]], axis=0)
        holds = (colours[:-LAG] + colours[LAG:]) % COLOURS == 0
        return Cells(np.append([NO_CELL] * LAG, pair_code(ends[0], ends[1])), np.append([False] * LAG, holds))

    def detectors(self) -> list[Detector]:
        return [per_key(Detector.with_exact_null(self._exact)), published_z(self.cells, 1 / COLOURS)]

    def _exact(self, key: Key, ids: np.ndarray) -> Evidence:
        """Pairs share tokens, so their checksums are not independent; those on a spanning forest are."""
        from scipy.cluster.hierarchy import DisjointSet

        counted, tokens = np.zeros(len(ids), bool), ids.tolist()
        forest = DisjointSet(tokens)
        counted[LAG:] = list(map(forest.merge, tokens[:-LAG], tokens[LAG:]))
        return binomial_evidence(self.cells(key, ids).green, counted, 1 / COLOURS)
