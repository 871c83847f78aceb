"""A sampler owns the schedule, the candidates and their rewards, and which positions are unmasked.

Building one loads no torch, so that settings which cannot work are refused at once.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

from tracemark.bench.decoding.settings import Decoding, Length, ScheduledStep
from tracemark.bench.decoding.step_types import Block, Distributions, Proposal, Step, StepPlan, Writes
from tracemark.bench.decoding.token_choice import DrawHook, columns, pieces, pools, position_reward, sample
from tracemark.bench.errors import TracemarkError

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.decoding.canvas import Canvas

SETTLE_EVERY = 16  # steps of a block between looks for settled answers
SETTLE_LAG = 2  # steps that a look is given to reach the host


class Sampler:
    """LLaDA's: each step unmasks its quota of the best-rewarded candidates."""

    top_p_first = False
    """Whether top-p cuts the whole distribution, and not what top-k has left."""

    def __init__(self, length: Length, decoding: Decoding) -> None:
        self.length, self.decoding = length, decoding.effective()

    def cooled(self, factor: float) -> Sampler:
        """The same sampler, with its temperature divided by `factor`."""
        if factor == 1:
            return self
        cooled = copy(self)
        cooled.decoding = self.decoding.model_copy(update={"temperature": self.decoding.temperature / factor})
        return cooled

    @cached_property
    def blocks(self) -> list[Block]:
        by_block = groupby(self.length.schedule(), key=lambda step: (step.start, step.stop))
        return [Block(start, stop, self.schedule(start, stop, list(steps))) for (start, stop), steps in by_block]

    def schedule(self, start: int, stop: int, even: list[ScheduledStep]) -> list[ScheduledStep]:
        """A block's steps, given its share of `length.steps` with even quotas."""
        return even

    @property
    def has_order(self) -> bool:
        """False if every block is filled in one step."""
        return any(step.commits not in (0, step.stop - step.start) for block in self.blocks for step in block.steps)

    def check(self, lookahead: int = 1, record: bool = False) -> None:
        """Refuse what this way of decoding cannot supply."""
        if record and self.decoding.mode != "exact":
            raise TracemarkError(
                "a trajectory needs every position's confidence at every step, which decoding with "
                f"{self.decoding.mode} does not compute. Use uncached decoding, mode=exact"
            )
        if lookahead > 1 and any(step.commits not in (0, 1) for block in self.blocks for step in block.steps):
            raise TracemarkError(
                "watermark.lookahead needs one token per step. Set length.steps to length.tokens, "
                "and use neither a threshold nor Dream's sampler"
            )

    def step_plans(self, block: Block, canvas: Canvas) -> Iterator[StepPlan]:
        """The steps that may unmask tokens. Each is carried out before the next is asked for."""
        uniforms, left, samples = canvas.uniforms(block), block.stop - block.start, canvas.active
        looks = range(SETTLE_EVERY, len(block.steps), SETTLE_EVERY) if canvas.stops else range(0)
        for number, step in enumerate(block.steps):
            if number + SETTLE_LAG in looks:
                settled = canvas.send_settled()
            if number in looks:
                samples = samples[~settled.collect()[samples]]
                if not len(samples):
                    return
            if step.commits != 0 and left:
                plan = canvas.plan_step(block, number, samples, left, uniforms)
                yield plan
                left = left - step.commits if step.commits else int(canvas.outcome(plan).left.max())
            canvas.tick(samples)

    def propose(self, canvas: Canvas, plan: StepPlan, step: Step, adjusted: Tensor, hook: DrawHook) -> Proposal:
        """A rated candidate for each position, from [B, M, V] `adjusted` log-probabilities, in which it bars tokens."""
        candidates, distributions = self.draw(canvas, plan, adjusted, hook)
        return self.rate(canvas, plan, step, distributions, columns(candidates), candidates)

    def rate(
        self, canvas: Canvas, plan: StepPlan, step: Step, distributions: Distributions, slots: Tensor, tokens: Tensor
    ) -> Proposal:
        """How each of [B, N] tokens would stand as the candidate of its slot."""
        pairs = canvas.rows[: len(slots), None], slots, tokens
        reward = distributions.scored[pairs] if distributions.reward is None else distributions.reward.gather(1, slots)
        if temperature := self.decoding.order_temperature:  # Gumbel noise: the best k are k draws from a softmax
            score = reward.exp() if self.decoding.order == "confidence" else reward
            reward = score / temperature - (-plan.for_order.log()).log().gather(1, slots)
        waiting = ~step.decoded.gather(1, plan.positions)
        priority = (waiting if plan.real is None else waiting & plan.real).long().gather(1, slots)
        if self.ends_last:
            priority = priority * (2 - canvas.is_end(tokens).long())
        return Proposal(tokens, distributions.log_probs[pairs], priority, reward, slots, distributions)

    def draw(self, canvas: Canvas, plan: StepPlan, log_probs: Tensor, hook: DrawHook) -> tuple[Tensor, Distributions]:
        """[B, M] candidates. LLaDA's rewards read the distribution as it is."""
        scored = self._scored(canvas, log_probs)
        reward = position_reward(self.decoding.order, scored, plan)
        canvas.bar(log_probs)
        if not self.decoding.temperature:
            return log_probs.argmax(-1), Distributions(None, log_probs, scored, reward)
        candidates, drawable = plan.positions.clone(), None
        for rows, tokens, weights in pools(log_probs, self.decoding, bool(hook)):
            candidates[rows] = sample(tokens, weights, plan.for_token[rows], hook)
            drawable = (tokens, weights) if hook else None
        return candidates, Distributions(drawable, log_probs, scored, reward)

    def select(self, plan: StepPlan, step: Step, proposal: Proposal, order: Tensor) -> Writes:
        """`order` lists each row's M slots, best first."""
        in_quota, top = order.argsort(1) < self.quota(plan, proposal), proposal.priority.gather(1, order[:, :1])
        return Writes(plan.rows, plan.positions, proposal.candidates, self.written(plan, step, proposal, in_quota, top))

    def written(self, plan: StepPlan, step: Step, proposal: Proposal, in_quota: Tensor, top: Tensor) -> Tensor:
        """Every sampler's rule. A candidate feels the others only through `in_quota` and the `top` priority."""
        sure = self.sure(proposal) & (proposal.priority == top)
        return ((in_quota | sure) & (proposal.priority > 0)) | self.edited(plan, step, proposal)

    def quota(self, plan: StepPlan, proposal: Proposal) -> Tensor:
        """[B, 1] how many of the best candidates are unmasked. It must not depend on their tokens."""
        if plan.quotas is not None:
            return plan.quotas
        return proposal.priority.new_full((len(plan.rows), 1), plan.scheduled.commits or 0)

    def sure(self, proposal: Proposal) -> Tensor | bool:
        """The candidates that are unmasked beyond the quota, unless one of a higher priority waits."""
        return False

    def edited(self, plan: StepPlan, step: Step, proposal: Proposal) -> Tensor | bool:
        """The candidates that replace a decoded token."""
        return False

    def fixed_writes(self, plan: StepPlan) -> int | None:
        """The most that a row can unmask at this step, if the schedule alone says."""
        decoding = self.decoding
        return plan.scheduled.commits if decoding.threshold is None and decoding.edit_threshold is None else None

    @property
    def ranks_by_probability(self) -> bool:
        """Whether a candidate that passes a threshold always ranks above those that do not."""
        return self.decoding.order == "confidence" and not self.decoding.order_temperature and not self.ends_last

    @property
    def places_blindly(self) -> bool:
        """Whether the positions that it unmasks depend on no prediction and no candidate."""
        decoding = self.decoding
        by_schedule = decoding.threshold is None and not decoding.blockwise
        return by_schedule and decoding.order in ("random", "left_to_right") and not self.ends_last

    @property
    def ends_last(self) -> bool:
        return self.decoding.eos in ("last", "last_renormalised")

    def _draw_from_cut(
        self, canvas: Canvas, plan: StepPlan, log_probs: Tensor, hook: DrawHook
    ) -> tuple[Tensor, Distributions]:
        """As `draw`, with probabilities and rewards from the distribution once it is tempered and cut."""
        decoding, drawable = self.decoding, None
        canvas.bar(log_probs)
        candidates = log_probs.argmax(-1)
        if decoding.temperature or decoding.top_k or decoding.top_p:
            cut = log_probs.new_full(log_probs.shape, -math.inf)
            for rows, tokens, weights in pools(log_probs, decoding, bool(hook), self.top_p_first):
                if decoding.temperature:
                    candidates[rows] = sample(tokens, weights, plan.for_token[rows], hook)
                    drawable = (tokens, weights) if hook else None
                cut[rows].scatter_(-1, tokens, (weights / weights.sum(-1, keepdim=True)).float().log_())
            log_probs = cut
        scored = self._scored(canvas, log_probs)
        return candidates, Distributions(drawable, log_probs, scored, position_reward(decoding.order, scored, plan))

    def adjusted(self, canvas: Canvas, step: Step, log_probs: Tensor, bias: Tensor | None) -> Tensor:
        """The distribution that candidates and rewards come from."""
        decoding = self.decoding
        banned = {"ban": canvas.end_ids, "ban_eos": canvas.end_ids[:1]}.get(decoding.eos)
        if bias is None and banned is None and not decoding.eos_penalty and not decoding.repeat_penalty:
            return log_probs
        penalties = log_probs.new_zeros(log_probs[:, 0].shape)  # [B, V]
        penalties.scatter_add_(1, step.answer, step.decoded * decoding.repeat_penalty)
        penalties.index_fill_(1, canvas.end_ids, decoding.eos_penalty)
        if banned is not None:
            penalties.index_fill_(1, banned, math.inf)
        adjusted = log_probs - penalties[:, None]
        if decoding.repeat_penalty and decoding.edit_threshold is not None:  # a token is no repeat of itself
            held = step.answer.gather(1, step.positions)
            own = step.decoded.gather(1, step.positions) & ~canvas.is_end(held)
            adjusted.scatter_add_(2, held[..., None], own[..., None] * decoding.repeat_penalty)
        if bias is not None:
            adjusted[..., : bias.shape[-1]] += bias
        for rows in pieces(adjusted):
            adjusted[rows] = adjusted[rows].log_softmax(-1)
        return adjusted

    def _scored(self, canvas: Canvas, log_probs: Tensor) -> Tensor:
        """The distribution as rewards read it."""
        if self.decoding.eos != "last_renormalised":
            return log_probs
        rest = log_probs.index_fill(-1, canvas.end_ids, -math.inf).log_softmax(-1)
        return rest.masked_fill_(rest.isnan(), -math.inf)  # a cut may have left end tokens alone
