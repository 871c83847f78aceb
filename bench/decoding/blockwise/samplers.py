"""Decoding block by block under block-causal attention, with or without a threshold and edits."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tracemark.bench.decoding.base_sampler import Sampler
from tracemark.bench.decoding.dllm import dllm_steps
from tracemark.bench.decoding.settings import AlignedLength, Decoding, Length, ScheduledStep, even_quotas
from tracemark.bench.decoding.step_types import Block, Distributions, Proposal, Step, StepPlan
from tracemark.bench.decoding.token_choice import DrawHook
from tracemark.bench.errors import TracemarkError

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.decoding.blockwise.canvas import AlignedCanvas
    from tracemark.bench.decoding.canvas import Canvas


class BlockSampler(Sampler):
    """SDAR's. A step unmasks its quota of the best candidates, and every one above the threshold.

    Blocks count here from the start of the one that holds the prompt's tail.
    """

    from_answer = False
    """Whether the first block starts with the answer, and the last stops with it."""

    def __init__(self, length: Length, decoding: Decoding) -> None:
        super().__init__(AlignedLength.of(length), decoding)
        self.tokens, self.size, self.steps, *_ = self.length.effective().values()
        self.edits = self.decoding.edit_threshold is not None
        self.edit_steps = self.decoding.edit_steps if self.edits else 0

    def steps_per_block(self) -> int:
        return min(max(round(self.steps * self.size / self.tokens), 1), self.size)

    def quotas(self) -> list[int]:
        if self.length.commits:
            return self._each(self.length.commits)
        return even_quotas(self.size, self.steps_per_block())

    def _each(self, quota: int) -> list[int]:
        return [quota] * len(range(0, self.size, quota))

    @property
    def has_order(self) -> bool:
        all_sure = self.decoding.top_k == 1 and (self.decoding.threshold or 1) < 1
        return len(self.quotas()) > 1 and not all_sure

    @cached_property
    def blocks(self) -> list[Block]:
        """Enough for the longest tail. Those passes that can only edit have no quota."""
        quotas = [*self.quotas(), *[0] * self.edit_steps]
        spans = ((start, start + self.size) for start in range(0, self.tokens + self.size - 1, self.size))
        return [Block(*span, [ScheduledStep(*span, quota) for quota in quotas]) for span in spans]

    @property
    def most_steps(self) -> int:
        """That any sample can take."""
        filling = min(len(self.blocks) * len(self.quotas()), self.tokens + self.size - 1)
        return filling + len(self.blocks) * self.edit_steps

    def check(self, lookahead: int = 1, record: bool = False) -> None:
        if self.decoding.cache != "none":
            raise TracemarkError(
                "a block-causal model always caches its finished blocks, which changes no token, and has no other "
                "cache. Use mode=exact"
            )
        if self.decoding.guidance:
            raise TracemarkError("the block-causal samplers have no guidance. Set decoding.guidance=0")

    def step_plans(self, block: Block, canvas: AlignedCanvas) -> Iterator[StepPlan]:  # type: ignore[override]
        """A row stays until its block is full; with edits, until a later pass changes nothing, or they run out."""
        samples = canvas.unfinished(block)
        if not len(samples):
            return
        uniforms, room = canvas.uniforms(block), canvas.room(block)
        left, spare = room.copy(), np.full(len(room), self.edit_steps)
        for number in range(len(block.steps)):
            listed = room if self.edits else left
            plan = canvas.plan_step(block, number, samples, int(listed[samples].max()), uniforms)
            before = canvas.answer[plan.rows] if self.edits else None
            yield plan
            canvas.tick(samples)
            spare[samples] -= left[samples] == 0
            if (quota := self.fixed_writes(plan)) is None:
                left[samples], changed, _ = canvas.outcome(plan, before)
                editing = changed & (spare[samples] > 0)
                samples = samples[(left[samples] > 0) | editing]
            else:
                left[samples] -= quota
                samples = samples[left[samples] > 0]
            if not len(samples):
                return

    def fixed_writes(self, plan: StepPlan) -> int | None:
        """No candidate is strictly above a threshold of 1."""
        return plan.scheduled.commits if self.decoding.threshold in (None, 1) and not self.edits else None

    def draw(self, canvas: Canvas, plan: StepPlan, log_probs: Tensor, hook: DrawHook) -> tuple[Tensor, Distributions]:
        return self._draw_from_cut(canvas, plan, log_probs, hook)

    def sure(self, proposal: Proposal) -> Tensor:
        return proposal.log_prob.exp() > (self.decoding.threshold or 1)

    def edited(self, plan: StepPlan, step: Step, proposal: Proposal) -> Tensor | bool:
        if (threshold := self.decoding.edit_threshold) is None:
            return False
        differs = proposal.candidates != step.answer.gather(1, plan.positions.gather(1, proposal.slots))
        decoded = step.decoded.gather(1, plan.positions)
        if plan.real is not None:
            decoded &= plan.real
        return decoded.gather(1, proposal.slots) & differs & (proposal.log_prob.exp() > threshold)


class LLaDA2Sampler(BlockSampler):
    """A block takes no more steps than the answer has tokens."""

    def steps_per_block(self) -> int:
        return min(super().steps_per_block(), self.tokens)


class LLaDA21Sampler(BlockSampler):
    """Every step has the same quota."""

    def quotas(self) -> list[int]:
        return self._each(self.length.commits or max(round(self.tokens / self.steps), 1))


class BD3LMSampler(BlockSampler):
    """dllm's. Its confidence is read before temperature, as LLaDA's is."""

    from_answer = True
    draw = Sampler.draw

    @cached_property
    def blocks(self) -> list[Block]:
        blocks = []
        for start in range(0, self.tokens, self.size):
            stop = start + self.size
            quotas = [step.commits for step in dllm_steps(self.length, start, min(stop, self.tokens))]
            blocks.append(Block(start, stop, [ScheduledStep(start, stop, n) for n in quotas + [0] * self.edit_steps]))
        return blocks

    @property
    def has_order(self) -> bool:
        return len(self.blocks[0].steps) - self.edit_steps > 1

    @property
    def most_steps(self) -> int:
        return sum(len(block.steps) for block in self.blocks)


SAMPLERS = {"sdar": BlockSampler, "llada2": LLaDA2Sampler, "llada21": LLaDA21Sampler, "bd3lm": BD3LMSampler}
