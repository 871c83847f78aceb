"""The hooks through which a watermark steers the loop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bench.lazy import torch

if TYPE_CHECKING:
    from torch import Tensor

    from bench.decoding.prediction import Prediction


@dataclass(frozen=True)
class Step:
    """What a hook may see. Positions count from the answer's first token; the prompt is hidden."""

    answer: Tensor
    """[B, L] tokens so far."""
    decoded: Tensor
    """[B, L] true where a token is committed."""
    positions: Tensor
    """[B, M] the masked positions of the current block, from the left.

    Where rows have unequal numbers of them, decoded positions fill up the shorter rows.
    """
    prediction: Prediction
    stop: int
    """The position just after the block."""
    temperature: float

    @property
    def vocabulary(self) -> int:
        return self.prediction.denoiser.codec.size

    def beside(self, values: Tensor, offset: int) -> Tensor:
        """[B, L, ...] values at `positions` + `offset`; zero or false outside the answer."""
        places = self.positions + offset
        inside = (places >= 0) & (places < values.shape[1])
        found = values[torch.arange(len(places), device=places.device)[:, None], places * inside]
        return found * inside.view(*inside.shape, *[1] * (values.ndim - 2))

    @staticmethod
    def holds(items: Tensor, row_items: Tensor, valid: Tensor) -> Tensor:
        """Whether each of [B, M, K] items is among the valid ones of its own row's [B, n]."""
        held = torch.nn.functional.pad(row_items.masked_fill(~valid, -1), (1, 0), value=-1).sort().values
        flat = items.flatten(1).contiguous()
        return (held.gather(1, torch.searchsorted(held, flat, right=True) - 1) == flat).view(items.shape)


class Steering:
    """Leaves decoding as it is. A channel overrides the hook that it needs."""

    lookahead: int = 1
    """Above 1, that many of the best favoured candidates are tried, and the best future wins."""
    reach: int = 0
    """How many positions past the block a hook reads predictions at."""

    def bias(self, step: Step, log_probs: Tensor) -> Tensor | None:
        """[B, M, V] to add to the logits, for sampling and ordering alike."""
        return None

    def noise(self, step: Step, tokens: Tensor) -> Tensor | None:
        """A number in (0, 1) for each of [B, M, K] tokens, to draw candidates with in place of the seed."""
        return None

    def favour(self, step: Step, candidates: Tensor, shortfall: Tensor) -> Tensor | None:
        """[B, M] tiers: a higher tier is committed first, whatever its reward.

        `shortfall` is how far each candidate's log-probability lies below that of the candidate
        which unsteered decoding would commit next.
        """
        return None
