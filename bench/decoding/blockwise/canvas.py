"""A batch whose rows each keep their own block boundaries."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.decoding.canvas import Canvas
from tracemark.bench.decoding.step_types import Block, StepPlan
from tracemark.bench.models.base import Denoiser


class AlignedCanvas(Canvas):
    """Positions still count from the answer's first token. A row's last block may hang over the asked length."""

    def __init__(
        self,
        denoiser: Denoiser,
        prompts: Sequence[Sequence[int]],
        names: Sequence[str],
        asked: int,
        size: int,
        seed: int,
    ) -> None:
        super().__init__(denoiser, prompts, names, asked + size - 1, seed)
        self.asked, self.size = asked, size
        self.tails = torch.tensor([len(prompt) % size for prompt in prompts], device=self.ids.device)
        """[B] how many of the first open block's tokens are the prompt's."""

    def places(self, block: Block, rows: Tensor) -> Tensor:
        """[B, size] the block's positions in each of these rows; negative in the prompt."""
        return torch.arange(block.start, block.stop, device=rows.device) - self.tails[rows, None]

    def inside(self, block: Block, rows: Tensor) -> Tensor:
        return self.places(block, rows) >= 0

    def unfinished(self, block: Block) -> Tensor:
        """The rows that reach this block, and hold no end token."""
        ended = (self.is_end(self.answer) & ~self.masked).any(1)
        return self.rows[(block.start - self.tails < self.asked) & ~ended]

    def left(self, block: Block, rows: Tensor) -> Tensor:
        return self._masks(block, rows).sum(1)

    def uniforms(self, block: Block) -> Tensor:
        draws = [stream.random((len(block.steps), 2, self.size)) for stream in self._streams]
        return torch.from_numpy(np.stack(draws)).to(self.ids.device)

    def plan_step(self, block: Block, number: int, rows: Tensor, left: int, uniforms: Tensor) -> StepPlan:
        """At `left` positions: the masks, then decoded ones, then position 0 in place of the prompt's."""
        wanted = self._masks(block, rows).char() + self.inside(block, rows)
        slots = wanted.argsort(dim=1, descending=True, stable=True)[:, :left]
        for_token, for_order = (each.gather(1, slots) for each in uniforms[rows, number].unbind(1))
        places = self.places(block, rows).gather(1, slots)
        done = min((block.start + self.size * (number + 1) / len(block.steps)) / self.asked, 0.99)
        return StepPlan(block, number, rows, places.clamp(min=0), for_token, for_order, done, places >= 0)

    def horizon(self, block: Block) -> int:
        return self.tokens

    def _masks(self, block: Block, rows: Tensor) -> Tensor:
        return self.masked[rows].gather(1, self.places(block, rows).clamp(min=0)) & self.inside(block, rows)
