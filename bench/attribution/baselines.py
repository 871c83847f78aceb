"""The baselines of "Every Step Counts" (arXiv 2510.05148). docs/attribution.md lists where its code differs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.spatial.distance import cdist

from tracemark.bench.attribution.base import Candidate, Fitted, Scorer, answer_cells, by_chunks, moments
from tracemark.bench.attribution.features import Feature
from tracemark.bench.attribution.trajectories import Trajectories


class Distance(Scorer):
    """Minus the Euclidean distance to each model's mean reference."""

    kind = "distance"

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Any) -> Fitted:
        means = np.stack([moments(feature, candidate.references)[0].ravel() for candidate in candidates])
        return Fitted(by_chunks(feature, lambda cells: -cdist(cells, means)))


class Clustering(Scorer):
    """DBSCAN on each model's standardised references; minus the distance to its nearest cluster's centre.

    A model with no cluster has nothing to be close to. Nothing is scored then, and the note says why.
    """

    kind = "clustering"
    eps: PositiveFloat = 0.8
    """DBSCAN's radius."""
    min_points: PositiveInt = 20
    """How many references within that radius make a cluster."""

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Any) -> Fitted:
        from sklearn.cluster import DBSCAN

        means, variances = np.stack([moments(feature, candidate.references) for candidate in candidates], axis=1)
        shares = np.array([len(candidate.references) for candidate in candidates], float)
        mean = np.average(means, axis=0, weights=shares)
        spread = np.sqrt(np.average(variances + (means - mean) ** 2, axis=0, weights=shares)).ravel()
        scale = np.where(spread > 1e-9, spread, 1).astype(np.float32)

        centres = []
        for candidate in candidates:
            points = feature.flat(candidate.references)
            points -= mean.ravel().astype(np.float32)
            points /= scale
            labels = DBSCAN(self.eps, min_samples=self.min_points).fit_predict(points)
            centres.append([points[labels == label].mean(0) for label in range(labels.max() + 1)])
        if lacking := [candidate.name for candidate, found in zip(candidates, centres, strict=True) if not found]:
            note = f"DBSCAN found no cluster for {', '.join(lacking)} at eps {self.eps}, {self.min_points} points"
            return _unscored(candidates, note)

        def closeness(cells: np.ndarray) -> np.ndarray:
            points = (cells - mean.ravel()) / scale
            return -np.stack([cdist(points, np.stack(found)).min(1) for found in centres], axis=1)

        return Fitted(by_chunks(feature, closeness))


class PerplexityScorer(Scorer):
    """How near a response's log-perplexity, from its tokens' probabilities when unmasked, is to each model's mean.

    With two models this ranks responses by perplexity, in the direction that the references show. An empty answer has
    no perplexity, and is unscored.
    """

    kind = "perplexity"
    access = "confidence"

    def arrays_read(self, feature: Feature) -> tuple[str, ...]:
        return ("token_logprob",)

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Any) -> Fitted:
        def log_perplexity(trajectories: Trajectories) -> np.ndarray:
            logprob = trajectories.need("token_logprob", "the perplexity scorer")
            cells = answer_cells(trajectories, candidates, self.kind)
            return -logprob.sum(1, np.float64, where=cells) / np.where(cells.any(1), cells.sum(1), np.nan)

        known = [log_perplexity(candidate.references) for candidate in candidates]
        if silent := [each.name for each, own in zip(candidates, known, strict=True) if np.isnan(own).all()]:
            note = f"every reference answer of {', '.join(silent)} is empty, and has no perplexity"
            return _unscored(candidates, note)
        means = np.array([np.nanmean(own) for own in known])
        return Fitted(lambda observed: -np.square(log_perplexity(observed)[:, None] - means))


def _unscored(candidates: Sequence[Candidate], why: str) -> Fitted:
    return Fitted(lambda observed: np.full((len(observed), len(candidates)), np.nan), why)
