"""The hooks through which a watermark steers the loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tracemark.bench.errors import TracemarkError

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.decoding.draws import Draws
    from tracemark.bench.models.reader import Prediction


@dataclass(frozen=True)
class Step:
    """What a hook may see. Positions count from the answer's first token; the prompt is hidden.

    B counts the samples that take part in this step. It can change from one step to the next.
    """

    answer: Tensor
    """[B, L] tokens so far."""
    decoded: Tensor
    """[B, L] true where a token is committed."""
    positions: Tensor
    """[B, M] the masked positions of the current block, from the left.

    Where rows have unequal numbers of them, decoded positions fill up the shorter rows. A block-causal
    model's first block may be filled up with position 0 again, and with edits every position of a block is listed.
    """
    prediction: Prediction
    stop: int
    """The position just after the block. It is L for a block-causal model, which predicts no such position."""
    temperature: float
    state: dict[str, Tensor] = field(default_factory=dict)
    """What `Steering.start` gave, each [B, ...]. What a hook leaves here is there at each sample's next step."""
    streams: Callable[[], Sequence[np.random.Generator]] | None = field(default=None, repr=False)
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)
    """Lasts for a batch. It is for saving work, so what it holds must change no result."""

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
        import torch

        if self.streams is None:
            raise TracemarkError("a Steering that calls step.random must set `random = True`")
        return torch.from_numpy(np.stack([stream.random(shape) for stream in self.streams()])).to(self.answer.device)

    @staticmethod
    def holds(items: Tensor, row_items: Tensor, valid: Tensor) -> Tensor:
        """Whether each of [B, M, K] items is among the valid ones of its own row's [B, n]."""
        import torch

        held = torch.nn.functional.pad(row_items.masked_fill(~valid, -1), (1, 0), value=-1).sort().values
        flat = items.flatten(1).contiguous()
        return (held.gather(1, torch.searchsorted(held, flat, right=True) - 1) == flat).view(items.shape)


class Steering:
    """Leaves decoding as it is. A channel's own subclass overrides the hooks that it needs.

    Each step calls `bias`, `draw`, `favour`, `rewrite` and `commit`, in that order. One object serves many samples,
    so whatever it must remember goes in `step.state`, never on itself.
    """

    lookahead: int = 1
    """Above 1, that many of the best favoured candidates are tried, and the one that leaves most favoured wins."""
    reach: int = 0
    """How many positions past the block a hook reads predictions at."""
    random: bool = False
    """It draws private random numbers, so that its texts depend on the seed even under greedy decoding."""
    bias_orders: bool = True
    """If false, positions are chosen as they would be without `bias`, which then changes only their tokens."""

    def start(self, tokens: int, vocabulary: int, stream: np.random.Generator | None) -> dict[str, Any]:
        """One sample's first state: tensors, arrays or numbers. `stream` is the sample's own, if `random` is set."""
        return {}

    def bias(self, step: Step, log_probs: Tensor) -> Tensor | None:
        """[B, M, vocabulary] to add to the logits, for sampling and, with `bias_orders`, for ordering."""
        return None

    def draw(self, step: Step, tokens: Tensor, probs: Tensor) -> Tensor | None:
        """[B, M] indices along K: which of the [B, M, K] tokens is each position's candidate.

        `probs` are theirs after temperature and cuts, and may be 0. Greedy decoding draws nothing.
        """
        return None

    def favour(self, step: Step, candidates: Tensor, shortfall: Tensor) -> Tensor | None:
        """[B, M] tiers: a higher tier is committed first, whatever its reward.

        `shortfall` is how far each candidate's log-probability lies below that of the candidate
        which unsteered decoding would commit next.
        """
        return None

    def rewrite(self, step: Step, draws: Draws) -> tuple[Tensor, Tensor] | None:
        """[B, M] candidates and which of them are written, in place of `draws.candidates` and `draws.chosen`.

        Write as many masks as the sampler chose, since its schedule counts on that. Greedy decoding draws nothing.
        """
        return None

    def commit(self, step: Step, candidates: Tensor, chosen: Tensor) -> None:
        """Hears which of the [B, M] candidates are written. The place to bring `step.state` up to date."""

    def uses(self, hook: str) -> bool:
        """Whether the subclass overrides that hook."""
        return getattr(type(self), hook) is not getattr(Steering, hook)


def checked(steering: Steering, hook: str, found: Tensor | None, like: Tensor) -> Tensor | None:
    """Broadcasting would let a result of the wrong shape pass, and steer the wrong rows."""
    if found is not None and (shape := getattr(found, "shape", ())) != like.shape:
        name = f"{type(steering).__name__}.{hook}"
        raise TracemarkError(f"{name} must return a tensor of shape {list(like.shape)}, not {list(shape)}")
    return found


def checked_pair(steering: Steering, found: Any, like: Tensor) -> tuple[Tensor, Tensor] | None:
    """What `rewrite` returned."""
    if found is not None and (not isinstance(found, tuple) or len(found) != 2):
        raise TracemarkError(f"{type(steering).__name__}.rewrite must return (candidates, chosen)")
    for each in found or ():
        checked(steering, "rewrite", each, like)
    return found


def same_names(state: dict[str, Tensor], names: Iterable[str]) -> None:
    if strays := state.keys() ^ set(names):
        raise TracemarkError(f"step.state must keep the names that `start` gave, and '{strays.pop()}' differs")
