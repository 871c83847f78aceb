"""Our feature for learned scorers. It needs no more access than GTA on the DDM."""

from itertools import pairwise

import numpy as np
from scipy.special import logit

from tracemark.bench.attribution.features import DDM, Feature, ages
from tracemark.bench.attribution.trajectories import Trajectories

CLIP = 1e-7  # about the gap between 1 and the float32 below it
AGES = (-np.inf, -24, -16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16, np.inf)
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
LAGS = (1, 2, 4, 8)


class Summaries(Feature):
    """A few numbers per step and per position, in log-odds, since confidences crowd against 0 and 1.

    A prompt shifts a whole row of confidences, while a model's signature lies in the row's shape,
    above all in the first row, where nothing is decoded yet. Differences expose that shape.
    """

    kind = "summaries"
    has_cells = False

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        commit_step = trajectories.need("commit_step", self.kind)
        confidence = trajectories.need("confidence", self.kind).astype(np.float64).clip(CLIP, 1 - CLIP)
        odds, age, ddm = logit(confidence), ages(trajectories), DDM().extract(trajectories)
        committed = np.take_along_axis(confidence, commit_step[:, None, :], axis=1)[:, 0]
        rows = odds[:, 0], odds[:, -1], logit(committed)
        slope, ahead = np.diff(odds, axis=2), (age[..., 1:] < -1) & (age[..., :-1] < -1)
        columns = [
            commit_step,
            np.log(committed),
            *rows,
            *(np.quantile(row, QUANTILES, axis=1).T for row in rows),
            *(matrix.mean(axis) for matrix in (odds, ddm) for axis in (1, 2)),
            *(_mean(odds, age <= 0, axis) for axis in (1, 2)),
            *(_mean(odds, (low <= age) & (age < high), (1, 2)) for low, high in pairwise(AGES)),
            _mean(slope, ahead, 1),
            *(_mean(np.abs(slope), ahead, axis) for axis in (1, 2)),
            *_shape(odds[:, 0]),
        ]
        return np.column_stack(columns).astype(np.float32)


def _mean(values: np.ndarray, where: np.ndarray, axis: int | tuple[int, int]) -> np.ndarray:
    """0 where there is nothing to average."""
    return (values * where).sum(axis) / np.maximum(where.sum(axis), 1)


def _shape(row: np.ndarray) -> list[np.ndarray]:
    tails = [row[:, row.shape[1] * eighths // 8 :] for eighths in (1, 2, 4, 6)]
    return [
        row - row.mean(1, keepdims=True),
        np.diff(row, 2, axis=1),
        *(row[:, lag:] - row[:, :-lag] for lag in LAGS),
        *(statistic(tail, axis=1) for tail in tails for statistic in (np.mean, np.std, np.median, np.min)),
        *(np.abs(np.diff(tail, axis=1)).sum(1) for tail in tails),
    ]
