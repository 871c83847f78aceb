"""The trajectory of a user's loop, in which a step's tokens are known only after its logits."""

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.decoding.own_loop.canvas import FollowedCanvas
from tracemark.bench.decoding.own_loop.tensors import require_distributions
from tracemark.bench.decoding.recorders import TrajectoryRecorder
from tracemark.bench.decoding.step_types import Writes
from tracemark.bench.decoding.token_choice import columns
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.codec import Codec

EVERY_STEP = "A trajectory needs record(ids, logits) before every step"


class Notes:
    def __init__(self, canvas: FollowedCanvas, codec: Codec) -> None:
        if canvas.clock or not canvas.masks.all():
            raise TracemarkError(f"some tokens were decoded before the first record. {EVERY_STEP}, from all masks on")
        self.canvas, self.recorder = canvas, TrajectoryRecorder(canvas)
        self.prompts = _unpadded(canvas.prompts, codec)
        self._log_probs = torch.empty(0)  # [B, L, V] of the open step. Reusing the memory halves a record's time
        self._were_masked: Tensor | None = None

    @property
    def is_open(self) -> bool:
        """Whether a step has been noted, and not yet its tokens."""
        return self._were_masked is not None

    def open(self, logits: Tensor) -> None:
        """It keeps a copy, since the caller may change the logits in place."""
        if self._log_probs.shape != logits.shape:
            self._log_probs = logits.new_empty(logits.shape, dtype=torch.float32)
        for row, kept in zip(logits, self._log_probs, strict=True):
            torch.log_softmax(row.float(), -1, out=kept)
        best = self._log_probs.amax(-1)
        require_distributions(logits, best)
        self.recorder.confidence.append(best.exp())
        self._were_masked = self.canvas.masked.clone()

    def close(self) -> None:
        """Once the canvas holds what the step wrote."""
        assert self._were_masked is not None
        canvas = self.canvas
        chosen = self._were_masked & ~canvas.masked
        self.recorder.record(Writes(canvas.rows, columns(chosen), canvas.answer * chosen, chosen), self._log_probs)
        self._were_masked = None


def _unpadded(prompts: np.ndarray, codec: Codec) -> list[list[int]]:
    """Replay must not read padding as text. A template may itself open with the token that pads."""
    pads = [each for each in (codec.pad_id, codec.tokenizer.pad_token_id) if each is not None]
    opening = codec.template("")[:1]
    found = []
    for row, is_pad in zip(prompts, np.isin(prompts, pads), strict=True):
        start = int(np.cumprod(is_pad).sum())
        if start < len(row) and is_pad[-1]:
            raise TracemarkError("a prompt ends in padding, which replay would read as text. Pad prompts on the left")
        if start and [row[start - 1]] == opening:
            start -= 1
        found.append(row[start:].tolist())
    return found
