"""What is kept of a decode in aligned blocks."""

import torch
from torch import Tensor

from tracemark.bench.decoding.blockwise.canvas import AlignedCanvas
from tracemark.bench.decoding.recorders import Recorder
from tracemark.bench.decoding.step_types import Step, StepPlan, Writes
from tracemark.bench.models.block_reader import BlockReader
from tracemark.bench.models.reader import Reader, require_finite
from tracemark.bench.store.batch_files import Arrays


class BlockRecorder(Recorder):
    """Drops the overhang. The blocks after a row's end hold end-of-text, as if its last step had unmasked them."""

    canvas: AlignedCanvas

    def result(self, reader: Reader) -> Arrays:
        assert isinstance(reader, BlockReader)
        reader.require_inside()
        canvas = self.canvas
        self.commit_step = self.commit_step.where(~canvas.masked, canvas.steps - 1)
        canvas.answer.masked_fill_(canvas.masked, canvas.end_ids[0])
        return {name: array[:, : canvas.asked] for name, array in super().result(reader).items()}


class BlockTrajectoryRecorder(BlockRecorder):
    """Also keeps `confidence`, `block_start` and `writes`, as `Trajectories` describes them."""

    def __init__(self, canvas: AlignedCanvas, steps: int) -> None:
        super().__init__(canvas)
        self.latest = torch.zeros_like(self.token_logprob)
        self.confidence = self.latest.new_zeros(len(canvas.rows), steps, canvas.asked)
        self.block_start = canvas.ids.new_full((len(canvas.rows), steps), canvas.asked)
        self.writes = canvas.ids.new_full((len(canvas.rows), steps, canvas.size), -1)

    def observe(self, plan: StepPlan, step: Step, log_probs: Tensor) -> None:
        rows, places = plan.rows, self.canvas.places(plan.block, plan.rows)
        now, seen = self.canvas.steps[rows, 0], places.clamp(min=0)
        Writes(rows, seen, seen, places >= 0).into(self.latest, step.prediction.top(seen)[0])
        self.confidence[rows, now] = self.latest[rows, : self.canvas.asked]
        self.block_start[rows, now] = places[:, 0]

    def record(self, writes: Writes, log_probs: Tensor) -> None:
        super().record(writes, log_probs)
        rows, now = writes.rows, self.canvas.steps[writes.rows, 0]
        slots, row = writes.positions - self.block_start[rows, now, None], self.writes[rows, now]
        writes._replace(rows=self.canvas.rows[: len(rows)], positions=slots).into(row, writes.tokens)
        self.writes[rows, now] = row

    def result(self, reader: Reader) -> Arrays:
        over = (self.block_start == self.canvas.asked)[..., None]
        confidence = self.confidence.where(~over, self.latest[:, None, : self.canvas.asked])
        require_finite(confidence)
        found = {"confidence": confidence, "block_start": self.block_start.int(), "writes": self.writes.int()}
        return super().result(reader) | {name: each.cpu().numpy() for name, each in found.items()}
