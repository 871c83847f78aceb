"""Forward passes over a batch of partly decoded answers."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bench.errors import TracemarkError
from bench.models.base import Denoiser
from bench.models.stack import Cache

HEAD_ROWS = 256  # positions per head call where only a summary is kept; bounds memory


@dataclass(frozen=True)
class Predictor:
    """What stays the same from pass to pass for the rows of one batch."""

    denoiser: Denoiser
    attention: Tensor
    tokens: int
    guidance: float = 0.0
    padded: bool = True
    cache: Cache | None = None

    def __call__(self, ids: Tensor, start: int = 0, stop: int | None = None) -> "Prediction":
        """Predict the answer positions `start` to `stop`."""
        batch, attention, prompt = len(ids), self.attention, ids.shape[1] - self.tokens
        if self.guidance:  # each row is followed by its copy with the prompt masked
            ids, attention = ids.repeat_interleave(2, 0), attention.repeat_interleave(2, 0)
            ids[1::2, :prompt].masked_fill_(attention[1::2, :prompt].bool(), self.denoiser.codec.mask_id)
        wanted = slice(prompt + start, prompt + (stop or self.tokens))
        states = self.denoiser.read(ids, attention, self.padded, wanted, self.cache)
        return Prediction(self.denoiser, states.unflatten(0, (batch, -1)), self.guidance, start)

    def take(self, rows: Tensor) -> "Predictor":
        sequences = torch.stack([2 * rows, 2 * rows + 1], dim=1).flatten() if self.guidance else rows
        return replace(self, attention=self.attention[rows], cache=self.cache.take(sequences) if self.cache else None)


@dataclass(frozen=True)
class Prediction:
    """Hidden states of a stretch of the answer, from which logits are read on demand."""

    denoiser: Denoiser
    states: Tensor
    """[B, C, stretch, H]. C is 2 under guidance: with the prompt, then with the prompt masked."""
    guidance: float
    start: int

    def log_probs(self, positions: Tensor) -> Tensor:
        """[B, M] answer positions to [B, M, V]."""
        return self._logits(self._pick(positions)).log_softmax(-1)

    def top(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The largest probability and its token at [B, M] positions, a chunk at a time."""
        chunks = self._pick(positions).flatten(0, 1).split(HEAD_ROWS)
        parts = [self._logits(rows).log_softmax(-1).max(-1) for rows in chunks]
        values, tokens = (torch.cat(column).view_as(positions) for column in zip(*parts, strict=True))
        return values.exp(), tokens

    def _pick(self, positions: Tensor) -> Tensor:
        rows = torch.arange(len(positions), device=positions.device)[:, None]
        return self.states[rows, :, positions - self.start]  # [B, M, C, H]

    def _logits(self, states: Tensor) -> Tensor:
        logits = self.denoiser.logits(states)
        if not self.guidance:
            return logits.squeeze(-2)
        guided, blind = logits.unbind(-2)
        return blind + (self.guidance + 1) * (guided - blind)


def require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise TracemarkError("the model gave NaN or infinite logits. Check its weights, or set model.dtype=float32")
