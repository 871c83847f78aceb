"""Gaussian-Trajectory Attribution ("Every Step Counts", arXiv 2510.05148, Eq. 4)."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat

from tracemark.bench.attribution.base import Candidate, Fitted, Scorer, by_chunks, moments
from tracemark.bench.attribution.features import Feature, History
from tracemark.bench.errors import TracemarkError


class GTA(Scorer):
    """A Gaussian per model and cell; the score is the log-likelihood.

    The variance divides by N, as in the paper. The paper has no floor, and the released code adds
    1e-6 to σ, with which one miss of a constant cell swamps all other evidence.
    """

    kind = "gta"
    by: Literal["cell", "row", "column"] = "cell"
    """`row` pools each step's cells into one Gaussian, and `column` each position's."""
    sigma_floor: PositiveFloat = 0.1
    """The least standard deviation of a Gaussian, so that one constant cell cannot swamp the rest."""

    def check(self, feature: Feature) -> None:
        if self.by != "cell" and not feature.has_cells:
            raise TracemarkError(
                f"feature={feature.kind} has no rows or columns. Use attribution=gta, or another feature"
            )

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Any) -> Fitted:
        gaussians = [self._gaussian(*moments(feature, candidate.references)) for candidate in candidates]

        def log_likelihood(cells: np.ndarray) -> np.ndarray:
            columns = [
                np.square(cells - mean) @ (1 / variance) + np.log(2 * np.pi * variance).sum()
                for mean, variance in gaussians
            ]
            return -0.5 * np.stack(columns, axis=1)

        return Fitted(by_chunks(feature, log_likelihood))

    def _gaussian(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.by != "cell":
            axis = 1 if self.by == "row" else 0
            pooled = variance.mean(axis, keepdims=True) + mean.var(axis, keepdims=True)
            mean, variance = (np.broadcast_to(each, mean.shape) for each in (mean.mean(axis, keepdims=True), pooled))
        return mean.ravel(), np.maximum(variance.ravel(), self.sigma_floor**2)


class BlackBox(GTA):
    """GTA on the order of decoding alone, whatever the job's feature."""

    kind = "blackbox"
    access = "history"

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Any) -> Fitted:
        return super().learn(candidates, History(), workspace)
