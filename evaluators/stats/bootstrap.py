"""Resamples of prompts, for the few figures whose interval has no closed form."""

from collections.abc import Iterator

import numpy as np

from tracemark.bench.hashing import generator
from tracemark.evaluators.stats.auc import sample_auc
from tracemark.evaluators.stats.intervals import TAIL, Estimate
from tracemark.evaluators.stats.scores import Scores

RESAMPLES = 300


def resamples(scores: Scores) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Values and labels, of those that hold both classes. Scores of the same texts get the same resamples."""
    (names, groups), stream = scores.prompts, generator("bootstrap", "test")
    for _ in range(RESAMPLES):
        times = np.bincount(stream.integers(len(names), size=len(names)), minlength=len(names))[groups]
        times *= scores.counts
        labels = scores.labels.repeat(times)
        if labels.any() and not labels.all():
            yield scores.values.repeat(times), labels


def auc_draws(scores: Scores) -> np.ndarray:
    """The sample's own, then the resamples'."""
    own = scores.counted
    return np.array([sample_auc(*each) for each in ((own.values, own.labels), *resamples(scores))])


def percentiles(draws: np.ndarray) -> Estimate:
    """`draws` is the sample's own value, then the resamples'."""
    return Estimate(draws[0], draws[0], draws[0]).spanning(*np.quantile(draws, [TAIL, 1 - TAIL]))
