"""A sampler owns the schedule, the candidates and their rewards, and which positions are written.

Building one loads no torch, so that settings which cannot work are refused at once.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

from tracemark.bench.decoding.drawing import DrawHook, columns, pieces, pools, position_reward, sample
from tracemark.bench.decoding.settings import EDIT_STEPS, Decoding, Length, ScheduledStep
from tracemark.bench.decoding.steering import Step
from tracemark.bench.decoding.step_types import Block, Field, Proposal, Turn, Writes
from tracemark.bench.errors import TracemarkError

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.decoding.canvas import Canvas
    from tracemark.bench.decoding.steerer import Steerer

DREAM_LAST_TIME = 0.001
SETTLE_EVERY = 16  # steps of a block between looks for settled answers, each of which waits for the device


class Sampler:
    """LLaDA's: each step writes its quota of the best-rewarded candidates."""

    def __init__(self, length: Length, decoding: Decoding) -> None:
        self.length, self.decoding = length, decoding.effective()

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
                f"{self.decoding.mode} does not compute. Use mode=exact"
            )
        if lookahead > 1 and any(step.commits not in (0, 1) for block in self.blocks for step in block.steps):
            raise TracemarkError(
                "watermark.lookahead needs one token per step. Set length.steps to length.tokens, "
                "and use neither a threshold nor Dream's sampler"
            )

    def turns(self, block: Block, canvas: Canvas) -> Iterator[Turn]:
        """The steps that may write. Each is written before the next is asked for."""
        uniforms, left, rows = canvas.uniforms(block), block.stop - block.start, canvas.active
        for number, step in enumerate(block.steps):
            if number and number % SETTLE_EVERY == 0 and not len(rows := canvas.unsettled(rows)):
                return
            if step.commits != 0 and left:
                yield canvas.turn(block, number, rows, left, uniforms)
                left = left - step.commits if step.commits else int(canvas.left(block, rows).max())
            canvas.tick(rows)

    def propose(self, canvas: Canvas, turn: Turn, step: Step, log_probs: Tensor, steerer: Steerer) -> Proposal:
        """From the model's own [B, M, V] log-probabilities, in which it may bar tokens."""
        bias, hook = steerer.bias(step, log_probs), steerer.draw_hook(step)
        biased, orders = self._adjusted(canvas, step, log_probs, bias), bias is None or steerer.steering.bias_orders
        del bias
        if orders:
            proposal = self._proposal(canvas, turn, step, biased, hook)
            return proposal if steerer.steering.uses("rewrite") else proposal._replace(field=None)
        candidates = self.draw(canvas, turn, biased, hook)[0]
        del biased
        unbiased = self._proposal(canvas, turn, step, self._adjusted(canvas, step, log_probs, None), None)
        return unbiased._replace(candidates=candidates, field=None)

    def _proposal(self, canvas: Canvas, turn: Turn, step: Step, adjusted: Tensor, hook: DrawHook) -> Proposal:
        candidates, field = self.draw(canvas, turn, adjusted, hook)
        return self.rate(canvas, turn, step, field, columns(candidates), candidates)

    def rate(self, canvas: Canvas, turn: Turn, step: Step, field: Field, slots: Tensor, tokens: Tensor) -> Proposal:
        """How each of [B, N] tokens would stand as the candidate of its slot."""
        pairs = canvas.rows[: len(slots), None], slots, tokens
        reward = field.scored[pairs] if field.reward is None else field.reward.gather(1, slots)
        if temperature := self.decoding.order_temperature:  # Gumbel noise: the best k are k draws from a softmax
            score = reward.exp() if self.decoding.order == "confidence" else reward
            reward = score / temperature - (-turn.for_order.log()).log().gather(1, slots)
        waiting = ~step.decoded.gather(1, turn.positions)
        priority = (waiting if turn.real is None else waiting & turn.real).long().gather(1, slots)
        if self.ends_last:
            priority = priority * (2 - canvas.is_end(tokens).long())
        return Proposal(tokens, field.log_probs[pairs], priority, reward, slots, field)

    def draw(self, canvas: Canvas, turn: Turn, log_probs: Tensor, hook: DrawHook) -> tuple[Tensor, Field]:
        """[B, M] candidates. LLaDA's rewards read the distribution as it is."""
        scored = self._scored(canvas, log_probs)
        reward = position_reward(self.decoding.order, scored, turn)
        canvas.bar(log_probs)
        candidates, drawable = turn.positions.clone() if self.decoding.temperature else log_probs.argmax(-1), None
        for rows, tokens, weights in pools(log_probs, self.decoding, bool(hook)) if self.decoding.temperature else ():
            candidates[rows], drawable = sample(tokens, weights, turn.for_token[rows], hook), hook and (tokens, weights)
        return candidates, Field(drawable, log_probs, scored, reward)

    def select(self, turn: Turn, step: Step, proposal: Proposal, order: Tensor) -> Writes:
        """`order` lists each row's M slots, best first."""
        in_quota, top = order.argsort(1) < self.quota(turn, proposal), proposal.priority.gather(1, order[:, :1])
        return Writes(turn.rows, turn.positions, proposal.candidates, self.written(turn, step, proposal, in_quota, top))

    def written(self, turn: Turn, step: Step, proposal: Proposal, in_quota: Tensor, top: Tensor) -> Tensor:
        """Every sampler's rule. A candidate feels the others only through `in_quota` and the `top` priority."""
        sure = self.sure(proposal) & (proposal.priority == top)
        return ((in_quota | sure) & (proposal.priority > 0)) | self.edited(turn, step, proposal)

    def quota(self, turn: Turn, proposal: Proposal) -> Tensor:
        """[B, 1] how many of the best candidates are written. It must not depend on their tokens."""
        return proposal.priority.new_full((len(turn.rows), 1), turn.scheduled.commits or 0)

    def sure(self, proposal: Proposal) -> Tensor | bool:
        """The candidates that are written beyond the quota, unless one of a higher priority waits."""
        return False

    def edited(self, turn: Turn, step: Step, proposal: Proposal) -> Tensor | bool:
        """The candidates that replace a decoded token."""
        return False

    def fixed_writes(self, turn: Turn) -> int | None:
        """The most that a row can write at this step, if the schedule alone says."""
        decoding = self.decoding
        return turn.scheduled.commits if decoding.threshold is None and decoding.edit_threshold is None else None

    @property
    def ends_last(self) -> bool:
        return self.decoding.eos in ("last", "last_renormalised")

    def _draw_from_cut(
        self, canvas: Canvas, turn: Turn, log_probs: Tensor, hook: DrawHook, top_p_first: bool = False
    ) -> tuple[Tensor, Field]:
        """As `draw`, with probabilities and rewards from the distribution once it is tempered and cut."""
        decoding, drawable = self.decoding, None
        canvas.bar(log_probs)
        candidates = log_probs.argmax(-1)
        if decoding.temperature or decoding.top_k or decoding.top_p:
            cut = log_probs.new_full(log_probs.shape, -math.inf)
            for rows, tokens, weights in pools(log_probs, decoding, bool(hook), top_p_first):
                if decoding.temperature:
                    candidates[rows] = sample(tokens, weights, turn.for_token[rows], hook)
                    drawable = hook and (tokens, weights)
                cut[rows].scatter_(-1, tokens, (weights / weights.sum(-1, keepdim=True)).float().log_())
            log_probs = cut
        scored = self._scored(canvas, log_probs)
        return candidates, Field(drawable, log_probs, scored, position_reward(decoding.order, scored, turn))

    def _adjusted(self, canvas: Canvas, step: Step, log_probs: Tensor, bias: Tensor | None) -> Tensor:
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


