"""AUC, accuracy, and TPR at a false-positive rate.

A text is flagged when its score is strictly above the threshold, so tied scores are never split.
An unscored text counts, ranks below every score and is never flagged.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Literal

import numpy as np

from evaluators.stats.bootstrap import TAIL, Metrics, divide, estimate, rate_estimate, weights

RATES = {"10pct": 0.1, "5pct": 0.05, "1pct": 0.01, "0p1pct": 0.001, "0p01pct": 0.0001}
Source = Literal["calibration", "exact", "test_roc"]
SLACK = 1e-9  # 0.1 × 30 must count as 3


@dataclass(frozen=True)
class Scores:
    ids: Sequence[str | int]
    """The prompt behind each score."""
    labels: np.ndarray
    """True for the positive class."""
    values: np.ndarray
    """NaN for an unscored text."""

    @property
    def positives(self) -> int:
        return int(self.labels.sum())

    @property
    def negatives(self) -> int:
        return len(self.labels) - self.positives


@dataclass(frozen=True)
class Tally:
    """The weight of each class at each distinct score, for R resamples at once."""

    levels: np.ndarray
    """[U], ascending."""
    positive: np.ndarray
    negative: np.ndarray
    """[R, U]"""

    def auc(self) -> np.ndarray:
        beaten = self.negative.cumsum(1) - self.negative / 2
        return divide((self.positive * beaten).sum(1), self.positive.sum(1) * self.negative.sum(1))

    def flagged(self, threshold: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """TPR and FPR."""
        above = self.levels > np.asarray(threshold)[..., None]
        tpr, fpr = (divide((each * above).sum(1), each.sum(1)) for each in (self.positive, self.negative))
        return tpr, fpr

    def threshold_allowing(self, false_positives: np.ndarray) -> np.ndarray:
        """The lowest score with at most that many negatives above it."""
        above = self.negative.sum(1, keepdims=True) - self.negative.cumsum(1)
        return self.levels[(above <= np.maximum(false_positives, 0)[:, None]).argmax(1)]

    def best_threshold(self) -> np.ndarray:
        """Midway between the two scores where balanced accuracy peaks."""
        gain = self.negative.cumsum(1) * self.positive.sum(1, keepdims=True)
        gain -= self.positive.cumsum(1) * self.negative.sum(1, keepdims=True)
        middles = np.append(self.levels[:-1] / 2 + self.levels[1:] / 2, np.inf)
        middles[:-1] = np.where(middles[:-1] < self.levels[1:], middles[:-1], self.levels[:-1])  # adjacent floats
        return middles[gain.argmax(1)]


def tallies(scores: Scores, purpose: str = "test", among: Sequence[str | int] = ()) -> Iterator[Tally]:
    """The sample itself, then its resamples in chunks."""
    return _tallies(scores.values, scores.labels, weights(scores.ids, purpose, among))


def _tallies(values: np.ndarray, labels: np.ndarray, chunks: Iterable[np.ndarray]) -> Iterator[Tally]:
    values = np.where(np.isnan(values), -np.inf, values)
    order = np.argsort(values)
    levels, starts = np.unique(values[order], return_index=True)
    labels = labels[order]
    for drawn in chunks:
        ranked = drawn[:, order]
        yield Tally(levels, *(np.add.reduceat(ranked * side, starts, axis=1) for side in (labels, ~labels)))


def sample_auc(values: np.ndarray, labels: np.ndarray) -> float:
    """Without resamples, for a caller that draws its own."""
    return float(next(_tallies(values, labels, [np.ones((1, len(values)))])).auc()[0])


def roc(scores: Scores, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """FPR and TPR from (0, 0) to (1, 1), with one point per distinct score; or for drawing, at `most` corners."""
    tally = next(tallies(scores))
    fpr, tpr = (np.append(0, each[0, ::-1].cumsum()) / each.sum() for each in (tally.negative, tally.positive))
    if most is None:
        return fpr, tpr
    across, up = np.diff(fpr), np.diff(tpr)
    corners = np.flatnonzero(np.r_[True, ~np.isclose(across[1:] * up[:-1], across[:-1] * up[1:], atol=0), True])
    kept = corners[np.unique(np.linspace(0, len(corners) - 1, most).round().astype(int))]
    return fpr[kept], tpr[kept]


def auc_draws(scores: Scores, among: Sequence[str | int] = ()) -> np.ndarray:
    """Scores over the same prompts get the same resamples, so differences of these are paired."""
    return np.concatenate([tally.auc() for tally in tallies(scores, among=among)])


def auc_estimate(draws: np.ndarray | None, pairs: int) -> Metrics:
    """A nearly perfect sample resamples nearly perfectly, so no bound is tighter than `pairs` pairs in order give."""
    metrics = estimate("auc", draws)
    if metrics["auc"] is not None:
        bound = TAIL ** (1 / pairs)
        metrics |= {"auc_lo": min(metrics["auc_lo"], bound), "auc_hi": max(metrics["auc_hi"], 1 - bound)}
    return metrics


def evaluate(
    test: Scores,
    calibration: Scores | None,
    source: Source,
    published: float | None = None,
    strict: bool = False,
) -> Metrics:
    """Every metric with its interval. Resampling covers the calibration data too.

    Thresholds for a rate α: `calibration` allows ⌊α(n + 1)⌋ − 1 of its n negatives above, which
    holds the expected FPR at α or less; `exact` reads scores as −log10 p; `test_roc` takes the
    test's last ROC point at α, or with `strict` below it. A rate needs 1/α negatives to resolve.
    """
    usable = calibration if calibration and calibration.negatives else None
    fitted = test if source == "test_roc" else usable
    resolved = {
        name: rate
        for name, rate in RATES.items()
        if source == "exact" or (fitted and fitted.negatives * rate >= 1 - SLACK)
    }
    collected: dict[str, list[np.ndarray]] = defaultdict(list)
    if test.positives and test.negatives and not np.isnan(test.values).all():
        others = tallies(usable, "calibration") if usable else repeat(None)
        for tally, other in zip(tallies(test), others, strict=False):
            basis = tally if source == "test_roc" else other
            collected["auc"].append(tally.auc())
            thresholds = {f"_at_{name}": _threshold(basis, rate, source, strict) for name, rate in resolved.items()}
            for suffix, threshold in (thresholds | ({} if published is None else {"": published})).items():
                tpr, fpr = tally.flagged(threshold)
                collected[f"tpr{suffix}"].append(tpr)
                collected[f"fpr{suffix}"].append(fpr)
            if basis and fitted and fitted.positives:
                tpr, fpr = tally.flagged(basis.best_threshold())
                collected["accuracy"].append((tpr + 1 - fpr) / 2)
    draws = {name: np.concatenate(parts) for name, parts in collected.items()}
    return {"threshold_source": source, **_summarise(draws, test)}


def _threshold(basis: Tally | None, rate: float, source: Source, strict: bool) -> np.ndarray | float:
    if source == "exact":
        return -math.log10(rate) - SLACK
    assert basis is not None
    negatives = basis.negative.sum(1)
    if source == "calibration":
        return basis.threshold_allowing(np.floor(rate * (negatives + 1) + SLACK) - 1)
    return basis.threshold_allowing(np.floor(rate * negatives + (-SLACK if strict else SLACK)))


def _summarise(draws: dict[str, np.ndarray], test: Scores) -> Metrics:
    positives, negatives = test.positives, test.negatives
    metrics: Metrics = {
        "n_positive": positives,
        "n_negative": negatives,
        "n_unscored": int(np.isnan(test.values).sum()),
        **auc_estimate(draws.get("auc"), min(positives, negatives)),
        **rate_estimate("accuracy", draws.get("accuracy"), 2 * min(positives, negatives)),
    }
    for name, rate in RATES.items():
        metrics |= rate_estimate(f"tpr_at_{name}", draws.get(f"tpr_at_{name}"), positives)
        reached = draws.get(f"fpr_at_{name}") if negatives * rate >= 1 - SLACK else None
        metrics |= rate_estimate(f"fpr_at_{name}", reached, negatives)
    return (
        metrics | rate_estimate("tpr", draws.get("tpr"), positives) | rate_estimate("fpr", draws.get("fpr"), negatives)
    )


def validation(calibration: Scores | None, source: Source, published: float | None = None) -> Metrics:
    """The same metrics on calibration data alone, for sweeps to optimise."""
    nothing = Scores([], np.zeros(0, bool), np.zeros(0))
    metrics = evaluate(calibration or nothing, None, "exact" if source == "exact" else "test_roc", published)
    return {f"val/{name}": value for name, value in metrics.items() if name != "threshold_source"}
