"""95% intervals from resampling prompts: texts that answer one prompt are drawn together."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bench.hashing import generator

RESAMPLES = 1000
CHUNK = 100
TAIL = 0.025
Z = 1.959963984540054
Metrics = dict[str, Any]


def weights(prompts: Sequence[Any], purpose: str = "test", among: Sequence[Any] = ()) -> Iterator[np.ndarray]:
    """[R, n] times that each text is drawn. The very first row is the sample itself.

    Samples drawn `among` the same larger set of prompts get the same resamples.
    """
    names, group = np.unique([str(prompt) for prompt in (*prompts, *set(among))], return_inverse=True)
    group = group[: len(prompts)]
    stream = generator("bootstrap", purpose)
    yield np.ones((1, len(group)))
    for _ in range(RESAMPLES // CHUNK):
        drawn = stream.integers(len(names), size=(CHUNK, len(names)))
        counts = np.stack([np.bincount(row, minlength=len(names)) for row in drawn])
        yield counts[:, group].astype(np.float64)


def divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where a resample leaves nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.nan)


def estimate(name: str, draws: np.ndarray | None = None, cover: tuple[float, float] | None = None) -> Metrics:
    """`draws` is the sample's own value, then the resamples'. The interval also spans `cover`."""
    if draws is None or not np.isfinite(draws[0]):
        return {name: None, f"{name}_lo": None, f"{name}_hi": None}
    value = float(draws[0])
    low, high = np.nanquantile(draws, [TAIL, 1 - TAIL])
    low, high = min(low, value, *(cover or ())), max(high, value, *(cover or ()))
    return {name: value, f"{name}_lo": float(low), f"{name}_hi": float(high)}


def rate_estimate(name: str, draws: np.ndarray | None, count: int) -> Metrics:
    """A bootstrap of 32 hits in 32 says [1, 1], so a rate's interval also spans Wilson's."""
    if draws is None or not np.isfinite(draws[0]):
        return estimate(name)
    return estimate(name, draws, wilson(float(draws[0]), count))


def difference_estimate(name: str, first: np.ndarray, second: np.ndarray) -> Metrics:
    """The paired difference of two rates. Equal outcomes resample as [0, 0], so it also spans `difference_bounds`."""
    draws = ratio_draws(first - second, np.ones(len(first)), range(len(first)))
    return estimate(name, draws, difference_bounds(first - second))


def difference_bounds(differences: np.ndarray) -> tuple[float, float]:
    """For the mean of differences in [−1, 1], from Wilson's bounds on the shares gained and lost."""
    count, gained, lost = len(differences), float(differences.clip(0).mean()), float((-differences).clip(0).mean())
    (gain_low, gain_high), (loss_low, loss_high) = wilson(gained, count), wilson(lost, count)
    down, up = math.hypot(gained - gain_low, loss_high - lost), math.hypot(gain_high - gained, lost - loss_low)
    return gained - lost - down, gained - lost + up


def wilson(rate: float, count: int) -> tuple[float, float]:
    weight = Z * Z / count
    centre, half = rate + weight / 2, math.sqrt(weight * rate * (1 - rate) + weight * weight / 4)
    return max(0.0, (centre - half) / (1 + weight)), min(1.0, (centre + half) / (1 + weight))


def ratio_draws(top: np.ndarray, bottom: np.ndarray, prompts: Sequence[Any], among: Sequence[Any] = ()) -> np.ndarray:
    """Σ top / Σ bottom, for the sample and each resample."""
    return np.concatenate([divide(drawn @ top, drawn @ bottom) for drawn in weights(prompts, among=among)])
