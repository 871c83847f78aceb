"""One forward pass over a batch of partly decoded answers."""

from dataclasses import dataclass

import torch
from torch import Tensor

from bench.errors import TracemarkError
from bench.models.base import Denoiser

HEAD_ROWS = 256  # positions per head call where only a summary is kept; bounds memory


@dataclass(frozen=True)
class Prediction:
    """Hidden states of the answer positions, from which logits are read on demand."""

    denoiser: Denoiser
    states: Tensor
    """[B, C, L, H]. C is 2 under guidance: with the prompt, then with the prompt masked."""
    guidance: float

    @classmethod
    def of(cls, denoiser: Denoiser, ids: Tensor, attention: Tensor, tokens: int, guidance: float) -> "Prediction":
        batch = len(ids)
        if guidance:
            blind = ids.clone()
            blind[:, :-tokens].masked_fill_(attention[:, :-tokens].bool(), denoiser.codec.mask_id)
            ids, attention = torch.cat([ids, blind]), attention.repeat(2, 1)
        states = denoiser.hidden(ids, attention)[:, -tokens:]
        return cls(denoiser, states.unflatten(0, (-1, batch)).transpose(0, 1), guidance)

    def log_probs(self, positions: Tensor) -> Tensor:
        """[B, M] answer positions to [B, M, V]."""
        return self._log_probs(self._pick(positions))

    def top(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The largest probability and its token at [B, M] positions."""
        parts = [self._log_probs(rows).max(-1) for rows in self._pick(positions).flatten(0, 1).split(HEAD_ROWS)]
        values, tokens = (torch.cat(column).view_as(positions) for column in zip(*parts, strict=True))
        return values.exp(), tokens

    def _pick(self, positions: Tensor) -> Tensor:
        rows = torch.arange(len(positions), device=positions.device)[:, None]
        return self.states[rows, :, positions]  # [B, M, C, H]

    def _log_probs(self, states: Tensor) -> Tensor:
        logits = self.denoiser.logits(states)
        if not self.guidance:
            return logits.squeeze(-2).log_softmax(-1)
        guided, blind = logits.unbind(-2)
        return (blind + (self.guidance + 1) * (guided - blind)).log_softmax(-1)


def require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise TracemarkError("the model gave NaN or infinite logits. Check its weights, or set model.dtype=float32")
