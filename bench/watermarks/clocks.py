"""racemark's rule: each token has a keyed clock, and a marked text holds tokens whose clocks are short."""

from __future__ import annotations

import json
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field
from scipy import special

from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Rule
from tracemark.bench.watermarks.detectors import Cells, Detector, Evidence, first_uses, per_key
from tracemark.bench.watermarks.keys import DRAWS, Key, draw, lookup, mix
from tracemark.bench.watermarks.scan import scan

if TYPE_CHECKING:
    from tracemark.bench.models.codec import Codec

LONGEST_STRETCH = 512  # tokens; every length costs the scan a pass for each subkey
COMMON = Path(__file__).with_name("common.txt")
"""Frozen. Spellings as JSON strings, by the share of English, maths and Python texts that hold them."""


class Clocks(Rule):
    """Token v's clock is −log(1 − u(v)), with u keyed. Below a half, u counts as green."""

    kind = "clocks"
    detection_only = ("common",)
    subkeys: Annotated[int, Field(ge=1, le=4096)] = 64
    """Each text takes one of this many sets of clocks. That costs log(subkeys) nats of evidence."""
    common: Annotated[int, Field(ge=0, le=1000)] = 100
    """Tokens spelt as one of this many commonest, in any case and spacing, are not scored."""

    def uniforms(self, key: Key, subkeys: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """[subkeys, ids] of u."""
        words = lookup(key, "race subkey", subkeys)[:, None] + lookup(key, "race token", ids)
        return (draw(mix(words)) + 0.5) / DRAWS

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        """Under the first subkey: a forger needs only one."""
        return Cells(ids, self.uniforms(key, np.arange(1), ids)[0] < 0.5)

    def detectors(self, codec: Codec | None = None) -> list[Detector]:
        exact = Detector.with_exact_null(partial(self._exact, codec))
        return [per_key(exact), scan(exact, longest=LONGEST_STRETCH)]

    def _scored(self, codec: Codec | None, ids: np.ndarray) -> np.ndarray:
        if not self.common:
            return np.ones(len(ids), bool)
        if codec is None:
            raise TracemarkError(
                "racemark needs the tokenizer to know the common tokens. Call detector(codec=model.codec)"
            )
        return ~common_tokens(codec, self.common).take(ids, mode="clip")

    def _exact(self, codec: Codec | None, key: Key, ids: np.ndarray) -> Evidence:
        """Σ −log u over n distinct tokens is Gamma(n, 1). Every subkey is tried, and paid for."""
        counted, marks = first_uses(ids) & self._scored(codec, ids), np.zeros(len(ids), int)
        if not counted.any():
            return Evidence.of(1.0, marks)
        uniform = self.uniforms(key, np.arange(self.subkeys), ids[counted])
        sums = -np.log(uniform).sum(1)
        marks[counted] = np.where(uniform[sums.argmax()] < 0.5, 1, -1)
        return Evidence.of(self.subkeys * special.gammaincc(counted.sum(), sums.max()), marks)


@lru_cache(maxsize=8)
def common_tokens(codec: Codec, count: int) -> np.ndarray:
    """A flag for each id, by its spelling alone, and a last one, false, for any id beyond."""
    common = set(map(json.loads, COMMON.read_text().splitlines()[:count]))
    return np.array([*(spelling in common for spelling in spellings(codec)), False])


@lru_cache(maxsize=2)
def spellings(codec: Codec) -> list[str]:
    """Each token's text, without case or surrounding space."""
    texts = codec.tokenizer.backend_tokenizer.decode_batch([[token] for token in range(codec.size)], False)
    return [text.strip().lower() for text in texts]
