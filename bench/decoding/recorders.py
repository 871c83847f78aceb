"""What is kept of a decode. Probabilities are the model's own: after guidance, before any temperature or watermark."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.decoding.canvas import Canvas, masked_positions
from tracemark.bench.decoding.step_types import Step, StepPlan, Writes
from tracemark.bench.decoding.token_choice import at
from tracemark.bench.models.reader import Reader, require_finite
from tracemark.bench.store.batch_files import Arrays


def unrecorded(arrays: Arrays) -> Arrays:
    """What `Recorder` keeps, of what any recorder has kept."""
    return {name: arrays[name] for name in ("token_ids", "commit_step", "token_logprob")}


def stopped(arrays: Arrays, end_ids: Sequence[int]) -> Arrays:
    """As if each row had stopped at the step that settled its answer, and that step had ended all that was left.

    So it makes no difference when a row really left its batch, or whether it ever did.
    """
    tokens, steps, log_probs = unrecorded(arrays).values()
    ends = np.isin(tokens, end_ids) & (steps >= 0)
    settled = steps.max(1, keepdims=True, where=ends.cumsum(1) - ends == 0, initial=0).astype(steps.dtype)
    left = (steps < 0) | (steps > settled)
    found = np.where(left, end_ids[0], tokens), np.where(left, settled, steps), np.where(left, 0, log_probs)
    return {name: new.astype(old.dtype) for (name, old), new in zip(unrecorded(arrays).items(), found, strict=True)}


class Recorder:
    """Keeps `token_ids`, and the `commit_step` and `token_logprob` of each position's final token, all [B, L]."""

    def __init__(self, canvas: Canvas) -> None:
        self.canvas = canvas
        self.commit_step = torch.full_like(canvas.answer, -1)
        self.token_logprob = torch.zeros_like(canvas.answer, dtype=torch.float32)

    def span(self, start: int, stop: int) -> tuple[int, int]:
        """The positions that each pass must predict, given those that decoding itself reads."""
        return start, stop

    def observe(self, plan: StepPlan, step: Step, log_probs: Tensor) -> None:
        """Sees a step's prediction before the sampler does."""

    def record(self, writes: Writes, log_probs: Tensor) -> None:
        writes.into(self.commit_step, self.canvas.steps[writes.rows].expand_as(writes.tokens))
        writes.into(self.token_logprob, at(log_probs, writes.tokens))

    def result(self, reader: Reader) -> Arrays:
        """At the end of the loop."""
        return self.arrays()

    def arrays(self) -> Arrays:
        require_finite(self.token_logprob)
        found = {"token_ids": self.canvas.answer.int(), "commit_step": self.commit_step.int()}
        arrays = {name: each.cpu().numpy() for name, each in (found | {"token_logprob": self.token_logprob}).items()}
        return stopped(arrays, self.canvas.end_ids.tolist()) if self.canvas.stops else arrays


class TrajectoryRecorder(Recorder):
    """Also keeps `confidence` [B, T, L]. A step that unmasks nothing sees what the next does, and needs no pass."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__(canvas)
        self.confidence: list[Tensor] = []

    def span(self, start: int, stop: int) -> tuple[int, int]:
        return 0, self.canvas.tokens

    def observe(self, plan: StepPlan, step: Step, log_probs: Tensor) -> None:
        row = torch.zeros_like(step.decoded, dtype=torch.float32).scatter_(1, step.positions, log_probs.amax(-1).exp())
        unread = torch.ones_like(step.decoded).scatter_(1, step.positions, False)
        if (rest := masked_positions(unread, row.shape[1] - step.positions.shape[1])).numel():
            row.scatter_(1, rest, step.prediction.top(rest)[0])
        self.confidence += [row] * (self.canvas.clock + 1 - len(self.confidence))

    def result(self, reader: Reader) -> Arrays:
        canvas = self.canvas
        if after_the_last_write := canvas.clock - len(self.confidence):
            everywhere = torch.arange(canvas.tokens, device=canvas.ids.device).expand_as(canvas.answer)
            self.confidence += [reader.read(canvas.ids).top(everywhere)[0]] * after_the_last_write
        return self.arrays()

    def arrays(self) -> Arrays:
        confidence = torch.stack(self.confidence, dim=1)
        require_finite(confidence)
        return super().arrays() | {"confidence": confidence.cpu().numpy()}
