"""A detector's interface, and the statistics that several rules share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.keys import Key

MIN_TOKENS = 8
PUBLISHED_Z = 4.0
PUBLISHED_LOG_P = -math.log10(special.ndtr(-PUBLISHED_Z))
SMALLEST_P = 1e-300
NO_CELL = -1
"""In `Cells.cell`, for a token that is not scored."""
BAD_KEYS, EXCESS = 0.01, 2.5
"""The promise for one key: at most this share of keys flags more than this many times the stated rate."""
KEY_MARGIN = 1 / (BAD_KEYS * EXCESS)


class Cells(NamedTuple):
    """What a rule makes of each token of a text."""

    cell: np.ndarray
    """Names the keyed draw that decides the token's colour; `NO_CELL` where context is lacking."""
    green: np.ndarray
    """Whether each token is green."""


@dataclass(frozen=True)
class Evidence:
    """What a detector finds in one text."""

    score: float
    """Higher means more likely watermarked."""
    p_value: float
    """The chance that an unwatermarked text scores at least as high."""
    tokens_scored: int
    """How many tokens the detector counted."""
    marks: np.ndarray
    """For each token: 1 if it speaks for the watermark, −1 if against it, and 0 if it is not counted."""
    message: int | None = None
    """The number that a multi-bit watermark is read to carry."""
    span: tuple[int, int] | None = None
    """The [start, end) in tokens of the most watermarked stretch, from a detector that looks for one."""

    def __post_init__(self) -> None:
        """A detector that finds evidence without saying where has scored the whole text."""
        if self.tokens_scored == 0 and self.p_value < 1:
            object.__setattr__(self, "tokens_scored", len(self.marks))

    @classmethod
    def of(cls, p_value: float, marks: np.ndarray) -> "Evidence":
        """Evidence whose score is −log10 p.

        If all `marks` are 0, a p below 1 counts the whole text as scored, and a p of 1 none of it.
        """
        p_value = min(1.0, max(float(p_value), SMALLEST_P))
        return cls(abs(math.log10(p_value)), p_value, int(np.count_nonzero(marks)), marks)


@dataclass(frozen=True)
class Detector:
    """Sees the key and the answer's token ids; never the prompt or the model."""

    name: str
    """Its name for `detector=`."""
    statistic: Callable[[Key, np.ndarray], Evidence]
    """Gives the `Evidence` for a key and a text's token ids."""
    threshold: float | None
    """The score that corresponds to the published z > 4."""
    valid: bool = False
    """The p-value holds over a random key for any fixed text."""
    exact: bool = False
    """It is also in closed form, and the score is −log10 of it, so thresholds need no negatives."""
    least_p: float = SMALLEST_P
    """It can flag nothing at a lower false-positive rate."""
    over_keys: "Detector | None" = None
    """Set by `per_key`: the same test, with a p-value that holds only on average over keys."""
    finds_span: bool = False
    """Its evidence has a `span`, for which `detect` then has a column."""

    @classmethod
    def with_exact_null(cls, statistic: Callable[[Key, np.ndarray], Evidence]) -> "Detector":
        """A detector from a statistic whose p-value is exact, over a random key."""
        return cls("exact", statistic, PUBLISHED_LOG_P, valid=True, exact=True)

    def test(self, key: Key, token_ids: Sequence[int]) -> Evidence | None:
        """The evidence in those token ids under that key; None for a text too short to score."""
        return self.statistic(key, np.asarray(token_ids, np.int64)) if len(token_ids) >= MIN_TOKENS else None


def per_key(detector: Detector, name: str = "per_key") -> Detector:
    """The same test, with a p-value that holds under one key. `detector`'s must be valid over keys.

    Texts of one kind share tokens, so a key that happens to favour those flags many of them. With p multiplied by 40,
    a kind's false-positive rate at a stated α averages at most α/40 over keys. By Markov's inequality, at most 1 key in
    100 then exceeds 2.5α, whatever the kind. A single text cannot show that less would do: it holds a chat model's
    stock phrases only once.
    """
    if detector.over_keys:
        return replace(detector, name=name)
    if not detector.valid:
        raise TracemarkError(f"per_key needs a p-value that is valid over keys, which detector={detector.name} lacks")
    shift = math.log10(KEY_MARGIN) if detector.exact else 0.0

    def statistic(key: Key, ids: np.ndarray) -> Evidence:
        found = detector.statistic(key, ids)
        # Only p is capped at 1. The score goes on below 0, so that it ranks texts as before.
        return replace(found, score=found.score - shift, p_value=min(found.p_value * KEY_MARGIN, 1.0))

    return replace(
        detector,
        name=name,
        statistic=statistic,
        threshold=None if detector.threshold is None else detector.threshold - shift,
        least_p=detector.least_p * KEY_MARGIN,
        over_keys=detector,
    )


def first_uses(cell: np.ndarray) -> np.ndarray:
    """True where a cell is met for the first time: a repeat is the same draw, not new evidence."""
    first = np.zeros(len(cell), bool)
    first[np.unique(cell, return_index=True)[1]] = True
    return first & (cell != NO_CELL)


def binomial_evidence(green: np.ndarray, counted: np.ndarray, share: float) -> Evidence:
    """For counted tokens that are green independently, each with probability `share`."""
    hits, trials = int((green & counted).sum()), int(counted.sum())
    return Evidence.of(special.bdtrc(hits - 1, trials, share) if hits else 1.0, np.where(green, 1, -1) * counted)


def distinct_binomial(cells: Callable[[Key, np.ndarray], Cells], share: float) -> Detector:
    """A `per_key` detector, for a rule whose distinct cells are green independently, each with probability `share`."""

    def statistic(key: Key, ids: np.ndarray) -> Evidence:
        cell, green = cells(key, ids)
        return binomial_evidence(green, first_uses(cell), share)

    return per_key(Detector.with_exact_null(statistic))


def published_z(cells: Callable[[Key, np.ndarray], Cells], share: float) -> Detector:
    """z = (G − γn) / √(nγ(1 − γ)), repeats included. Its p-value is too small on repetitive text."""

    def statistic(key: Key, ids: np.ndarray) -> Evidence:
        cell, green = cells(key, ids)
        counted = cell != NO_CELL
        if not (trials := int(counted.sum())):
            return Evidence.of(1.0, np.zeros(len(ids), int))
        z = float(((green & counted).sum() - share * trials) / math.sqrt(trials * share * (1 - share)))
        return Evidence(z, float(special.ndtr(-z)), trials, np.where(green, 1, -1) * counted)

    return Detector("z", statistic, PUBLISHED_Z)
