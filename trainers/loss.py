"""The masked-diffusion fine-tuning loss: LLaDA's, and Dream's variations on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tracemark.bench.models.base import Denoiser
from tracemark.trainers.recipe import Weighting

MIN_MASK_RATE = 0.001
CART_DECAY = 0.3
Pair = tuple[list[int], list[int]]  # a templated prompt and its answer


class Batch(NamedTuple):
    prompts: list[list[int]]
    answers: Tensor
    """[B, L], padded with end-of-text. The padding is trained on: that is how a model learns to stop."""
    masked: Tensor
    """[B, L]"""
    rate: Tensor
    """[B] the probability with which each row's tokens were masked."""


def corrupt(pairs: Sequence[Pair], end_id: int, streams: Sequence[np.random.Generator], pad_to: int = 0) -> Batch:
    """Draw a mask rate for each pair, and mask its answer at that rate, from its own stream.

    `pad_to` is the least length of the batch, its prompts included.
    """
    width = max(pad_to - max(len(prompt) for prompt, _ in pairs), *(len(answer) for _, answer in pairs))
    answers = torch.tensor([answer + [end_id] * (width - len(answer)) for _, answer in pairs])
    draws = torch.from_numpy(np.stack([stream.random(width + 1) for stream in streams]))
    rate = MIN_MASK_RATE + (1 - MIN_MASK_RATE) * draws[:, 0]
    return Batch([prompt for prompt, _ in pairs], answers, draws[:, 1:] < rate[:, None], rate.float())


def token_weights(batch: Batch, weighting: Weighting) -> Tensor:
    """[B, L]. CART weighs a masked token by how near the unmasked ones are, the prompt's included."""
    rate, width = batch.rate[:, None].expand_as(batch.masked), batch.masked.shape[1]
    if weighting != "cart":
        return {"inverse_rate": 1 / rate, "one_minus_rate": 1 - rate, "uniform": torch.ones_like(rate)}[weighting]
    lengths = torch.tensor([len(prompt) for prompt in batch.prompts])
    places = torch.arange(-int(lengths.max()), width)
    seen = torch.cat([places[:-width] >= -lengths[:, None], ~batch.masked], dim=1)
    distance = (places[:, None] - places[-width:]).abs()
    return seen.float() @ (0.5 * CART_DECAY * (1 - CART_DECAY) ** (distance - 1) * (distance > 0))


def diffusion_loss(
    denoiser: Denoiser,
    batch: Batch,
    weighting: Weighting = "inverse_rate",
    per_masked: bool = False,
    rows: slice = slice(None),
) -> Tensor:
    """Weighted cross-entropy, summed over masked tokens, per answer position or per masked one. No masks give 0.

    `rows` gives those rows' part of the whole batch's loss.
    """
    count = max(int(batch.masked.sum()), 1) if per_masked else batch.masked.numel()
    parts = batch.answers, batch.masked, token_weights(batch, weighting)
    answers, masked, weights = (each[rows].to(denoiser.device) for each in parts)
    ids, attention = denoiser.pad(batch.prompts[rows], answers)
    chosen = torch.nn.functional.pad(masked, (ids.shape[1] - masked.shape[1], 0))
    losses = cross_entropy(denoiser(*denoiser.noised(ids, attention, chosen)), answers[masked], reduction="none")
    return (losses * weights[masked]).sum() / count
