"""Position parity in sliding windows of any size."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.parity import Parity


def parity_of(watermark: Watermark | None) -> Parity:
    if not (watermark and isinstance(watermark.rule, Parity)):
        raise TracemarkError(
            f"this study counts matches of position parity, which watermark={watermark.name if watermark else 'none'} "
            "lacks. Use dgmark, dgmark_unkeyed or pattern_mark"
        )
    return watermark.rule


def window_matches(rule: Parity, size: int, key: Key, ids: np.ndarray) -> np.ndarray:
    """The matches in each run of `size` tokens. A shorter text has no run."""
    if len(ids) < size:
        return np.zeros(0, int)
    return sliding_window_view(rule.cells(key, ids).green, size).sum(1)


def window_detector(rule: Parity, size: int) -> Detector:
    """The rule's `window` at another size. It claims no p-value, so its thresholds come from negatives."""
    return Detector(f"window{size}", partial(_mean_square, rule, size), None)


def _mean_square(rule: Parity, size: int, key: Key, ids: np.ndarray) -> Evidence:
    squares = (2 * window_matches(rule, size, key, ids) - size) ** 2 / size
    return Evidence(float(squares.mean()) if len(squares) else np.nan, 1.0, len(ids), rule.matches(key, ids))
