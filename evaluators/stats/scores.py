"""Scored texts, and their ROC curve.

A text is flagged when its score is strictly above the threshold, so tied scores are never split.
An unscored text never counts in a method's favour: a positive is missed, and a negative is left out or flagged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np

from tracemark.evaluators.stats.intervals import numbered

UnscoredNegatives = Literal["left_out", "flagged"]


@dataclass(frozen=True)
class Scores:
    ids: Sequence[str | int]
    """The prompt behind each score."""
    labels: np.ndarray
    """True for the positive class."""
    values: np.ndarray
    """NaN for an unscored text."""
    keys: np.ndarray | None = None
    """Where the texts were tested under several keys, each one's `key_index`."""
    unscored_negatives: UnscoredNegatives = "left_out"
    """`left_out` suits texts that are too short to test. Where the missing scores could be the highest, `flagged`."""

    @property
    def positives(self) -> int:
        return int(self.labels.sum())

    @property
    def negatives(self) -> int:
        return len(self.labels) - self.positives

    @cached_property
    def prompts(self) -> tuple[list[str], np.ndarray]:
        return numbered(self.ids)

    @property
    def groups(self) -> np.ndarray:
        return self.prompts[1]

    @property
    def unscored(self) -> np.ndarray:
        return np.isnan(self.values)

    @property
    def counts(self) -> np.ndarray:
        """True for each text that enters the figures."""
        if self.unscored_negatives == "flagged":
            return np.ones(len(self.labels), bool)
        return self.labels | ~self.unscored

    @property
    def counted(self) -> "Scores":
        """The texts that enter the figures."""
        kept = self.counts
        if kept.all():
            return self
        keys = None if self.keys is None else self.keys[kept]
        ids = list(compress(self.ids, kept))
        return replace(self, ids=ids, labels=self.labels[kept], values=self.values[kept], keys=keys)

    @property
    def ranked(self) -> np.ndarray:
        return worst_case(self.values, self.labels)

    def flagged(self, threshold: float) -> np.ndarray:
        """An unscored text gets the wrong verdict at any threshold."""
        return np.where(self.unscored, ~self.labels, self.values > threshold)

    def tally(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct scores, ascending, and the number of positives and of negatives at each."""
        levels, places = np.unique(self.ranked, return_inverse=True)
        positive, negative = (np.bincount(places[side], minlength=len(levels)) for side in (self.labels, ~self.labels))
        return levels, positive, negative


def worst_case(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The scores, with −∞ for an unscored positive and +∞ for an unscored negative."""
    return np.where(np.isnan(values), np.where(labels, -np.inf, np.inf), values)


def roc(scores: Scores, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """FPR and TPR from (0, 0) to (1, 1), with one point per distinct score; or for drawing, at `most` corners."""
    tpr, fpr = (np.append(0, each[::-1].cumsum()) / each.sum() for each in scores.counted.tally()[1:])
    if most is None:
        return fpr, tpr
    across, up = np.diff(fpr), np.diff(tpr)
    corners = np.flatnonzero(np.r_[True, ~np.isclose(across[1:] * up[:-1], across[:-1] * up[1:], atol=0), True])
    kept = corners[np.unique(np.linspace(0, len(corners) - 1, most).round().astype(int))]
    return fpr[kept], tpr[kept]
