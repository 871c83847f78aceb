"""The answer "none of these": reject a response that is unlike every candidate's own."""

import math
from collections.abc import Sequence

import numpy as np


def conformal_p_values(scores: np.ndarray, own: Sequence[np.ndarray]) -> np.ndarray:
    """For [N, K] scores, the largest over candidates of the conformal p-value; NaN where unscored.

    `own[k]` holds candidate k's scores of its own calibration responses, which took no part in
    fitting. A new response from any candidate has p ≤ α with probability at most α.
    """
    columns = []
    for column, calibration in zip(scores.T, own, strict=True):
        ranked = np.sort(np.nan_to_num(calibration, nan=-np.inf, neginf=-np.inf))
        columns.append((np.searchsorted(ranked, column, side="right") + 1) / (len(ranked) + 1))
    return np.where(np.isnan(scores).any(1), np.nan, np.max(columns, axis=0))


def calibration_needed(rate: float) -> int:
    """With fewer calibration responses per candidate, no p-value can reach `rate`."""
    return math.ceil(1 / rate - 1e-9) - 1
