"""A batch that is being decoded."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.decoding.step_types import Block, Outcome, StepPlan, Writes
from tracemark.bench.decoding.transfers import InTransit, to_device, to_host
from tracemark.bench.hashing import generator
from tracemark.bench.models.base import Denoiser
from tracemark.bench.models.codec import Codec


def with_masks(denoiser: Denoiser, prompts: Sequence[Sequence[int]], tokens: int) -> tuple[Tensor, Tensor]:
    """The ids of left-padded prompts with that many masks after them, and their attention mask."""
    return denoiser.pad(prompts, torch.full((len(prompts), tokens), denoiser.codec.mask_id))


def masked_positions(masked: Tensor, count: int) -> Tensor:
    """The columns of each row's first `count` masks. Decoded ones fill up a row that has fewer."""
    return (~masked).to(torch.uint8).argsort(dim=1, stable=True)[:, :count]


class Canvas:
    """What is masked is tracked by position, never read from the ids: a prompt may spell the mask.

    `rows` are numbers on the device, and `samples` the same on the host. Only `settled`, `outcome` and `foresee` wait
    for the device.
    """

    def __init__(self, codec: Codec, ids: Tensor, names: Sequence[str], tokens: int, seed: int) -> None:
        """The last `tokens` columns of `ids` are the answers. They are written in place."""
        self.ids, device = ids, ids.device
        self.names, self.tokens, self.seed, self.vocabulary = names, tokens, seed, codec.size
        self.answer = self.ids[:, -tokens:]  # a view: writes land in `ids`
        self.masked = torch.ones_like(self.answer, dtype=torch.bool)
        self.rows = torch.arange(len(ids), device=device)
        self.samples = np.arange(len(ids))
        self.active = self.samples
        """Those that are in the open block."""
        self.stops, self.at_once = False, len(ids)
        """Whether a row leaves once its answer is settled, and how many rows take a block together."""
        self.steps = torch.zeros_like(self.answer[:, :1])
        """[B, 1] the steps that each row has taken."""
        self.clock = 0
        """The steps that the batch has taken."""
        self.end_ids, self.host_end_ids = torch.tensor(codec.end_ids, device=device), codec.end_ids
        self.barred_ids = torch.tensor(codec.barred_ids, device=device, dtype=torch.long)
        self._streams = [generator("decode", seed, name) for name in names]
        self._drawn: dict[int, Tensor] = {}
        self._planned = self.samples, self.rows
        self._settled: np.ndarray | None = np.zeros(len(ids), bool)  # None from a write until the next look
        self._foreseen: Outcome | None = None

    def cohorts(self, block: Block) -> Sequence[np.ndarray]:
        """The samples that take the block, batch by batch. Nothing is cached across blocks, so these are made anew."""
        samples = self.samples[~self.settled()] if self.stops else self.samples
        return [samples[start : start + self.at_once] for start in range(0, len(samples), self.at_once)]

    def settled(self) -> np.ndarray:
        """Which of the whole batch's answers have ended. It waits, unless the last step's `outcome` has said."""
        if self._settled is None:
            self._settled = self._are_settled().cpu().numpy()
        return self._settled

    def send_settled(self) -> InTransit:
        """`settled`, to be collected later."""
        return InTransit(self._are_settled())

    def _are_settled(self) -> Tensor:
        """An answer is settled once it has an end token with no mask before it."""
        if not self.stops:
            return torch.zeros_like(self.rows, dtype=torch.bool)
        return (self.is_end(self.answer) & (self.masked.cumsum(1) == 0)).any(1)

    def outcome(self, plan: StepPlan, before: Tensor | None = None) -> Outcome:
        """Of the step just taken, in one wait. `changed` needs its rows' answers as they were `before`."""
        if known := self._foreseen:
            self._foreseen = None
            return known
        left = self.left(plan.block, plan.rows)
        changed = torch.zeros_like(left) if before is None else (self.answer[plan.rows] != before).any(1)
        masks, changes, settled = to_host(left, changed, self._are_settled())
        self._settled = settled > 0
        return Outcome(masks, changes > 0, self._settled[plan.samples])

    def foresee(self, plan: StepPlan, chosen: Tensor, *counts: Tensor) -> list[np.ndarray]:
        """Read `counts` in the middle of a step, and in the same wait the `outcome` of writing as much as is `chosen`.

        The tokens are not known yet, so an answer that this step settles is noticed after the next.
        """
        filled = (chosen & self.masked[plan.rows].gather(1, plan.positions)).sum(1)
        left = self.left(plan.block, plan.rows) - filled
        masks, changes, settled, *read = to_host(left, chosen.any(1), self._are_settled(), *counts)
        self._foreseen = Outcome(masks, changes > 0, settled[plan.samples] > 0)
        return read

    def uniforms(self, block: Block) -> Tensor:
        """[B, steps, 2, block]. Drawn for the whole block, so that a row's do not depend on when its batch finishes."""
        if block.start not in self._drawn:
            shape, own = (len(block.steps), 2, self.tokens), slice(block.start, block.stop)
            draws = np.stack([stream.random(shape)[..., own].copy() for stream in self._streams])
            self._drawn = {block.start: to_device(draws, self.ids.device)}
        return self._drawn[block.start]

    def plan_step(self, block: Block, number: int, samples: np.ndarray, left: int, uniforms: Tensor) -> StepPlan:
        """At the block's masked positions, of which no row has more than `left`."""
        rows = self._rows_of(samples)
        offsets = masked_positions(self.masked[rows, block.start : block.stop], left)
        for_token, for_order = (each.gather(1, offsets) for each in uniforms[rows, number].unbind(1))
        done = (block.stop - left + (block.steps[number].commits or 0)) / self.tokens
        return StepPlan(block, number, rows, samples, offsets + block.start, for_token, for_order, done)

    def _rows_of(self, samples: np.ndarray) -> Tensor:
        """They are sent to the device only when they change."""
        if not np.array_equal(samples, self._planned[0]):
            self._planned = samples, to_device(samples, self.ids.device)
        return self._planned[1]

    def horizon(self, block: Block) -> int:
        """`Step.stop`."""
        return block.stop

    def write(self, writes: Writes) -> None:
        writes.into(self.answer, writes.tokens)
        writes.into(self.masked, False)
        self._settled = None

    def tick(self, samples: np.ndarray) -> None:
        """Count a step, whether or not it wrote."""
        self.steps[self._rows_of(samples)] += 1
        self.clock += 1

    def left(self, block: Block, rows: Tensor) -> Tensor:
        """How many of the block's positions each of these rows has yet to decode."""
        return self.masked[rows, block.start : block.stop].sum(1)

    def is_end(self, tokens: Tensor) -> Tensor:
        return (tokens[..., None] == self.end_ids).any(-1)

    def is_barred(self, tokens: Tensor) -> Tensor:
        return (tokens[..., None] == self.barred_ids).any(-1) | (tokens >= self.vocabulary)

    def bar(self, log_probs: Tensor) -> None:
        """Rule out, in place, the tokens that are never proposed."""
        log_probs[..., self.vocabulary :] = -torch.inf  # the head may be wider than the tokenizer
        log_probs.index_fill_(-1, self.barred_ids, -torch.inf)
