"""What the parts of the loop hand each other. B counts the rows that take part in a step, and M its positions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tracemark.bench.decoding.settings import ScheduledStep
from tracemark.bench.errors import TracemarkError

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.models.reader import Prediction


class Block(NamedTuple):
    start: int
    stop: int
    steps: list[ScheduledStep]
    """Where the sampler settles their number as it goes, the most that it can need."""


class StepPlan(NamedTuple):
    """A step at which something may be written, before its pass: its rows, positions and random numbers."""

    block: Block
    number: int
    """Among the block's steps."""
    rows: Tensor
    """[B] of the whole batch's, in ascending order."""
    samples: np.ndarray
    """The same on the host."""
    positions: Tensor
    """[B, M] that get a candidate."""
    for_token: Tensor
    for_order: Tensor
    """[B, M] uniform numbers of each sample's own."""
    done: float
    """The share of the answers that is sure to be written once this step is over."""
    real: Tensor | None = None
    """[B, M] false where a position is listed again, only to fill up its row."""
    quotas: Tensor | None = None
    """[B, 1] where rows have their own. The scheduled quota is then the largest."""

    @property
    def scheduled(self) -> ScheduledStep:
        return self.block.steps[self.number]

    def of_rows(self, rows: slice) -> StepPlan:
        by_row = "rows", "samples", "positions", "for_token", "for_order", "real", "quotas"
        return self._replace(**{name: each[rows] for name in by_row if (each := getattr(self, name)) is not None})


class Outcome(NamedTuple):
    """What the host must know of a step to plan the next, where the schedule does not say. Each [B], on the host."""

    left: np.ndarray
    """The masks that remain in the block."""
    changed: np.ndarray
    """Whether the step changed a token. Only a sampler that edits asks."""
    settled: np.ndarray
    """Whether the answer has ended."""


@dataclass(frozen=True)
class Step:
    """What a hook may see. Positions count from the answer's first token; the prompt is hidden.

    B counts the samples that take part in this step. It can change from one step to the next.
    """

    answer: Tensor
    """[B, L] tokens so far."""
    decoded: Tensor
    """[B, L] true where a position is unmasked."""
    positions: Tensor
    """[B, M] the masked positions of the current block, from the left.

    Where rows have unequal numbers of them, decoded positions fill up the shorter rows. A block-causal
    model's first block may be filled up with position 0 again, and with edits every position of a block is listed.
    So it is under DiffusionGemma's sampler, where none is `decoded` and `answer` holds the last step's argmax.
    """
    prediction: Prediction
    """The model's hidden states over the block, and `Steering.reach` positions past it."""
    stop: int
    """The position just after the block. It is L for a block-causal model, and under DiffusionGemma's sampler."""
    temperature: float
    """The sampling temperature. 0 is greedy."""
    state: dict[str, Tensor] = field(default_factory=dict)
    """What `Steering.start` gave, each [B, ...]. What a hook leaves here is there at each sample's next step."""
    streams: Callable[[], Sequence[np.random.Generator]] | None = field(default=None, repr=False)
    """The samples' generators, from which `random` draws."""
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)
    """Lasts for a batch. It is for saving work, so what it holds must change no result."""
    samples: np.ndarray | None = field(default=None, repr=False)
    """[B] each row's place in the whole batch, on the host."""

    @property
    def vocabulary(self) -> int:
        """The number of tokens that the tokenizer has."""
        return self.prediction.denoiser.codec.size

    def beside(self, values: Tensor, offset: int) -> Tensor:
        """[B, L, ...] values at `positions` + `offset`; zero or false outside the answer."""
        import torch

        places = self.positions + offset
        inside = (places >= 0) & (places < values.shape[1])
        found = values[torch.arange(len(places), device=places.device)[:, None], places * inside]
        return found * inside.view(*inside.shape, *[1] * (values.ndim - 2))

    def random(self, *shape: int) -> Tensor:
        """[B, *shape] new uniform numbers, from the seed and each sample's id. M varies with the batch; L does not."""
        from tracemark.bench.decoding.transfers import to_device

        if self.streams is None:
            raise TracemarkError("a Steering that calls step.random must set `random = True`")
        return to_device(np.stack([stream.random(shape) for stream in self.streams()]), self.answer.device)

    @staticmethod
    def holds(items: Tensor, row_items: Tensor, valid: Tensor) -> Tensor:
        """Whether each of [B, M, K] items is among the valid ones of its own row's [B, n]."""
        import torch

        held = torch.nn.functional.pad(row_items.masked_fill(~valid, -1), (1, 0), value=-1).sort().values
        flat = items.flatten(1).contiguous()
        return (held.gather(1, torch.searchsorted(held, flat, right=True) - 1) == flat).view(items.shape)


class Distributions(NamedTuple):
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
    distributions: Distributions | None = None
    """Kept only for a watermark that rewrites, since it is large."""
    biased: Tensor | None = None
    """[B, M, V] the log-probabilities that the candidates come from, where a watermark has biased them."""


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
