"""dgMARK's rule (arXiv 2601.22985): a token is green where its keyed bit equals its position mod 2.

Unlike the released code, the bit depends on the key, and positions count from 0 at the answer's
first token, because a detector never sees the prompt.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from scipy import special, stats
from torch import Tensor

from bench.decoding.steering import Step
from bench.watermarks.base import PUBLISHED_Z, Detector, Evidence, Rule
from bench.watermarks.keys import Key

PURPOSE = "parity"
SMALLEST_P = 1e-300


class Parity(Rule):
    kind = "parity"

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        bits = _bit_table(key, step.prediction.denoiser.codec.size, tokens.device)
        return bits[tokens] == step.positions[..., None] % 2

    def detectors(self) -> list[Detector]:
        return [
            Detector("exact", _exact, exact=True, threshold=-math.log10(special.ndtr(-PUBLISHED_Z))),
            Detector("z", _published_z, exact=False, threshold=PUBLISHED_Z),
        ]


@lru_cache(maxsize=8)
def _bit_table(key: Key, size: int, device: torch.device) -> Tensor:
    return torch.from_numpy(key.words(PURPOSE, size) & 1).to(device)


def matches(key: Key, ids: np.ndarray) -> np.ndarray:
    """1 where a token matches its position, −1 where it does not."""
    bits = key.words(PURPOSE, int(ids.max()) + 1)[ids] & 1
    return np.where(bits == np.arange(len(ids)) % 2, 1, -1)


def _published_z(key: Key, ids: np.ndarray) -> Evidence:
    """z = (G − n/2) / √(n/4). Its normal p-value is too small on text that repeats itself."""
    marks = matches(key, ids)
    z = float(marks.sum() / math.sqrt(len(ids)))
    return Evidence(z, float(special.ndtr(-z)), len(ids), marks)


def _exact(key: Key, ids: np.ndarray) -> Evidence:
    """The same count against its exact null, in both phases, since a text may start anywhere.

    Let d_v be token v's count at even positions minus its count at odd ones. Over a random key,
    matches minus misses is Σ ±d_v with independent fair signs, however much the text repeats.
    """
    marks = matches(key, ids)
    lead = int(marks.sum())
    imbalance = np.bincount(np.unique(ids, return_inverse=True)[1], weights=1 - 2 * (np.arange(len(ids)) % 2))
    p_value = min(1.0, max(2 * signed_sum_tail(np.abs(imbalance).astype(int), abs(lead)), SMALLEST_P))
    return Evidence(abs(math.log10(p_value)), p_value, len(ids), marks if lead >= 0 else -marks)


def signed_sum_tail(sizes: np.ndarray, observed: int) -> float:
    """P(Σ ±sizes ≥ observed) under independent fair signs."""
    pmf = np.ones(1)  # of the sum of the terms that come out positive
    for size, count in zip(*np.unique(sizes[sizes > 0], return_counts=True), strict=True):
        spread = np.zeros(size * count + 1)
        spread[::size] = _fair_binomial(int(count))
        pmf = np.convolve(pmf, spread)
    return float(pmf[math.ceil((observed + sizes.sum()) / 2) :].sum())


@lru_cache(maxsize=1024)
def _fair_binomial(count: int) -> np.ndarray:
    return stats.binom.pmf(np.arange(count + 1), count, 0.5)
