"""AUC with its interval, and paired comparisons of two."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from tracemark.evaluators.stats.intervals import (
    Estimate,
    Influences,
    Z,
    aligned,
    around,
    clopper_pearson,
    correlation,
    difference,
    over_keys,
    student,
    unseen,
)
from tracemark.evaluators.stats.scores import Scores, worst_case

TINY = 1e-12
FEW = 2  # texts out of order that say nothing about how far out the next may lie


@dataclass(frozen=True)
class Auc(Estimate):
    influences: Influences
    unseen_share: float
    """How far the AUC may fall through texts unlike any in the sample."""


def _placements(values: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The AUC, and for each text the share of the other class that it is in order with. Ties count a half."""
    levels, places = np.unique(worst_case(values, labels), return_inverse=True)
    positive, negative = (np.bincount(places[side], minlength=len(levels)) for side in (labels, ~labels))
    beats, beaten = (each.cumsum() - each / 2 for each in (negative, positive))
    value = float(positive @ beats / (positive.sum() * negative.sum()))  # one division, so that a tie is exactly 0.5
    return value, np.where(labels, beats[places] / negative.sum(), 1 - beaten[places] / positive.sum())


def sample_auc(values: np.ndarray, labels: np.ndarray) -> float:
    """Of `Scores.counted`, since every NaN is taken as an error."""
    return _placements(values, labels)[0]


def auc(scores: Scores) -> Auc | None:
    """Clopper and Pearson's interval, for the number of pairs that gives DeLong's variance.

    A sample with few texts out of order has almost no variance, whatever the truth. So as they get fewer, the variance
    moves to the largest that any scores can have: that of one pair for each prompt. Errors have a long tail,
    so the bound toward a half also allows for the error of the variance itself.
    """
    scores = scores.counted
    if not scores.positives or not scores.negatives:
        return None
    labels, (names, groups) = scores.labels, scores.prompts
    value, placements = _placements(scores.values, labels)
    by_text = (placements - value) / np.where(labels, scores.positives, scores.negatives)
    influences = np.bincount(groups, by_text)
    pairs = _prompts_per_class(scores, np.True_)
    out_of_order = _prompts_per_class(scores, placements != round(value))
    doubt = (FEW / max(out_of_order, FEW)) ** 2  # the weight of the largest variance
    largest = value * (1 - value) / pairs
    seen = (
        float(influences @ influences) * pairs / max(pairs - 1, 1) / largest if largest else 0.0
    )  # as a share of the largest
    widened = max(seen, min(seen * (student(influences) / Z) ** 2, 1))

    def interval(variance: float, weight: float) -> Estimate:
        return clopper_pearson(value, pairs / (weight + (1 - weight) * variance))

    outward, inward = interval(seen, doubt), interval(widened, max(doubt, 1 / pairs))
    low, high = (inward.low, outward.high) if value >= 0.5 else (outward.low, inward.high)
    found = over_keys(Estimate(value, low, high), by_text, scores.keys)
    return Auc(value, found.low, found.high, dict(zip(names, influences.tolist(), strict=True)), doubt * unseen(pairs))


def _prompts_per_class(scores: Scores, counted: np.ndarray | np.bool_) -> int:
    """The prompts with a counted text, in the class that has fewer."""
    sides = (scores.labels & counted, ~scores.labels & counted)
    return min(int(np.count_nonzero(np.bincount(scores.groups[side]))) for side in sides)


def mean_auc(seeds: Sequence[Auc]) -> Auc:
    """Seeds share their prompts, so the bounds are not narrowed."""
    influences = Influences()
    for each in seeds:
        for name, pull in each.influences.items():
            influences[name] = influences.get(name, 0.0) + pull / len(seeds)
    names = "value", "low", "high", "unseen_share"
    value, low, high, unseen_share = (fmean(getattr(each, name) for each in seeds) for name in names)
    return Auc(value, low, high, influences, unseen_share)


def auc_difference(first: Auc, second: Auc) -> Estimate:
    """DeLong's paired interval, and beyond it what a nearly perfect sample cannot show."""
    if first is second:
        return Estimate(0.0, 0.0, 0.0)
    found = around(first.value - second.value, np.subtract(*aligned(first.influences, second.influences)))
    down = math.hypot(found.down, first.unseen_share * first.value, second.unseen_share * (1 - second.value))
    up = math.hypot(found.up, second.unseen_share * second.value, first.unseen_share * (1 - first.value))
    return Estimate(found.value, found.value - down, found.value + up).within(-1, 1)


def error_ratio(first: Auc, second: Auc) -> Estimate | None:
    """(1 − first) / (1 − second). None where the second made no error."""
    if second.value == 1:
        return None
    if first is second:
        return Estimate(1.0, 1.0, 1.0)
    if first.value == 1:
        return Estimate(0.0, 0.0, (1 - first.low) / max(1 - second.high, TINY))
    errors = (np.maximum([1 - each.value, 1 - each.high, 1 - each.low], TINY) for each in (first, second))
    top, bottom = (Estimate(*np.log(each)) for each in errors)
    found = difference(top, bottom, correlation(first.influences, second.influences))
    return Estimate(*np.exp([found.value, found.low, found.high]))
