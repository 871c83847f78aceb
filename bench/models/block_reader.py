"""Reads a block-causal model one block at a time, with an exact cache of the finished ones."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.base import Denoiser
from tracemark.bench.models.cached_forward import CachedForward, additive, attend, attend_apart, worth_apart
from tracemark.bench.models.reader import Prediction, Reader


class BlockReader(Reader):
    """Rows are shifted so that their block boundaries line up. `open` counts from the block with the prompt's tail.

    The first pass of a block also runs whatever the cache lacks, so filling it takes no pass of its own.
    """

    denoiser: Denoiser

    def __init__(self, denoiser: Denoiser, attention: Tensor, tokens: int, size: int) -> None:
        super().__init__(denoiser, attention, tokens)
        lengths = attention[:, : self.prompt].sum(1)
        self.size, self.tails = size, lengths % size
        self.whole = int((lengths - self.tails).max())  # the columns before the first open block
        columns = torch.arange(self.whole + tokens + size, device=attention.device)
        self.source = (columns - self.whole + self.prompt - self.tails[:, None]).clamp(0, attention.shape[1] - 1)
        self.positions = columns - (self.whole - lengths + self.tails)[:, None]  # negative in the padding
        self.layers: list[tuple[Tensor, ...]] = []
        self.cached = self.start = 0
        self.everyone = True

    def open(self, start: int, stop: int) -> None:
        self.start, self.everyone = self.whole + start, True

    def read(self, ids: Tensor, start: int = 0, stop: int | None = None) -> Prediction:
        """The open block of each row that is kept, whatever stretch is asked for."""
        if known := self.foreseen:
            self.foreseen = None
            return known
        seen = slice(self.start + self.size)
        ids, positions = ids.gather(1, self.source[self.rows, seen]), self.positions[self.rows, seen]
        if forward := self.denoiser.cached_forward:
            self.denoiser.on_pass(len(ids))
            states = self._run(forward, ids, positions)
        else:
            states = self.denoiser.hidden(ids, (positions >= 0).long())[:, self.start :]
        return BlockPrediction(self.denoiser, states[:, None], 0.0, 0, self.start - self.whole - self.tails[self.rows])

    def _take(self, kept: Tensor) -> None:
        super()._take(kept)
        self.everyone = False

    def _run(self, forward: CachedForward, ids: Tensor, positions: Tensor) -> Tensor:
        run, layers = slice(self.cached, ids.shape[1]), forward.body.layers
        states = forward.embed(ids[:, run])
        cos, sin = forward.angles(states, positions[:, run].clamp(min=0), None)
        real, columns = positions >= 0, torch.arange(run.stop, device=ids.device)
        visible = real[:, None, None] & (columns[run, None] // self.size >= columns // self.size)
        mask = additive(visible | (columns[run, None] == columns), states.dtype)  # or padding would see nothing
        apart = worth_apart(real, run.stop - run.start)
        for number, layer in enumerate(layers):
            asking = slice(-self.size, None) if number == len(layers) - 1 else slice(None)
            queries, keys, values = forward.project(layer, states, asking)
            queries, keys = forward.rotate(queries, cos[:, asking], sin[:, asking]), forward.rotate(keys, cos, sin)
            queries, (keys, values) = queries.transpose(1, 2), self._stored(number, run, keys, values)
            own = mask[:, :, -1:] if queries.shape[2] == self.size else mask  # the open block sees all that is real
            if apart:
                attended = attend_apart(queries, keys, values, own, apart, run.stop - queries.shape[2])
            else:
                attended = attend(queries, keys, values, own)
            states = forward.finish(layer, states[:, asking], attended)
        self.cached = self.start
        return forward.normalise(states)

    def _stored(self, layer: int, run: slice, *new: Tensor) -> list[Tensor]:
        """Put [B, run, heads, D] keys and values in the cache, and return the [B, heads, S, D] that are seen."""
        if layer == len(self.layers):
            shape = len(self.tails), new[0].shape[2], self.source.shape[1], new[0].shape[3]
            self.layers.append(tuple(each.new_zeros(shape) for each in new))
        rows, seen = slice(None) if self.everyone else self.rows, []
        for stored, fresh in zip(self.layers[layer], new, strict=True):
            seen.append(stored[rows, :, : run.stop])  # a view, or else a copy: lookahead's branches share a row
            seen[-1][:, :, run] = fresh.transpose(1, 2)
            if not self.everyone and run.start < self.start:
                stored[rows, :, run] = fresh.transpose(1, 2)
        return seen


@dataclass(frozen=True)
class BlockPrediction(Prediction):
    starts: Tensor
    """[B] each row's first position of the open block."""

    def take(self, rows: Tensor | slice) -> Self:
        return replace(self, states=self.states[rows], starts=self.starts[rows])

    def _pick(self, positions: Tensor) -> Tensor:
        slots = positions - self.starts[:, None]
        if ((slots < 0) | (slots >= self.states.shape[2])).any():
            raise TracemarkError("a block-causal model predicts its open block alone, and a hook asked for more")
        return super()._pick(slots)
