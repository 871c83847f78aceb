"""Tests a channel's claim to be distortion-free: over keys, it leaves the distribution of texts unchanged."""

import math
from collections.abc import Sequence
from copy import copy

import numpy as np
import torch
from scipy import stats

from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.per_key_steering import PerKeySteering
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.models.base import NEVER, Denoiser
from tracemark.bench.models.tiny import Tiny, TinyBlock
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import Key

WATERMARKED, UNWATERMARKED = 1500, 6000
TOKENS, WORDS = 3, " the box has"
RARE = 10  # texts that the watermarked sample expects less often than this are pooled


def distortion_problem(watermark: Watermark, length: Length, decoding: Decoding, false_failure: float) -> str | None:
    """Compares how often each of a toy model's few texts comes up, with a key for each watermarked one."""
    effective = length.effective()
    short = toy_length(decoding, min(math.ceil(effective["tokens"] / effective["steps"]), 2))
    steerings = [watermark.steering(Key(f"tracemark law {number}")) for number in range(WATERMARKED)]
    watermarked = toy_texts(short, decoding, range(WATERMARKED), PerKeySteering(steerings))
    p_value = same_rates(watermarked, toy_texts(short, decoding, range(WATERMARKED, WATERMARKED + UNWATERMARKED)))
    if p_value is None:
        return (
            "This decoding always gives the same text, so it has no distribution to test. "
            "Raise decoding.temperature, top_k or top_p"
        )
    if p_value < false_failure:
        return (
            f"Over {WATERMARKED} keys, watermarked texts have another distribution than unwatermarked ones (χ² p = "
            f"{p_value:.1g}). Use no keyed number twice, not even one whose draw was discarded; or drop `keeps_law`, "
            "the claim to be distortion-free"
        )
    return None


def toy_length(decoding: Decoding, commits: int) -> Length:
    """One block. Under a cache one more token follows it, so that there is something to cache on both sides."""
    if decoding.cache != "none":
        return Length(tokens=TOKENS + 1, block=TOKENS, commits=commits)
    return Length(tokens=TOKENS, block=TOKENS + 1, commits=commits)


def toy_texts(length: Length, decoding: Decoding, ids: Sequence[int], steering: Steering | None = None) -> np.ndarray:
    """[texts, tokens], in one batch."""
    toy = _toy(decoding)
    prompts, names = [toy.codec.encode("a")[:1]] * len(ids), list(map(str, ids))
    return finish(decode_steps(toy, prompts, names, length, decoding, 0, steering))["token_ids"]


def same_rates(watermarked: np.ndarray, unwatermarked: np.ndarray) -> float | None:
    """χ²'s p-value for two samples of texts; None if there is only one kind to count."""
    kinds = np.unique(np.concatenate([watermarked, unwatermarked]), axis=0, return_inverse=True)[1].ravel()
    expected = np.bincount(kinds)[kinds] * len(watermarked) / len(kinds)
    kinds[expected < RARE] = -1
    table = stats.contingency.crosstab(np.arange(len(kinds)) < len(watermarked), kinds).count
    return float(stats.chi2_contingency(table).pvalue) if table.shape[1] > 1 else None


def _toy(decoding: Decoding) -> Denoiser:
    """The tiny model that this sampler can decode, held to three words and its end token."""
    model = TinyBlock(name="tiny_block", block=TOKENS + 1) if decoding.blockwise else Tiny(name="tiny")
    whole, codec = model.load(), model.codec
    barred = torch.ones(codec.size, dtype=torch.bool)
    barred[[*codec.encode(WORDS), codec.end_ids[0]]] = False
    toy = copy(whole)
    toy.logits = lambda states: whole.logits(states).masked_fill(barred, NEVER)  # type: ignore[method-assign]
    return toy
