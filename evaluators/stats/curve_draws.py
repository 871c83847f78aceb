"""One strength's cost and TPR, and their resamples over prompts and over keys.

Every array of draws is [scheme, side, resample]. The schemes are over prompts and over keys; the sides are a lower
and an upper value, which differ by what the sample cannot tell. A prompt's or a key's random weights depend on its
name alone, so the draws of any two strengths, methods or jobs are paired.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from tracemark.bench.hashing import generator
from tracemark.evaluators.stats.intervals import TAIL, Bounds, Estimate, effective_count, numbered
from tracemark.evaluators.stats.scores import Scores

RESAMPLES = 1000
LOWER, UPPER = 0, 1
SIDES = np.array([[LOWER], [UPPER]])
SURE = 1e-4  # a rate nearer than this to 0 or 1 has the same probit


@dataclass(frozen=True)
class Costs:
    """A measure of each text, of which more is worse. Its figure is Σ totals / Σ sizes."""

    ids: Sequence[str | int]
    """The prompt behind each text."""
    totals: np.ndarray
    """NaN where it was not measured. Such a text is left out, but the bounds allow for any value within `limits`."""
    sizes: np.ndarray | None = None
    limits: Bounds = (-math.inf, math.inf)


@dataclass(frozen=True)
class Answers:
    """A watermark's answers at one strength."""

    strength: float | None
    """Infinite for no limit. None for a watermark that has no strength."""
    scores: Scores
    """Only the positives are read."""
    costs: Costs
    threshold: float
    basis: Scores | None = None
    """Whose negatives gave the threshold. None if it is known."""
    distortion_free: bool = False
    """A claim that over keys they have the reference's distribution, and so cost nothing."""

    @property
    def positives(self) -> np.ndarray:
        return self.scores.ranked[self.scores.labels]

    @property
    def prompts(self) -> list[str]:
        return [str(name) for name, label in zip(self.scores.ids, self.scores.labels, strict=True) if label]

    @property
    def keys(self) -> np.ndarray:
        if self.scores.keys is None:
            return np.zeros(self.scores.positives, int)
        return self.scores.keys[self.scores.labels]


@dataclass(frozen=True)
class Drawn:
    value: float
    draws: np.ndarray

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.value, self.value).spanning(*bounds(self.draws))


def bounds(draws: np.ndarray) -> Bounds:
    """The interval that holds both the one over prompts and the one over keys."""
    ordered, beyond = np.sort(draws), int(TAIL * RESAMPLES) - 1
    return float(ordered[:, LOWER, beyond].min()), float(ordered[:, UPPER, -1 - beyond].max())


def probit(rates: np.ndarray | float) -> np.ndarray:
    return special.ndtri(np.clip(rates, SURE, 1 - SURE))


def draw_cost(answers: Answers, reference: Costs | None) -> Drawn:
    """The answers' figure less the reference's."""
    key_of = dict(zip(answers.prompts, answers.keys.tolist(), strict=True))
    value, sides, pulls = _figure(answers.costs, key_of)
    count = len(set(answers.costs.ids))
    if reference:
        other, other_sides, other_pulls = _figure(reference, key_of)
        value, sides, pulls = value - other, sides - other_sides[::-1], pulls - other_pulls
    if count < 2:
        return Drawn(value, np.tile([[-np.inf], [np.inf]], (2, 1, RESAMPLES)))
    centres = sides.mean(1, keepdims=True)
    over_prompts = centres + (sides - centres) * math.sqrt((count + 1) / (count - 1)) * _student(count - 1)
    over_keys = centres + _key_errors(np.unique(answers.keys), pulls) if len(pulls) > 1 else over_prompts
    draws = np.stack([over_prompts, over_keys])
    return Drawn(value, draws if reference else draws.clip(*answers.costs.limits))