class ThresholdSampler(Sampler):
    """Fast-dLLM's: every candidate that reaches the threshold, and always the best. A full row leaves its block."""

    def schedule(self, start: int, stop: int, even: list[ScheduledStep]) -> list[ScheduledStep]:
        return [ScheduledStep(start, stop, None)] * (stop - start)

    def turns(self, block: Block, canvas: Canvas) -> Iterator[Turn]:
        uniforms, rows = canvas.uniforms(block), canvas.active
        for number in range(len(block.steps)):
            left = canvas.left(block, rows)
            if not len(rows := canvas.unsettled(rows[left > 0])):
                return
            yield canvas.turn(block, number, rows, int(left.max()), uniforms)
            canvas.tick(rows)

    def quota(self, turn: Turn, proposal: Proposal) -> Tensor:
        return proposal.priority.new_ones(len(turn.rows), 1)

    def sure(self, proposal: Proposal) -> Tensor:
        assert self.decoding.threshold is not None
        return proposal.log_prob.exp() >= self.decoding.threshold


class DreamSampler(Sampler):
    """A step from time t to s fills 1 − s/t of what is left, rounded down; the last fills the rest."""

    def schedule(self, start: int, stop: int, even: list[ScheduledStep]) -> list[ScheduledStep]:
        steps, left = [], stop - start
        for share in _dream_shares(len(even)):
            steps.append(ScheduledStep(start, stop, int(left * share)))
            left -= int(left * share)
        return steps

    def draw(self, canvas: Canvas, turn: Turn, log_probs: Tensor, hook: DrawHook) -> tuple[Tensor, Field]:
        """Dream's rewards read the distribution tempered and cut, and its top-p comes before top-k."""
        candidates, field = self._draw_from_cut(canvas, turn, log_probs, hook, top_p_first=True)
        return candidates, field._replace(log_probs=log_probs)


