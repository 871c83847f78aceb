"""Denoisers with known behaviour, and synthetic trajectories."""

import numpy as np
import torch

from bench.attribution.trajectories import Trajectories
from bench.decoding.batch import decode_steps, finish
from bench.models.base import Denoiser


def decode(*settings, **named):
    return finish(decode_steps(*settings, **named))


class Fixed(Denoiser):
    """Gives answer position j the logits `table[j]`, whatever the context."""

    def __init__(self, codec, table):
        super().__init__(None, [], codec)
        self.table = torch.as_tensor(table, dtype=torch.float32)

    @property
    def device(self):
        return torch.device("cpu")

    def hidden(self, ids, attention):
        positions = (torch.arange(ids.shape[1]) - ids.shape[1] + len(self.table)).clamp(min=0)
        return positions.expand(len(ids), -1)[..., None]

    def logits(self, states):
        return self.table[states[..., 0]]


def synthetic(count, seed, shift=0.0, steps=6, levels=None):
    """One commit per step in random order. `shift` moves the confidences; `levels` makes ties."""
    rng = np.random.default_rng(seed)
    confidence = 1 / (1 + np.exp(-rng.normal(shift, 1, (count, steps, steps))))
    if levels:
        confidence = np.round(confidence * levels) / levels
    return Trajectories(confidence.astype(np.float32), rng.random((count, steps)).argsort(1), source=f"set{seed}")
