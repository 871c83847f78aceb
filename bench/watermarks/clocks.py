"""racemark's rule: tokens and pairs have keyed clocks, and a watermarked text holds those whose clocks are short.

Clocks that run down and a private choice among subkeys are AutoMark's "ResidualRace" and "Channels", for left-to-right
models (Gloaguen, Staab and Vechev; arXiv 2609.37310).
"""

from __future__ import annotations

import json
import math
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator
from scipy import special

from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Rule
from tracemark.bench.watermarks.detectors import NO_CELL, Cells, Detector, Evidence, first_uses, per_key
from tracemark.bench.watermarks.keys import DRAWS, Key, draw, lookup, mix
from tracemark.bench.watermarks.scan import scan

if TYPE_CHECKING:
    from tracemark.bench.models.codec import Codec

LONGEST_STRETCH = 512  # tokens; every length costs the scan a pass for each subkey
COMMON = Path(__file__).with_name("common.txt")
"""Frozen. Spellings as JSON strings, by the share of English, maths and Python texts that hold them."""
UNCOMMON = -1  # in place of a rank in that list
SUBKEYS, MOST_SUBKEYS = 64, 1 << 18  # of all messages together
MOST_SCANNED = 4096  # subkeys; a scan tries them all on each of dozens of stretches
LEAST_PAIR_WEIGHT = 0.05  # the p-value's series grows as its inverse
AT_ONCE = 1 << 15  # hashes; so many fit in a processor's cache


