"""A batch that is being decoded."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.decoding.step_types import Block, StepPlan, Writes
from tracemark.bench.hashing import generator
from tracemark.bench.models.base import Denoiser


def masked_positions(masked: Tensor, count: int) -> Tensor:
    """The columns of each row's first `count` masks. Decoded ones fill up a row that has fewer."""
    return (~masked).to(torch.uint8).argsort(dim=1, stable=True)[:, :count]


class Canvas:
    """What is masked is tracked by position, never read from the ids: a prompt may spell the mask."""

    def __init__(
        self, denoiser: Denoiser, prompts: Sequence[Sequence[int]], names: Sequence[str], tokens: int, seed: int
    ) -> None:
        codec, device = denoiser.codec, denoiser.device
        self.names, self.tokens, self.seed, self.vocabulary = names, tokens, seed, codec.size
        self.ids, self.attention = denoiser.pad(prompts, torch.full((len(prompts), tokens), codec.mask_id))
        self.padded = len(set(map(len, prompts))) > 1
        self.answer = self.ids[:, -tokens:]  # a view: writes land in `ids`
        self.masked = torch.ones_like(self.answer, dtype=torch.bool)
        self.rows = torch.arange(len(prompts), device=device)
        self.active = self.rows
        """Those that are in the open block."""
        self.stops, self.at_once = False, len(prompts)
        """Whether a row leaves once its answer is settled, and how many rows take a block together."""
        self.steps = torch.zeros_like(self.answer[:, :1])
        """[B, 1] the steps that each row has taken."""
        self.clock = 0
        """The steps that the batch has taken."""
        self.end_ids = torch.tensor(codec.end_ids, device=device)
        self.barred_ids = torch.tensor(codec.barred_ids, device=device, dtype=torch.long)
        self._streams = [generator("decode", seed, name) for name in names]
        self._drawn: dict[int, Tensor] = {}

    def cohorts(self, block: Block) -> Sequence[Tensor]:
        """The rows that take the block, batch by batch. Nothing is cached across blocks, so these are made anew."""
        rows = self.unsettled(self.rows) if block.start else self.rows
        if len(rows) > self.at_once:
            return rows.split(self.at_once)
        return [rows] if len(rows) else []

    def unsettled(self, rows: Tensor) -> Tensor:
        """An answer is settled once it has an end token with no mask before it. This waits for the device."""
        if not self.stops:
            return rows
        settled = (self.is_end(self.answer[rows]) & (self.masked[rows].cumsum(1) == 0)).any(1)
        return rows[~settled] if settled.any() else rows

    def uniforms(self, block: Block) -> Tensor:
        """[B, steps, 2, block]. Drawn for the whole block, so that a row's do not depend on when its batch finishes."""
        if block.start not in self._drawn:
            shape, own = (len(block.steps), 2, self.tokens), slice(block.start, block.stop)
            draws = np.stack([stream.random(shape)[..., own].copy() for stream in self._streams])
            self._drawn = {block.start: torch.from_numpy(draws).to(self.ids.device)}
        return self._drawn[block.start]

    def plan_step(self, block: Block, number: int, rows: Tensor, left: int, uniforms: Tensor) -> StepPlan:
        """At the block's masked positions, of which no row has more than `left`."""
        offsets = masked_positions(self.masked[rows, block.start : block.stop], left)
        for_token, for_order = (each.gather(1, offsets) for each in uniforms[rows, number].unbind(1))
        done = (block.stop - left + (block.steps[number].commits or 0)) / self.tokens
        return StepPlan(block, number, rows, offsets + block.start, for_token, for_order, done)

    def horizon(self, block: Block) -> int:
        """`Step.stop`."""
        return block.stop

    def write(self, writes: Writes) -> None:
        writes.into(self.answer, writes.tokens)
        writes.into(self.masked, False)

    def tick(self, rows: Tensor) -> None:
        """Count a step, whether or not it wrote."""
        self.steps[rows] += 1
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
