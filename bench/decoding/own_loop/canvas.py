"""A batch that the user's loop holds. This copy follows it, and learns its blocks and steps as they come."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.decoding.canvas import Canvas, masked_positions
from tracemark.bench.decoding.settings import ScheduledStep
from tracemark.bench.decoding.step_types import Block, StepPlan
from tracemark.bench.decoding.transfers import to_device
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.codec import Codec

ONE_BATCH = "A stepper serves one batch; make a new one for each batch"


class Changes(NamedTuple):
    """From the ids that were last seen or returned, to those given now. Each [B, L], on the host."""

    before: np.ndarray
    now: np.ndarray
    """True at a mask."""

    @property
    def unmasked(self) -> bool:
        return bool((self.before & ~self.now).any())

    @property
    def remasked(self) -> bool:
        return bool((self.now & ~self.before).any())


class FollowedCanvas(Canvas):
    """In the answers, what is masked is read from the ids. A mask id in a prompt is left alone."""

    def __init__(self, codec: Codec, ids: Tensor, names: Sequence[str], prompt_length: int, seed: int) -> None:
        self.prompt_length, self.mask_id = prompt_length, codec.mask_id
        first = ids.cpu().numpy()
        self._require_answers_begin(first)
        super().__init__(codec, ids.to(torch.long, copy=True), names, ids.shape[1] - prompt_length, seed)
        self.masked = self.answer == self.mask_id
        self.prompts = first[:, :prompt_length].copy()
        self.masks = first[:, prompt_length:] == self.mask_id
        """`masked` on the host, as of the last `follow`."""
        self.block_start = self.furthest_stop = self._block_began = self._steps_drawn = 0

    def _require_answers_begin(self, ids: np.ndarray) -> None:
        length, masks = self.prompt_length, ids == self.mask_id
        if ids.shape[1] <= length:
            raise TracemarkError(f"ids has {ids.shape[1]} columns, which leaves no answer after prompt_length={length}")
        if not masks[:, length].all():
            raise TracemarkError(
                f"row {masks[:, length].argmin()} has no mask (id {self.mask_id}) at index prompt_length={length}. "
                "Start from prompts that are padded on the left to that length, with masks after them"
            )
        if length and masks[:, length - 1].all():
            raise TracemarkError(f"the masks begin before index prompt_length={length}. Give the prompts' own length")

    def changes(self, ids: Tensor) -> Changes:
        """Refuses ids that cannot be this batch's. It waits for the device."""
        if (ids.shape, ids.device) != (self.ids.shape, self.ids.device):
            raise TracemarkError(
                f"ids is {list(ids.shape)} on {ids.device}, and was {list(self.ids.shape)} on {self.ids.device}. "
                f"{ONE_BATCH}"
            )
        both = torch.stack([self.ids, ids.long()]).cpu().numpy()
        if (rows := np.flatnonzero((both[1, :, : self.prompt_length] != self.prompts).any(1))).size:
            raise TracemarkError(f"the prompt in row {rows[0]} of ids has changed. {ONE_BATCH}")
        before, now = both[:, :, self.prompt_length :]
        found = Changes(before == self.mask_id, now == self.mask_id)
        if found.now.all() and found.before.mean() <= 0.5 and (~found.before).sum(1).max() > 1:
            raise TracemarkError(f"every answer in ids is all masks again. {ONE_BATCH}")
        if place := self._first((before != now) & ~found.before & ~found.now):
            raise TracemarkError(f"{place} was decoded as another token. Mask it for a step to replace it. {ONE_BATCH}")
        if place := self._first(~found.now & ((now < 0) | (now >= self.vocabulary))):
            raise TracemarkError(
                f"{place} is not one of the tokenizer's tokens. Draw from logits[..., :{self.vocabulary}] only"
            )
        return found

    def _first(self, flags: np.ndarray) -> str | None:
        if not flags.any():
            return None
        row, position = np.argwhere(flags)[0]
        return f"ids[{row}, {self.prompt_length + position}]"

    def follow(self, ids: Tensor, changes: Changes) -> None:
        self.ids.copy_(ids)
        self.masked, self.masks = self.answer == self.mask_id, changes.now

    def enter(self, stop: int) -> None:
        """A `stop` beyond every earlier one opens a block, which starts at the furthest of those."""
        if stop > self.furthest_stop:
            self.block_start, self.furthest_stop, self._block_began = self.furthest_stop, stop, self.clock

    def draw_step(self, after_steps: int = 0) -> Tensor:
        """[B, 2, L] the next step's random numbers, skipping to the step of that number if it lies ahead.

        `Canvas.uniforms` takes just these from each stream for each step of its schedule, a block at a time.
        So neither blocks nor steps need be known beforehand.
        """
        skipped = max(after_steps - self._steps_drawn, 0)
        draws = [stream.random((skipped + 1, 2, self.tokens))[-1] for stream in self._streams]
        self._steps_drawn += skipped + 1
        return to_device(np.stack(draws), self.ids.device)

    def first_mask(self, stop: int) -> int:
        """The first position before `stop` that any row has masked; 0 if there is none."""
        return int(self.masks[:, :stop].any(0).argmax())

    def plan(self, stop: int, counts: np.ndarray | None = None, uniforms: Tensor | None = None) -> StepPlan:
        """At the masks before `stop`. With `counts`, only of the rows that have some to fill."""
        samples = self.samples if counts is None else self.samples[counts > 0]
        rows, first = self._rows_of(samples), self.first_mask(stop)
        most = max(int(self.masks[samples, :stop].sum(1).max()), 1)
        positions = first + masked_positions(self.masked[rows, first:stop], most)
        for_token = for_order = torch.zeros_like(positions, dtype=torch.float64)
        if uniforms is not None:
            for_token, for_order = (each.gather(1, positions) for each in uniforms[rows].unbind(1))
        quotas = None if counts is None else to_device(counts[samples, None], self.ids.device)
        scheduled = ScheduledStep(self.block_start, stop, None if counts is None else int(counts.max()))
        number = self.clock - self._block_began
        block = Block(self.block_start, stop, [scheduled] * (number + 1))
        return StepPlan(block, number, rows, samples, positions, for_token, for_order, 0.0, quotas=quotas)
