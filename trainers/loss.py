"""LLaDA's fine-tuning loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench.models.base import Denoiser

MIN_MASK_RATE = 0.001
Pair = tuple[list[int], list[int]]  # a templated prompt and its answer


class Batch(NamedTuple):
    prompts: list[list[int]]
    answers: Tensor
    """[B, L], padded with end-of-text. The padding is trained on: that is how a model learns to stop."""
    masked: Tensor
    """[B, L]"""
    rate: Tensor
    """[B] the probability with which each row's tokens were masked."""


def corrupt(pairs: Sequence[Pair], end_id: int, streams: Sequence[np.random.Generator]) -> Batch:
    """Draw a mask rate for each pair, and mask its answer at that rate, from its own stream."""
    width = max(len(answer) for _, answer in pairs)
    answers = torch.tensor([answer + [end_id] * (width - len(answer)) for _, answer in pairs])
    draws = torch.from_numpy(np.stack([stream.random(width + 1) for stream in streams]))
    rate = MIN_MASK_RATE + (1 - MIN_MASK_RATE) * draws[:, 0]
    return Batch([prompt for prompt, _ in pairs], answers, draws[:, 1:] < rate[:, None], rate.float())


def diffusion_loss(denoiser: Denoiser, batch: Batch) -> Tensor:
    """Cross-entropy / rate, summed over masked tokens, per answer position. No masks give 0."""
    answers, masked, rate = (each.to(denoiser.device) for each in (batch.answers, batch.masked, batch.rate))
    ids, attention = denoiser.pad(batch.prompts, answers.masked_fill(masked, denoiser.codec.mask_id))
    states = denoiser.hidden(ids, attention)[:, -answers.shape[1] :]
    losses = cross_entropy(denoiser.logits(states[masked]), answers[masked], reduction="none")
    return (losses / rate[:, None].expand_as(masked)[masked]).sum() / masked.numel()
