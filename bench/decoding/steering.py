"""The hooks through which a watermark steers the loop."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tracemark.bench.decoding.step_types import Step
from tracemark.bench.errors import TracemarkError

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.decoding.draws import Draws


class Steering:
    """Leaves decoding as it is. A channel's own subclass overrides the hooks that it needs.

    Each step calls `bias`, `draw`, `favour`, `rewrite`, `step_kl` and `commit`, in that order. One object serves many
    samples, so whatever it must remember goes in `step.state`, never on itself.

    Under DiffusionGemma's sampler, `draw` and `favour` choose only the noisy block that the next step reads, and
    `rewrite` is refused. `commit` hears each step's argmax, which is chosen at the step that ends its block.
    """

    lookahead: int = 1
    """Above 1, that many of the best favoured candidates are tried, and the one that leaves most favoured wins."""
    reach: int = 0
    """How many positions past the block a hook reads predictions at."""
    random: bool = False
    """It draws private random numbers, so that its texts depend on the seed even under greedy decoding."""
    bias_orders: bool = True
    """If false, positions are chosen as they would be without `bias`, which then changes only their tokens."""
    _only_redraws: bool = False
    """`rewrite` returns just what `draws.again` gives, whose wait for the device can then serve the sampler too.

    Its picks are distortion-free, so they add nothing to the KL divergence of a `bias`.
    """
    _cooling: float = 1.0
    """The temperature of the watermarked draws is divided by this. It goes with `bias` and `rewrite`."""

    def start(self, tokens: int, vocabulary: int, stream: np.random.Generator | None) -> dict[str, Any]:
        """One sample's first state: tensors, arrays or numbers. `stream` is the sample's own, if `random` is set."""
        return {}

    def bias(self, step: Step, log_probs: Tensor) -> Tensor | None:
        """[B, M, vocabulary] to add to the logits, for sampling and, with `bias_orders`, for ordering.

        DiffusionGemma's sampler calls it 16 times a step.
        """
        return None

    def draw(self, step: Step, tokens: Tensor, probs: Tensor) -> Tensor | None:
        """[B, M] indices along K: which of the [B, M, K] tokens is each position's candidate.

        `probs` are theirs after temperature and cuts, and may be 0. Greedy decoding draws nothing.
        """
        return None

    def favour(self, step: Step, candidates: Tensor, shortfall: Tensor) -> Tensor | None:
        """[B, M] tiers: a higher tier is unmasked first, whatever its reward.

        `shortfall` is how far each candidate's log-probability lies below that of the candidate which unsteered
        decoding would unmask next. Under lookahead, it is also called on each branch, with a copy of the state.
        """
        return None

    def rewrite(self, step: Step, draws: Draws) -> tuple[Tensor, Tensor] | None:
        """[B, M] candidates and which of them are unmasked, in place of `draws.candidates` and `draws.chosen`.

        Unmask as many as the sampler chose, since its schedule counts on that. Greedy decoding draws nothing. It cannot
        be joined with `favour`.
        """
        return None

    def step_kl(self, step: Step, tokens: Tensor, probs: Tensor) -> Tensor | None:
        """[B, M] in nats: the KL divergence of the watermark's draw from `probs`, at each position that is unmasked.

        Here `step.positions` are those positions, and others that only fill up a row. The unwatermarked sampler
        draws the [B, M, K] `tokens` with these `probs`. The loop works out the divergence of a `bias` alone. Any
        other watermark's is null without this hook, as it is if this returns None. Greedy decoding draws nothing.
        """
        return None

    def commit(self, step: Step, candidates: Tensor, chosen: Tensor) -> None:
        """Hears which of the [B, M] candidates are unmasked. The place to bring `step.state` up to date."""

    def _state_bytes(self, tokens: int) -> int:
        """The memory that a sample's state needs, where it grows with the answer and not with the vocabulary."""
        return 0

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
    if differing := state.keys() ^ set(names):
        raise TracemarkError(f"step.state must keep the names that `start` gave, and '{differing.pop()}' differs")
