"""What a watermark's `rewrite` hook sees: a step as the sampler drew it, and the chances of its other outcomes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from tracemark.bench.decoding.token_choice import columns, rank
from tracemark.bench.decoding.transfers import to_host

if TYPE_CHECKING:
    from tracemark.bench.decoding.base_sampler import Sampler
    from tracemark.bench.decoding.canvas import Canvas
    from tracemark.bench.decoding.step_types import Proposal, Step, StepPlan

HEAD = 1024  # tokens of each position that are sorted
Pick = Callable[[Tensor, Tensor, Tensor], Tensor]
Label = Callable[[Tensor, Tensor], Tensor]


class Draws:
    """A step as the sampler drew it, and the means to draw it again."""

    def __init__(
        self,
        sampler: Sampler,
        canvas: Canvas,
        plan: StepPlan,
        step: Step,
        proposal: Proposal,
        chosen: Tensor,
        final: bool = False,
    ) -> None:
        """`final` says that what `again` gives will be unmasked as it is."""
        assert proposal.distributions and proposal.distributions.pool
        self.candidates = proposal.candidates
        """[B, M] as the sampler drew them."""
        self.chosen = chosen
        """[B, M] those that it would unmask."""
        self._sampler, self._canvas, self._plan, self._step, self._proposal = sampler, canvas, plan, step, proposal
        self._tokens, self._weights = proposal.distributions.pool
        self._rate = partial(sampler.rate, canvas, plan, step, proposal.distributions)
        self._quota = sampler.quota(plan, proposal).minimum((proposal.priority > 0).sum(1, keepdim=True))
        self._fixed = sampler.fixed_writes(plan)
        self._tokens_rank = proposal.distributions.reward is None or sampler.ends_last
        self._last_token = step.vocabulary - 1  # ids past the tokenizer have weight 0
        self._keeps_counts = final and (not self._tokens_rank or sampler.ranks_by_probability)
        """Whether each row is sure to unmask as many tokens as the sampler chose."""
        self._part_of: tuple[Draws, slice] | None = None

    def of_rows(self, rows: slice, step: Step) -> Draws:
        """For a `step` that holds only those rows."""
        plan, proposal = _sliced(self._plan, rows), _sliced(self._proposal, rows)
        part = Draws(self._sampler, self._canvas, plan, step, proposal, self.chosen[rows])
        part._part_of = self, rows
        return part

    def again(self, pick: Pick, label: Label = lambda slots, tokens: tokens) -> tuple[Tensor, Tensor]:
        """New `candidates` and `chosen`, in which `pick` has drawn the tokens to unmask, one after another.

        `pick(tokens, chances, running)` returns [B, 1] indices into the [B, N] tokens, which may repeat. Only the
        [B, 1] `running` rows count. If it draws by the chances, the step is distortion-free.

        With `label`, `pick` gets `label(slots, tokens)` in place of the tokens. The [B, N] slots index
        `step.positions`, and say where each token would be unmasked.
        """
        proposal = self._proposal
        forced = self._forced(proposal)
        most_in_place, most_by_rank = self._most()
        if not self._tokens_rank:
            free = (rank(proposal.priority, proposal.reward).argsort(1) < self._quota) & (proposal.priority > 0)
            return self._in_place(pick, label, self.chosen, free, most_in_place), self.chosen
        candidates = self.candidates
        if self._fixed is None:
            candidates = self._in_place(pick, label, forced, torch.zeros_like(forced), most_in_place)
        return self._by_rank(pick, label, candidates, forced, most_by_rank)

    def _forced(self, rated: Proposal) -> Tensor:
        """The candidates that a threshold unmasks or an edit replaces, whatever the quota."""
        sure = self._sampler.sure(rated) & (rated.priority > 0)
        return sure | self._sampler.edited(self._plan, self._step, rated)

    def _in_place(self, pick: Pick, label: Label, slots: Tensor, free: Tensor, count: int) -> Tensor:
        """Draw the [B, M] `slots` again: the `free` ones among all tokens, the others among the forced ones."""
        candidates = self.candidates
        rows = torch.arange(len(slots), device=slots.device)
        for slot in (~slots).byte().argsort(dim=1, stable=True)[:, :count].split(1, 1) if count else ():
            tokens, running = self._tokens[rows, slot[:, 0]], slots.gather(1, slot)
            allowed = free.gather(1, slot) | self._forced(self._rate(slot.expand_as(tokens), tokens))
            weights = self._weights[rows, slot[:, 0]] * (allowed | ~running)
            tokens = tokens.clamp(max=self._last_token)
            labels = label(slot.expand_as(tokens), tokens)
            won = tokens.gather(1, pick(labels, weights / weights.sum(1, keepdim=True), running))
            candidates = candidates.scatter(1, slot, won.where(running, candidates.gather(1, slot)))
        return candidates

    def _by_rank(
        self, pick: Pick, label: Label, candidates: Tensor, forced: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        """Draw the best candidate of all positions, then the next best given that, and so on up to the quota."""
        tokens, priority, hazard, order = self._pairs(candidates, forced)
        slots = columns(tokens) // (tokens.shape[1] // candidates.shape[1])
        labels = label(slots, tokens)
        slots, tokens, priority, hazard = (each.gather(1, order) for each in (slots, tokens, priority, hazard))
        in_quota = torch.zeros_like(forced)
        top = self._rate(columns(candidates), candidates).priority.amax(1, keepdim=True)
        places = order.argsort(1)
        for number in range(count):
            running = self._quota > number
            chances = hazard * pad((1 - hazard).cumprod(1), (1, -1), value=1)
            won = places.gather(1, pick(labels, chances.gather(1, places), running))
            slot = slots.gather(1, won)
            candidates = candidates.where((columns(candidates) != slot) | ~running, tokens.gather(1, won))
            in_quota = in_quota | ((columns(candidates) == slot) & running)
            if number == 0:
                top = priority.gather(1, won).where(running, top)
            hazard = hazard * ((columns(hazard) > won) & (slots != slot))
        rated = self._rate(columns(candidates), candidates)
        return candidates, self._sampler.written(self._plan, self._step, rated, in_quota, top)

    def _pairs(self, candidates: Tensor, forced: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """[B, M × K] for pairs of position and token: the token, its priority, its hazard; and their order, best first.

        A hazard is the chance that a pair is its position's draw, given that no better one is. A position whose draw
        was forced, or fell outside its likeliest tokens, keeps it; the others are drawn among tokens that are neither.
        That conditions on where each draw fell, so it distorts nothing, and spares a sort of whole vocabularies.
        """
        tokens, weights, drawn = self._tokens, self._weights, candidates[..., None]
        if tokens.shape[2] > HEAD:
            weights, places = weights.topk(HEAD)
            tokens = tokens.gather(2, places)
        stands = forced[..., None] | ~(tokens == drawn).any(2, keepdim=True)
        tokens, shape = tokens.where(~stands, drawn), tokens.shape
        rated = self._rate(columns(candidates)[..., None].expand(shape).flatten(1), tokens.flatten(1))
        weights = (weights * ~self._forced(rated).view(shape)).where(~stands, 1)
        within = rank(*(each.view(-1, shape[2]) for each in (rated.priority, rated.reward))).view(shape)
        tokens, weights, priority, reward = (
            each.view(shape).gather(2, within) for each in (tokens, weights, rated.priority, rated.reward)
        )
        hazard = (weights / weights.flip(2).cumsum(2).flip(2)).where(weights > 0, 0).flatten(1)
        order = rank(priority.flatten(1), reward.flatten(1))
        return tokens.clamp(max=self._last_token).flatten(1), priority.flatten(1), hazard, order

    def _most(self) -> tuple[int, int]:
        """The most tokens that any row draws in place, and by rank."""
        if self._fixed is None:
            in_place, by_rank = self._counts
            return int(in_place.max()), int(by_rank.max())
        most = min(self._fixed, self.chosen.shape[1])
        return most, most

    @cached_property
    def _counts(self) -> list[np.ndarray]:
        """Each row's, read in one wait for the whole batch. If it can, that wait reads the step's outcome too."""
        if self._part_of:
            whole, rows = self._part_of
            return [each[rows] for each in whole._counts]
        in_place = self._forced(self._proposal) if self._tokens_rank else self.chosen
        counts = in_place.sum(1), self._quota[:, 0]
        return self._canvas.foresee(self._plan, self.chosen, *counts) if self._keeps_counts else to_host(*counts)


def _sliced(value: Any, rows: slice) -> Any:
    """Every tensor in it, however deep."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_sliced(each, rows) for each in value)
    return value[rows] if isinstance(value, Tensor | np.ndarray) else value
