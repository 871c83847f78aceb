"""Thresholds chosen from a sample, and bounds that allow for the choice. Each function takes `Scores.counted`."""

import math

import numpy as np
from scipy import special

from tracemark.evaluators.stats.intervals import TAIL, Bounds, Estimate, clopper_pearson, effective_count
from tracemark.evaluators.stats.scores import Scores

SLACK = 1e-9  # 0.1 × 30 must count as 3
OPTIMISTIC_TAILS = (0.005, 0.045)  # the tails for a maximum over thresholds, which errs upward


def threshold_allowing(scores: Scores, false_positives: int) -> float:
    """The lowest score with at most that many negatives above it. It is +∞ if more than that many are unscored."""
    return float(np.sort(scores.ranked[~scores.labels])[-1 - max(false_positives, 0)])


def best_threshold(scores: Scores) -> float:
    """Midway between the two scores where balanced accuracy peaks."""
    levels, positive, negative = scores.tally()
    negative = np.where(levels < np.inf, negative, 0)  # no threshold passes an unscored one
    middles = np.append(levels[:-1] / 2 + levels[1:] / 2, np.inf)
    middles[:-1] = np.where(middles[:-1] < levels[1:], middles[:-1], levels[:-1])  # adjacent floats
    return float(middles[(negative.cumsum() * scores.positives - positive.cumsum() * scores.negatives).argmax()])


def accuracy(test: Scores, basis: Scores) -> Estimate:
    """Balanced accuracy at `basis`'s best threshold. The bounds hold for the best threshold there is, too."""
    own = _accuracy_at(test, best_threshold(test), OPTIMISTIC_TAILS)
    if basis is test:
        return own.within(0.5, 1)
    found = _accuracy_at(test, best_threshold(basis), (TAIL, TAIL))
    return found.spanning(found.low, own.high)


def _accuracy_at(test: Scores, threshold: float, tails: Bounds) -> Estimate:
    right = test.flagged(threshold) == test.labels
    weights = 1 / np.where(test.labels, test.positives, test.negatives)
    value = float(right[test.labels].mean() + right[~test.labels].mean()) / 2
    return clopper_pearson(value, effective_count(right, test.groups, weights), tails)


def negatives_to_bound(rate: float) -> int:
    """With fewer, even the highest negative lies too often below the true threshold for that FPR."""
    return math.ceil(math.log(TAIL) / math.log1p(-rate))


def tpr_bounds(test: Scores, basis: Scores, rate: float, threshold: float) -> tuple[float, float, bool]:
    """For the TPR at the true threshold of that FPR, which `threshold` estimates; and whether that one has a bound.

    Of `basis`'s n negatives, K ~ Binomial(n, rate) lie above the true threshold, for any distribution of scores. So it
    lies between the K-th highest and the next. Each bound is a quantile of Clopper-Pearson's betas there, mixed over K.
    """
    (positives, count), (negatives, others) = _side(test, True, threshold), _side(basis, False, threshold)
    others = min(others, len(negatives))
    edges = np.concatenate([[np.inf], negatives[::-1], [-np.inf]])
    hits: np.ndarray = count * (1 - positives.searchsorted(edges, "right") / len(positives))
    above = np.arange(1, len(negatives) + 1) * others / len(negatives)
    chances = -np.diff(np.r_[1, special.betainc(above, others - above + 1, rate), 0])
    likely = np.flatnonzero(chances > 1e-7)
    low = _lowest(hits[likely], count, chances[likely])
    return low, 1 - _lowest(count - hits[likely + 1], count, chances[likely]), bool(chances[0] <= TAIL)


def _side(scores: Scores, label: bool, threshold: float) -> tuple[np.ndarray, float]:
    """One class's scores, ascending, and their effective number."""
    own = scores.labels == label
    values = scores.ranked[own]
    return np.sort(values), effective_count(values > threshold, scores.groups[own])


def _lowest(hits: np.ndarray, count: float, chances: np.ndarray) -> float:
    from scipy import optimize  # slow to import, and most commands never get here

    some = hits > 0
    spent = chances[~some].sum()
    if spent >= TAIL:
        return 0.0
    hits, chances = hits[some], chances[some]
    return optimize.brentq(
        lambda x: spent + chances @ special.betainc(hits, count - hits + 1, x) - TAIL, 0, 1, xtol=1e-8
    )
