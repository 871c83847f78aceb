"""The trajectory of a user's loop, in which a step's tokens are known only after its logits."""

import numpy as np
from torch import Tensor

from tracemark.bench.decoding.own_loop.canvas import FollowedCanvas
from tracemark.bench.decoding.recorders import TrajectoryRecorder
from tracemark.bench.decoding.step_types import Step, StepPlan, Writes
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.codec import Codec

EVERY_STEP = "A trajectory needs record(ids, logits) before every step"


class Notes:
    def __init__(self, canvas: FollowedCanvas, codec: Codec) -> None:
        if canvas.clock or not canvas.masks.all():
            raise TracemarkError(f"some tokens were decoded before the first record. {EVERY_STEP}, from all masks on")
        self.canvas, self.recorder = canvas, TrajectoryRecorder(canvas)
        self.prompts = _unpadded(canvas.prompts, codec)
        self._open: tuple[Tensor, Tensor, Tensor] | None = None

    @property
    def is_open(self) -> bool:
        """Whether a step has been noted, and not yet its tokens."""
        return self._open is not None

    def open(self, plan: StepPlan, step: Step) -> None:
        """It keeps a copy, since the caller may change the logits in place."""
        log_probs = step.prediction.log_probs(plan.positions)
        self.recorder.observe(plan, step, log_probs)
        self._open = plan.positions, self.canvas.masked.gather(1, plan.positions), log_probs

    def close(self) -> None:
        """Once the canvas holds what the step wrote."""
        assert self._open
        canvas, (positions, were_masked, log_probs) = self.canvas, self._open
        chosen = were_masked & ~canvas.masked.gather(1, positions)
        self.recorder.record(Writes(canvas.rows, positions, canvas.answer.gather(1, positions), chosen), log_probs)
        self._open = None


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