class Clocks(Rule):
    """A clock is −log(1 − u), with u keyed by a subkey and a token or a pair. Below a half, u counts as green."""

    kind = "clocks"
    detection_only = ("common", "pair_weight")
    subkeys: Annotated[int, Field(ge=1, le=4096)] = SUBKEYS
    """Each text takes one of this many sets of clocks. That costs log(subkeys) nats of evidence.

    Each message has so many. Left out or None, it is 64, shared out among the messages.
    """
    common: Annotated[int, Field(ge=0, le=1000)] = 100
    """Tokens spelt as one of this many commonest, in any case and spacing, are not scored alone.

    Choose it before you see the p-values.
    """
    pair_weight: Annotated[float, Field(ge=0, le=1)] = 0.0
    """A pair's weight in the score, beside a token's 1. All weights from 0.05 to 1 give the same texts.

    Above 0, a common spelling has a clock for each token that it follows. At 0, common ones are not scored.
    """
    message_bits: Annotated[int, Field(ge=0, le=16, strict=True)] | None = None
    """The size of the message, which chooses among the subkeys."""

    @model_validator(mode="before")
    @classmethod
    def _share_out_subkeys(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("subkeys") is not None:
            return given
        bits = given.get("message_bits")
        return given | {"subkeys": max(SUBKEYS >> bits, 1) if isinstance(bits, int) and bits > 0 else SUBKEYS}

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if 0 < self.pair_weight < LEAST_PAIR_WEIGHT:
            raise ValueError(f"pair_weight must be 0, or from {LEAST_PAIR_WEIGHT} to 1")
        if self.all_subkeys > MOST_SUBKEYS:
            most = MOST_SUBKEYS * self.subkeys // self.all_subkeys
            raise ValueError(f"with message_bits={self.message_bits}, subkeys can be at most {most}. Lower either")
        return self

    @property
    def all_subkeys(self) -> int:
        """Of every message. The detector tries them all."""
        return self.subkeys << (self.message_bits or 0)

    @property
    def has_pairs(self) -> bool:
        return bool(self.pair_weight and self.common)

    def identity(self) -> dict[str, Any]:
        unused = [name for name in ("pair_weight", "message_bits") if not getattr(self, name)]
        return {name: value for name, value in super().identity().items() if name not in unused}

    def _learned(self) -> dict[str, Any]:
        """Which spellings have pair clocks decides the texts. The size of their weight does not."""
        return {"paired_spellings": self.common} if self.has_pairs else {}

    def uniforms(self, key: Key, subkeys: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """[subkeys, ids] of u."""
        return _uniforms(lookup(key, "race subkey", subkeys), lookup(key, "race token", ids))

    def pair_uniforms(self, key: Key, subkeys: np.ndarray, before: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """[subkeys, pairs] of u, for the common spellings of these `ranks` after the tokens `before`."""
        return _uniforms(lookup(key, "race subkey", subkeys), _pair_words(key, before, ranks))

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        """The tokens' own clocks, under the first subkey: a forger needs only one."""
        return Cells(ids, self.uniforms(key, np.arange(1), ids)[0] < 0.5)

    def detectors(self, codec: Codec | None = None) -> list[Detector]:
        exact = Detector.with_exact_null(partial(self._exact, codec))
        scans = [scan(exact, longest=LONGEST_STRETCH)] if self.all_subkeys <= MOST_SCANNED else []
        return [per_key(exact), *scans]

    def _check_scan(self) -> None:
        if self.all_subkeys > MOST_SCANNED:
            raise TracemarkError(
                f"detector=scan tries at most {MOST_SCANNED} subkeys, and message_bits={self.message_bits} makes "
                f"{self.all_subkeys}. Leave out detector=, and test the whole text or a part of it"
            )

    def _ranks(self, codec: Codec | None, ids: np.ndarray) -> np.ndarray:
        if not self.common:
            return np.full(len(ids), UNCOMMON)
        if codec is None:
            raise TracemarkError(
                "racemark needs the tokenizer to know the common tokens. Call detector(codec=model.codec)"
            )
        return common_ranks(codec, self.common).take(ids, mode="clip")

    def _scored(self, ids: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions where an uncommon token is first met, and those where a pair first ends."""
        pairs = np.full(len(ids), NO_CELL)
        if self.has_pairs:
            pairs[1:] = np.where(ranks[1:] == UNCOMMON, NO_CELL, ids[:-1] * self.common + ranks[1:])
        return np.flatnonzero(first_uses(ids) & (ranks == UNCOMMON)), np.flatnonzero(first_uses(pairs))

    def _exact(self, codec: Codec | None, key: Key, ids: np.ndarray) -> Evidence:
        """Each −log u is Exp(1), and the score is their weighted sum. Every subkey is tried, and paid for."""
        ranks, marks = self._ranks(codec, ids), np.zeros(len(ids), int)
        tokens, pairs = self._scored(ids, ranks)
        if not len(tokens) + len(pairs):
            return Evidence.of(1.0, marks)
        words = np.r_[lookup(key, "race token", ids[tokens]), _pair_words(key, ids[pairs - 1], ranks[pairs])]
        weights = np.r_[np.ones(len(tokens)), np.full(len(pairs), self.pair_weight)]
        subkey_words, size = key.words("race subkey", self.all_subkeys), max(AT_ONCE // len(words), 1)
        parts = (subkey_words[start : start + size] for start in range(0, self.all_subkeys, size))
        scores = np.concatenate([-(np.log(_uniforms(part, words)) * weights).sum(1) for part in parts])
        best = int(scores.argmax())
        marks[np.r_[tokens, pairs]] = np.where(_uniforms(subkey_words[[best]], words)[0] < 0.5, 1, -1)
        p_value = self.all_subkeys * two_gammas_tail(scores[best], len(tokens), len(pairs), self.pair_weight)
        return replace(Evidence.of(p_value, marks), message=best // self.subkeys if self.message_bits else None)


def two_gammas_tail(score: float, first: int, second: int, weight: float) -> float:
    """The chance that Gamma(first) + weight × Gamma(second) reaches `score`.

    Exp(1) is `weight` times the sum of a geometric number of Exp(1). So the whole is `weight` times one gamma, whose
    shape is first + second + a negative binomial. Past the last term, that gamma is all but sure to reach the score.
    """
    if not second:
        return special.gammaincc(first, score)
    scaled = score / weight
    if not first:
        return special.gammaincc(second, scaled)
    extra = np.arange(math.ceil(scaled + 12 * math.sqrt(scaled) + 50))
    ways = special.gammaln(first + extra) - special.gammaln(first) - special.gammaln(extra + 1)
    chances = np.exp(ways + first * math.log(weight) + special.xlog1py(extra, -weight))
    rest = special.betainc(len(extra), first, 1 - weight)
    return (chances * special.gammaincc(first + second + extra, scaled)).sum() + rest


def _uniforms(subkey_words: np.ndarray, words: np.ndarray) -> np.ndarray:
    return (draw(mix(subkey_words[:, None] + words)) + 0.5) / DRAWS


def _pair_words(key: Key, before: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    return lookup(key, "race pair left", before) + lookup(key, "race pair right", ranks)


@lru_cache(maxsize=8)
def common_ranks(codec: Codec, count: int) -> np.ndarray:
    """Each id's place among the commonest spellings, or `UNCOMMON`; and a last one, `UNCOMMON`, for any id beyond."""
    ranks = {json.loads(line): rank for rank, line in enumerate(COMMON.read_text().splitlines()[:count])}
    return np.array([*(ranks.get(spelling, UNCOMMON) for spelling in spellings(codec)), UNCOMMON])


def common_tokens(codec: Codec, count: int) -> np.ndarray:
    """A flag for each of `common_ranks`."""
    return common_ranks(codec, count) != UNCOMMON


@lru_cache(maxsize=2)
def spellings(codec: Codec) -> list[str]:
    """Each token's text, without case or surrounding space."""
    texts = codec.tokenizer.backend_tokenizer.decode_batch([[token] for token in range(codec.size)], False)
    return [text.strip().lower() for text in texts]
