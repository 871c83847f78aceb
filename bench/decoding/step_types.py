"""What the parts of the loop hand each other. B counts the rows that take part in a step, and M its positions."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from tracemark.bench.decoding.settings import ScheduledStep

if TYPE_CHECKING:
    from torch import Tensor


class Block(NamedTuple):
    start: int
    stop: int
    steps: list[ScheduledStep]
    """Where the sampler settles their number as it goes, the most that it can need."""


class Turn(NamedTuple):
    """A step at which something may be written."""

    block: Block
    number: int
    """Among the block's steps."""
    rows: Tensor
    """[B] of the whole batch's, in ascending order."""
    positions: Tensor
    """[B, M] that get a candidate."""
    for_token: Tensor
    for_order: Tensor
    """[B, M] uniform numbers of each sample's own."""
    done: float
    """The share of the answers that is sure to be written once this step is over."""
    real: Tensor | None = None
    """[B, M] false where a position is listed again, only to fill up its row."""

    @property
    def scheduled(self) -> ScheduledStep:
        return self.block.steps[self.number]


class Field(NamedTuple):
    """What a step's candidates are drawn from, and rated by."""

    pool: tuple[Tensor, Tensor] | None
    """The [B, M, K] tokens that may be drawn, and their weights. None if greedy, or if no hook reads them."""
    log_probs: Tensor
    scored: Tensor
    """[B, M, V] as thresholds read them, and as the confidence order does."""
    reward: Tensor | None
    """[B, M] where the order ignores the candidate."""


class Proposal(NamedTuple):
    """Each [B, M]. Unsteered, positions rank by priority, then by reward."""

    candidates: Tensor
    log_prob: Tensor
    """Each candidate's, after penalties and any bias."""
    priority: Tensor
    """0 for a position that only fills up its row. No watermark overturns it."""
    reward: Tensor
    slots: Tensor
    """Which of the step's M positions each candidate is for. `Sampler.rate` may list one many times."""
    field: Field | None = None
    """Kept only for a watermark that rewrites, since it is large."""


class Writes(NamedTuple):
    """`tokens` go to the `positions` that are `chosen`, each [B, M]. A position may be written more than once."""

    rows: Tensor
    positions: Tensor
    tokens: Tensor
    chosen: Tensor

    def into(self, array: Tensor, values: Tensor | bool) -> None:
        """Put [B, M] values into the whole batch's [rows, L] array, wherever a token is written."""
        import torch

        width, spare = array.shape[1], array.new_zeros(len(self.rows), 1)  # what is not chosen lands in a spare column
        rows = torch.cat([array[self.rows], spare], dim=1)
        array[self.rows] = rows.scatter_(1, self.positions.where(self.chosen, width), values)[:, :width]
