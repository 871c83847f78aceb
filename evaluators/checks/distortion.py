"""Tests a channel's claim to be distortion-free: over keys, it leaves the distribution of texts unchanged."""

import math
from copy import copy
from typing import Any

import numpy as np
import torch
from scipy import stats

from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.models.base import NEVER, Denoiser
from tracemark.bench.models.tiny import Tiny, TinyBlock
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import Key

MARKED, UNMARKED = 1500, 6000
TOKENS, WORDS = 3, " the box has"
RARE = 10  # texts that the marked sample expects less often than this are pooled


def distortion_problem(watermark: Watermark, length: Length, decoding: Decoding, false_alarm: float) -> str | None:
    """Compares how often each of a toy model's few texts comes up, with a key for each marked one."""
    toy, effective = _toy(decoding), length.effective()
    per_step = math.ceil(effective["tokens"] / effective["steps"])
    short = Length(tokens=TOKENS, block=TOKENS + 1, commits=min(per_step, 2))

    def texts(numbers: range, steering: Steering | None) -> np.ndarray:
        prompts, ids = [toy.codec.encode("a")[:1]] * len(numbers), list(map(str, numbers))
        return finish(decode_steps(toy, prompts, ids, short, decoding, 0, steering))["token_ids"]

    marked = [texts(range(n, n + 1), watermark.steering(Key(f"tracemark law {n}"))) for n in range(MARKED)]
    both = np.concatenate([*marked, texts(range(MARKED, MARKED + UNMARKED), None)])
    kinds = np.unique(both, axis=0, return_inverse=True)[1].ravel()
    expected = np.bincount(kinds)[kinds] * MARKED / len(kinds)
    kinds[expected < RARE] = -1
    table = stats.contingency.crosstab(np.arange(len(kinds)) < MARKED, kinds).count
    if table.shape[1] < 2:
        return "This decoding gives one text alone, so it has no law to test. Raise decoding.temperature or its cuts"
    if (p_value := stats.chi2_contingency(table).pvalue) < false_alarm:
        return (
            f"Over {MARKED} keys, marked texts come up at other rates than unmarked ones (χ² p = {p_value:.1g}). "
            "Use no keyed number twice, not even one whose draw was discarded; or drop `keeps_law`"
        )
    return None


def _toy(decoding: Decoding) -> Denoiser:
    """The tiny model that this sampler can decode, held to three words and its end token."""
    model = TinyBlock(name="tiny_block", block=TOKENS + 1) if decoding.blockwise else Tiny(name="tiny")
    whole, codec = model.load(), model.codec
    barred = torch.ones(codec.size, dtype=torch.bool)
    barred[[*codec.encode(WORDS), codec.end_ids[0]]] = False
    known: dict[str, torch.Tensor] = {}

    def read(ids: torch.Tensor, attention: torch.Tensor, padded: bool, wanted: slice, cache: Any = None) -> Any:
        """Each key decodes alone, and all of them pass through the same few canvases."""
        if cache is not None:
            return whole.read(ids, attention, padded, wanted, cache)
        canvas = str((ids.tolist(), wanted))
        if canvas not in known:
            known[canvas] = whole.read(ids, attention, padded, wanted)
        return known[canvas]

    toy = copy(whole)
    if not decoding.blockwise:
        toy.read = read  # type: ignore[method-assign]
    toy.logits = lambda states: whole.logits(states).masked_fill(barred, NEVER)  # type: ignore[method-assign]
    return toy
