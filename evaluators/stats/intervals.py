"""95% intervals in closed form, which hold at the edge of a sample too. Texts that answer one prompt count together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

TAIL = 0.025
Z = float(special.ndtri(1 - TAIL))
PRIOR_MISSES = 2  # with fewer rare outcomes than this, a sample says little about how a prompt's texts agree
Metrics = dict[str, Any]
Bounds = tuple[float, float]
Influences = dict[str, float]
"""By prompt, its part in an estimate's error. Their squares add up to the variance."""


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def down(self) -> float:
        return self.value - self.low

    @property
    def up(self) -> float:
        return self.high - self.value

    def spanning(self, low: float, high: float) -> "Estimate":
        return replace(self, low=min(self.low, low), high=max(self.high, high))

    def within(self, low: float, high: float) -> "Estimate":
        return replace(self, low=min(max(self.low, low), self.value), high=max(min(self.high, high), self.value))


def fields(name: str, found: Estimate | None = None) -> Metrics:
    """As a row holds it. Where either bound does not exist, both are null."""
    value = low = high = None
    if found:
        value = float(found.value)
        if math.isfinite(found.low) and math.isfinite(found.high):
            low, high = float(found.low), float(found.high)
    return {name: value, f"{name}_lo": low, f"{name}_hi": high}


def numbered(prompts: Sequence[Any]) -> tuple[list[str], np.ndarray]:
    """The distinct prompts, and each text's place among them."""
    texts = list(map(str, prompts))
    names = list(dict.fromkeys(texts))
    places = dict(zip(names, range(len(names)), strict=True))
    return names, np.fromiter(map(places.__getitem__, texts), int, len(texts))


def clopper_pearson(rate: float, count: float, tails: Bounds = (TAIL, TAIL)) -> Estimate:
    hits, misses = rate * count, (1 - rate) * count
    low = special.betaincinv(hits, misses + 1, tails[0]) if hits > 0 else 0.0
    high = special.betaincinv(hits + 1, misses, 1 - tails[1]) if misses > 0 else 1.0
    return Estimate(rate, float(low), float(high))


def effective_count(hits: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The number of independent texts that would tell as much about the rate (Korn and Graubard's)."""
    weights = np.ones(len(hits)) if weights is None else weights / weights.max()
    errors = weights * (hits - weights @ hits / weights.sum())
    together = np.bincount(groups, errors)
    effect = (together @ together + PRIOR_MISSES) / (errors @ errors + PRIOR_MISSES)
    return float(weights.sum() ** 2 / (weights @ weights) / effect)


def rate(hits: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The mean of outcomes in [0, 1]. `groups` numbers their prompts, where some share one."""
    return clopper_pearson(float(hits.mean()), len(hits) if groups is None else effective_count(hits, groups))


def student(influences: np.ndarray) -> float:
    """Student's quantile. A variance that rests on few prompts has few degrees of freedom, however many there are."""
    squares = influences * influences
    freedom = 3 * squares.sum() ** 2 / (squares @ squares) if squares @ squares else math.inf
    return float(special.stdtrit(max(min(freedom, len(influences) - 1), 1), 1 - TAIL))


def around(value: float, influences: np.ndarray) -> Estimate:
    """Student's interval, longer on the side of a long tail by Edgeworth's first term. One prompt bounds nothing."""
    if (count := len(influences)) < 2:
        return Estimate(value, -math.inf, math.inf)
    if not (squares := float(influences @ influences)):
        return Estimate(value, value, value)
    error, reach = math.sqrt(squares * count / (count - 1)), student(influences)
    lean = float(influences @ influences**2) / squares**1.5 * (2 * Z * Z + 1) / 6
    return Estimate(value, value - error * (reach + max(-lean, 0)), value + error * (reach + max(lean, 0)))


def between(value: float, influences: np.ndarray, clusters: np.ndarray) -> Estimate:
    """Student's interval over clusters, such as keys, from each text's pull. With equal sizes, that of their means."""
    sums = np.bincount(np.unique(clusters, return_inverse=True)[1], influences)
    if (count := len(sums)) < 2:
        return Estimate(value, value, value)
    reach = float(special.stdtrit(count - 1, 1 - TAIL)) * math.sqrt(sums @ sums * count / (count - 1))
    return Estimate(value, value - reach, value + reach)


def over_keys(found: Estimate, influences: np.ndarray, keys: np.ndarray | None, limits: Bounds = (0, 1)) -> Estimate:
    """The interval over prompts, stretched to hold the one over keys. Each prompt has one key."""
    if keys is None:
        return found
    other = between(found.value, influences, keys)
    return found.spanning(other.low, other.high).within(*limits)


def ratio(
    top: np.ndarray, bottom: np.ndarray | None = None, limits: Bounds = (0, math.inf), keys: np.ndarray | None = None
) -> Estimate | None:
    """Σ top / Σ bottom over one text per prompt, or the mean of `top`. It is known to lie within `limits`."""
    bottom = np.ones(len(top)) if bottom is None else bottom
    if not (total := float(bottom.sum())):
        return None
    value = float(top.sum()) / total
    influences = (top - value * bottom) / total
    found = around(value, influences)
    if math.isclose(found.low, found.high) and math.isfinite(limits[1]):  # all agree, yet a share may have gone unseen
        share = unseen(len(top))
        found = found.spanning(value - share * (value - limits[0]), value + share * (limits[1] - value))
    return over_keys(found, influences, keys, limits).within(*limits)


def unseen(count: float) -> float:
    """The largest share of a population that so many draws may all have missed."""
    return 1 - TAIL ** (1 / count)


def difference(first: Estimate, second: Estimate, correlation: float = 0.0) -> Estimate:
    """From the two intervals, by recovering their variances (Zou and Donner's MOVER)."""

    def joint(one: float, other: float) -> float:
        return math.sqrt(max(one * one + other * other - 2 * correlation * one * other, 0))

    value = first.value - second.value
    return Estimate(value, value - joint(first.down, second.up), value + joint(first.up, second.down))


def paired(changes: np.ndarray) -> Estimate:
    """The mean of each prompt's change in [−1, 1], from Wilson's bounds on the shares gained and lost."""
    gained, lost = float(changes.clip(0).mean()), float((-changes).clip(0).mean())
    exclusive = -math.sqrt(min(gained * lost / ((1 - gained) * (1 - lost)), 1)) if gained and lost else 0.0
    return difference(_wilson(gained, len(changes)), _wilson(lost, len(changes)), exclusive).within(-1, 1)


def aligned(first: Influences, second: Influences) -> np.ndarray:
    """[2, prompts of either]"""
    prompts = first | second
    return np.array([[each.get(name, 0.0) for name in prompts] for each in (first, second)])


def correlation(first: Influences, second: Influences) -> float:
    one, other = aligned(first, second)
    scale = math.sqrt((one @ one) * (other @ other))
    return float(one @ other / scale) if scale else 0.0


def _wilson(share: float, count: int) -> Estimate:
    weight = Z * Z / count
    centre, half = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight * weight / 4)
    return Estimate(share, max(0.0, (centre - half) / (1 + weight)), min(1.0, (centre + half) / (1 + weight)))
