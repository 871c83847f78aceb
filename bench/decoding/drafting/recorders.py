"""What is kept of a decode by drafts. A position changes at each step that changes its argmax."""

import torch
from torch import Tensor

from tracemark.bench.decoding.drafting.canvas import DraftCanvas
from tracemark.bench.decoding.recorders import unrecorded
from tracemark.bench.decoding.step_types import StepPlan, Writes
from tracemark.bench.models.reader import require_finite
from tracemark.bench.store.batch_files import Arrays


def without_trajectories(arrays: Arrays) -> Arrays:
    """What `DraftRecorder` keeps, of what its subclass has kept."""
    return unrecorded(arrays) | {"block_start": arrays["block_start"]}


class DraftRecorder:
    """Keeps `token_ids`, and `commit_step` and `token_logprob` at the lock step: each position's last change.

    Lock steps do not say how many steps were taken, so it keeps `block_start` too, as `Trajectories` describes it.
    The blocks after a row's end hold end-of-text, as if its last step had set them.
    """

    def __init__(self, canvas: DraftCanvas, steps: int) -> None:
        self.canvas = canvas
        self.commit_step = torch.zeros_like(canvas.answer)
        self.token_logprob = torch.zeros_like(canvas.answer, dtype=torch.float32)
        self.block_start = canvas.ids.new_full((len(canvas.rows), steps), canvas.asked)
        self.total = self.token_logprob.new_zeros(())  # NaN once any step's logits were

    def record(self, plan: StepPlan, writes: Writes, log_prob: Tensor) -> None:
        writes.into(self.commit_step, self.canvas.steps[writes.rows].expand_as(writes.tokens))
        writes.into(self.token_logprob, log_prob)
        self.block_start[plan.rows, self.canvas.steps[plan.rows, 0]] = plan.positions[:, 0]
        self.total += log_prob.sum()

    def result(self) -> Arrays:
        require_finite(self.total)
        canvas = self.canvas
        found = {
            "token_ids": canvas.answer.where(~canvas.masked, canvas.end_ids[0]).int(),
            "commit_step": self.commit_step.where(~canvas.masked, canvas.steps - 1).int(),
            "token_logprob": self.token_logprob,
        }
        arrays = {name: each[:, : canvas.asked].cpu().numpy() for name, each in found.items()}
        return arrays | {"block_start": self.block_start.int().cpu().numpy()}


class DraftTrajectoryRecorder(DraftRecorder):
    """Also keeps `confidence` and `writes`."""

    def __init__(self, canvas: DraftCanvas, steps: int, size: int) -> None:
        super().__init__(canvas, steps)
        self.latest = torch.zeros_like(self.token_logprob)
        self.confidence = self.latest.new_zeros(len(canvas.rows), steps, canvas.asked)
        self.writes = canvas.ids.new_full((len(canvas.rows), steps, size), -1)

    def record(self, plan: StepPlan, writes: Writes, log_prob: Tensor) -> None:
        super().record(plan, writes, log_prob)
        rows, now, (start, stop, _) = plan.rows, self.canvas.steps[plan.rows, 0], plan.block
        self.latest[rows, start:stop] = log_prob.exp()
        self.confidence[rows, now] = self.latest[rows, : self.canvas.asked]
        self.writes[rows, now, : stop - start] = writes.tokens.where(writes.chosen, -1)

    def result(self) -> Arrays:
        over = (self.block_start == self.canvas.asked)[..., None]
        confidence = self.confidence.where(~over, self.latest[:, None, : self.canvas.asked])
        found = {"confidence": confidence, "writes": self.writes.int()}
        return super().result() | {name: each.cpu().numpy() for name, each in found.items()}
