"""Reads a block-causal model one block at a time, with a lossless cache of the finished ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.base import Denoiser
from tracemark.bench.models.block_causal import counted_from
from tracemark.bench.models.buckets import key_bucket, row_bucket
from tracemark.bench.models.cached_forward import CachedForward, additive, attend, attend_apart, unpadded
from tracemark.bench.models.reader import Prediction, Reader

OUTSIDE = "a block-causal model predicts only the block that it is decoding, and a watermark asked for more"
Attends = Callable[[Tensor, Tensor, Tensor], Tensor]


class View(NamedTuple):
    """The part of the cache that a pass attends to."""

    rows: Tensor | slice
    """Numbers make a copy, and a slice reads the cache where it lies."""
    running: Tensor | slice
    """Where the pass's own rows are among those. Any others only fill up a bucket."""
    columns: int


class BlockReader(Reader):
    """Rows are shifted so that their block boundaries line up. `open` counts from the block with the prompt's tail.

    The first pass of a block also runs whatever the cache lacks, so filling it takes no pass of its own.
    On a CPU each row attends as it would alone. Elsewhere, rows and keys are padded to a few `buckets`.
    """

    denoiser: Denoiser

    def __init__(
        self, denoiser: Denoiser, attention: Tensor, tokens: int, size: int, answer: int | None = None
    ) -> None:
        """Given the `answer`'s length, blocks count from its start, and nothing past its end is seen."""
        super().__init__(denoiser, attention, tokens)
        lengths = attention[:, : self.prompt].sum(1)
        self.size, self.tails = size, torch.zeros_like(lengths) if answer else lengths % size
        self.whole = size * math.ceil(int((lengths - self.tails).max()) / size)  # columns before the first open block
        self.end = self.whole + (answer or tokens + size)
        if answer:
            self.denoiser = counted_from(denoiser, self.whole)
        columns = torch.arange(self.whole + tokens + size, device=attention.device)
        self.source = (columns - self.whole + self.prompt - self.tails[:, None]).clamp(0, attention.shape[1] - 1)
        self.positions = columns - (self.whole - lengths + self.tails)[:, None]  # negative in the padding
        self.layers: list[tuple[Tensor, ...]] = []
        self.cached = self.start = 0
        self.everyone, self.branched = True, False
        self.strayed = attention.new_zeros((), dtype=torch.bool)
        """Whether a hook has asked for a position outside the open block."""

    @property
    def bucketed(self) -> bool:
        return not self.rows.is_cpu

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
            real = (positions >= 0) & (torch.arange(ids.shape[1], device=ids.device) < self.end)
            states = self.denoiser.hidden(ids, real.long())[:, self.start :]
        starts = self.start - self.whole - self.tails[self.rows]
        return BlockPrediction(self.denoiser, states[:, None], 0.0, 0, starts, self.strayed)

    def branches(self, kept: Tensor) -> Self:
        branched = super().branches(kept)
        branched.branched = True
        return branched

    def require_inside(self) -> None:
        """For the end of a batch, since it waits for the device."""
        if self.strayed:
            raise TracemarkError(OUTSIDE)

    def _take(self, kept: Tensor) -> None:
        super()._take(kept)
        self.everyone = False

    def _run(self, forward: CachedForward, ids: Tensor, positions: Tensor) -> Tensor:
        run, layers = slice(self.cached, ids.shape[1]), forward.body.layers
        states = forward.embed(ids[:, run])
        cos, sin = forward.angles(states, positions[:, run].clamp(min=0), None)
        view, attends = (self._in_buckets if self.bucketed else self._as_alone)(run, states.dtype)
        for number, layer in enumerate(layers):
            asking = slice(-self.size, None) if number == len(layers) - 1 else slice(None)
            queries, keys, values = forward.project(layer, states, asking)
            queries, keys = forward.rotate(queries, cos[:, asking], sin[:, asking]), forward.rotate(keys, cos, sin)
            keys, values = self._stored(number, run, view, keys, values)
            states = forward.finish(layer, states[:, asking], attends(queries.transpose(1, 2), keys, values))
        self.cached = self.start
        return forward.normalise(states)

    def _as_alone(self, run: slice, dtype: torch.dtype) -> tuple[View, Attends]:
        """Padding is left out, so that it changes no rounding."""
        view = View(slice(None) if self.everyone else self.rows, slice(None), run.stop)
        whole, open_block = self._masks(view, run, run.stop - run.start, dtype)
        apart = unpadded(self.positions[view.rows, : run.stop] >= 0)

        def attends(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            count = queries.shape[2]
            mask = open_block if count == self.size else whole
            return attend_apart(queries, keys, values, mask, apart, run.stop - count)

        return view, attends

    def _in_buckets(self, run: slice, dtype: torch.dtype) -> tuple[View, Attends]:
        """Only attention is padded. The layers' other work is done for the running rows and columns alone."""
        running, batch, columns = len(self.rows), len(self.tails), key_bucket(run.stop)
        rows = row_bucket(running, batch)
        if rows == batch and not self.branched:
            view = View(slice(None), slice(None) if self.everyone else self.rows, columns)
        else:
            view = View(pad(self.rows, (0, rows - running)), slice(running), columns)
        reads_prompt = run.stop - run.start > 2 * self.size
        width = columns if reads_prompt else run.stop - run.start
        whole, open_block = self._masks(view, run, width, dtype)

        def attends(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            _, heads, count, depth = queries.shape
            mask, asked = (open_block, count) if count == self.size else (whole, width)
            if self.everyone and asked == count:
                return attend(queries, keys, values, mask)
            padded = queries.new_zeros(rows, heads, asked, depth)
            padded[view.running, :, :count] = queries
            return attend(padded, keys, values, mask)[view.running, :count]

        return view, attends

    def _masks(self, view: View, run: slice, queries: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """For so many queries from the run's start on; and for the open block's, which see all that is real."""
        columns = torch.arange(view.columns, device=self.rows.device)
        real = ((columns >= -self.positions[view.rows, :1]) & (columns < min(run.stop, self.end)))[:, None, None]
        open_block = additive(real, dtype)
        if queries == self.size:
            return open_block, open_block
        asking = torch.arange(run.start, run.start + queries, device=columns.device)[:, None]
        visible = real & (asking // self.size >= columns // self.size)
        return additive(visible | (asking == columns), dtype), open_block  # or padding would see nothing

    def _stored(self, layer: int, run: slice, view: View, *new: Tensor) -> list[Tensor]:
        """Put [B, run, heads, D] keys and values in the cache, and return the view's [rows, heads, columns, D]."""
        if layer == len(self.layers):
            columns = self.source.shape[1]
            shape = len(self.tails), new[0].shape[2], key_bucket(columns) if self.bucketed else columns, new[0].shape[3]
            self.layers.append(tuple(each.new_zeros(shape) for each in new))
        seen = []
        for stored, fresh in zip(self.layers[layer], new, strict=True):
            seen.append(
                stored[view.rows, :, : view.columns]
            )  # always a copy for lookahead's branches, which share rows
            seen[-1][view.running, :, run] = fresh.transpose(1, 2)
            if isinstance(view.rows, Tensor) and run.start < self.start:
                stored[self.rows, :, run] = fresh.transpose(1, 2)
        return seen


@dataclass(frozen=True)
class BlockPrediction(Prediction):
    starts: Tensor
    """[B] each row's first position of the open block."""
    strayed: Tensor
    """The reader's flag. Reading it here would make a step wait for a GPU."""

    def take(self, rows: Tensor | slice) -> Self:
        return replace(self, states=self.states[rows], starts=self.starts[rows])

    def _pick(self, positions: Tensor) -> Tensor:
        slots = positions - self.starts[:, None]
        inside = slots.clamp(0, self.states.shape[2] - 1)
        self.strayed.logical_or_((inside != slots).any())
        if slots.is_cpu and self.strayed:
            raise TracemarkError(OUTSIDE)
        return super()._pick(inside)