class DreamOriginSampler(DreamSampler):
    """Each masked position is filled by chance. A watermark then chooses which are, but not how many."""

    def schedule(self, start: int, stop: int, even: list[ScheduledStep]) -> list[ScheduledStep]:
        return [ScheduledStep(start, stop, None, share) for share in _dream_shares(len(even))]

    def quota(self, turn: Turn, proposal: Proposal) -> Tensor:
        lucky = (turn.for_order >= 1 - turn.scheduled.chance) & (proposal.priority > 0)
        return lucky.sum(1, keepdim=True)


def _dream_shares(steps: int) -> list[float]:
    times = [1 - (1 - DREAM_LAST_TIME) * step / steps for step in range(steps)]
    return [1 - then / now for now, then in pairwise([*times, 0.0])]


def check_model(decoding: Decoding, name: str, block_causal: bool) -> None:
    if block_causal != decoding.blockwise:
        kind, choices = ("", "sdar, llada2 or llada21") if block_causal else ("not ", "llada or dream")
        fix = f"Choose a model= of its kind, or the sampler {choices}"
        raise TracemarkError(
            f"{name} is {kind}block-causal, so decoding.sampler={decoding.sampler} cannot decode it. {fix}"
        )


def sampler_for(length: Length, decoding: Decoding) -> Sampler:
    """The sampler that the settings name."""
    from tracemark.bench.decoding.blockwise.samplers import SAMPLERS

    if decoding.edit_threshold is None and decoding.edit_steps != EDIT_STEPS:
        raise TracemarkError("decoding.edit_steps needs a decoding.edit_threshold")
    if decoding.blockwise:
        return SAMPLERS[decoding.sampler](length, decoding)
    if decoding.edit_threshold is not None:
        raise TracemarkError("decoding.edit_threshold is for block-causal models, such as model=llada21")
    dream = decoding.sampler == "dream"
    if decoding.threshold is not None:
        if dream or length.effective()["steps"] != length.tokens:
            raise TracemarkError("decoding.threshold sets its own steps. Unset length.steps, and use LLaDA's sampler")
        return ThresholdSampler(length, decoding)
    if dream:
        return (DreamOriginSampler if decoding.order == "random" else DreamSampler)(length, decoding)
    return Sampler(length, decoding)