def draw_tpr(answers: Answers, rate: float) -> Drawn:
    """One more prompt, missed on the lower side and detected on the upper, makes these Clopper and Pearson's bounds."""
    values, (names, groups) = answers.positives, numbered(answers.prompts)
    hits = values > answers.threshold
    value = float(hits.mean())

    order = np.argsort(-values)
    passed = len(values) - np.sort(values).searchsorted(_thresholds(answers, rate), "right")  # [side, resample]
    weights, always = _weights(tuple(names)), passed.min()
    certain = np.bincount(groups[order[:always]], minlength=len(names)) @ weights
    running = np.vstack([certain, weights[groups[order[always : passed.max()]]]]).cumsum(0)
    extra = _extra_weight() * len(values) / len(names)
    total = np.bincount(groups) @ weights + extra
    over_prompts = (np.take_along_axis(running, passed - always, 0) + SIDES * extra) / total

    keys, places = np.unique(answers.keys, return_inverse=True)
    if len(keys) < 2:
        return Drawn(value, np.stack([over_prompts, over_prompts]))
    slope = math.exp(-(float(probit(value)) ** 2) / 2) / math.sqrt(2 * math.pi)
    errors = _key_errors(keys, np.bincount(places, hits - value) / len(values)) / slope
    return Drawn(value, np.stack([over_prompts, special.ndtr(probit(passed / len(values)) + errors)]))


def _figure(costs: Costs, key_of: dict[str, int]) -> tuple[float, np.ndarray, np.ndarray]:
    """The figure, its draws over prompts [side, resample], and each key's part in its error."""
    names, groups = numbered(costs.ids)
    sizes = np.ones(len(groups)) if costs.sizes is None else np.nan_to_num(costs.sizes)
    if np.isinf(costs.totals).any():
        raise ValueError("a text's cost is infinite")
    measured = ~np.isnan(costs.totals)
    totals, known = np.where(measured, costs.totals, 0), sizes * measured
    if not known.sum():
        raise ValueError("no text has a measured cost")
    value = float(totals.sum() / known.sum())
    errors = np.bincount(groups, totals - value * known)

    weights = _weights(tuple(names))
    shift, size, unknown = np.stack([errors, np.bincount(groups, known), np.bincount(groups, sizes - known)]) @ weights
    unknown += _extra_weight() * sizes.sum() / len(names)  # one more prompt, for a rare value that the sample lacks
    drawn, share = value + shift / size, unknown / (size + unknown)
    sides = np.stack([drawn + share * (end - drawn) if math.isfinite(end) else drawn for end in costs.limits])

    pulls = dict.fromkeys(sorted(set(key_of.values())), 0.0)
    for name, error in zip(names, (errors / known.sum()).tolist(), strict=True):
        if name in key_of:
            pulls[key_of[name]] += error
    return value, sides, np.array([*pulls.values()])


def _thresholds(answers: Answers, rate: float) -> np.ndarray:
    """[side, resample]. A binomial number of negatives lie above the true threshold, so it is between two of them."""
    if answers.basis is None:
        return np.full((2, RESAMPLES), answers.threshold)
    basis = answers.basis.counted
    negatives, groups = basis.ranked[~basis.labels], basis.groups[~basis.labels]
    count = min(effective_count(negatives > answers.threshold, groups), len(negatives))
    edges = np.concatenate([[np.inf], np.sort(negatives)[::-1], [-np.inf]])
    stream = generator("curve", "negatives", repr(edges[1:21].tolist()))  # other detectors' thresholds err apart
    above = stream.binomial(max(round(count), 1), rate, RESAMPLES) * len(negatives) / max(round(count), 1)
    return edges[np.round(above).astype(int) + SIDES]


def _key_errors(keys: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """Draws whose quantiles are those of Student's interval over keys."""
    count = len(keys)
    return pulls @ _normals(tuple(keys.tolist())) * math.sqrt(count / (count - 1)) * _student(count - 1)


@lru_cache(maxsize=2)
def _weights(prompts: tuple[str, ...]) -> np.ndarray:
    """[prompt, resample], of the Bayesian bootstrap, which never leaves a strength without texts."""
    return np.stack([generator("curve", "prompt", name).exponential(size=RESAMPLES) for name in prompts])


@lru_cache(maxsize=2)
def _normals(keys: tuple[int, ...]) -> np.ndarray:
    return np.stack([generator("curve", "key", key).normal(size=RESAMPLES) for key in keys])


def _even_shares(name: str) -> np.ndarray:
    return (generator("curve", name).permutation(RESAMPLES) + 0.5) / RESAMPLES


@lru_cache(maxsize=1)
def _extra_weight() -> np.ndarray:
    return -np.log(_even_shares("extra prompt"))


@lru_cache(maxsize=16)
def _student(freedom: int) -> np.ndarray:
    """Factors that turn normal draws into Student's."""
    return np.sqrt(freedom / special.chdtri(freedom, _even_shares("variance")))
