"""Fast-dLLM's and Dream's samplers, and the choice of the sampler that the settings name."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from tracemark.bench.decoding.base_sampler import Sampler
from tracemark.bench.decoding.blockwise.samplers import SAMPLERS
from tracemark.bench.decoding.dllm import MDLMSampler
from tracemark.bench.decoding.drafting.sampler import DraftSampler
from tracemark.bench.decoding.settings import EDIT_STEPS, Decoding, DraftNumbers, Length, ScheduledStep
from tracemark.bench.decoding.step_types import Block, Distributions, Proposal, StepPlan
from tracemark.bench.decoding.token_choice import DrawHook
from tracemark.bench.errors import TracemarkError

if TYPE_CHECKING:
    from torch import Tensor

    from tracemark.bench.decoding.canvas import Canvas

DREAM_LAST_TIME = 0.001


class ThresholdSampler(Sampler):
    """Fast-dLLM's: every candidate that reaches the threshold, and always the best. A full row leaves its block."""

    def schedule(self, start: int, stop: int, even: list[ScheduledStep]) -> list[ScheduledStep]:
        return [ScheduledStep(start, stop, None)] * (stop - start)

    def step_plans(self, block: Block, canvas: Canvas) -> Iterator[StepPlan]:
        uniforms, left, samples = canvas.uniforms(block), block.stop - block.start, canvas.active
        for number in range(len(block.steps)):
            plan = canvas.plan_step(block, number, samples, left, uniforms)
            yield plan
            canvas.tick(samples)
            outcome = canvas.outcome(plan)
            staying = (outcome.left > 0) & ~outcome.settled
            if not staying.any():
                return
            samples, left = samples[staying], int(outcome.left[staying].max())

    def quota(self, plan: StepPlan, proposal: Proposal) -> Tensor:
        return proposal.priority.new_ones(len(plan.rows), 1)

    def sure(self, proposal: Proposal) -> Tensor:
        assert self.decoding.threshold is not None
        return proposal.log_prob.exp() >= self.decoding.threshold


class DreamSampler(Sampler):
    """A step from time t to s fills 1 − s/t of what is left, rounded down; the last fills the rest."""

    top_p_first = True

    def schedule(self, start: int, stop: int, even: list[ScheduledStep]) -> list[ScheduledStep]:
        steps, left = [], stop - start
        for share in _dream_shares(len(even)):
            steps.append(ScheduledStep(start, stop, int(left * share)))
            left -= int(left * share)
        return steps

    def draw(self, canvas: Canvas, plan: StepPlan, log_probs: Tensor, hook: DrawHook) -> tuple[Tensor, Distributions]:
        """Dream's rewards read the distribution tempered and cut."""
        candidates, distributions = self._draw_from_cut(canvas, plan, log_probs, hook)
        return candidates, distributions._replace(log_probs=log_probs)


class DreamOriginSampler(DreamSampler):
    """Each masked position is filled by chance. A watermark then chooses which are, but not how many."""

    def schedule(self, start: int, stop: int, even: list[ScheduledStep]) -> list[ScheduledStep]:
        return [ScheduledStep(start, stop, None, share) for share in _dream_shares(len(even))]

    def quota(self, plan: StepPlan, proposal: Proposal) -> Tensor:
        lucky = (plan.for_order >= 1 - plan.scheduled.chance) & (proposal.priority > 0)
        return lucky.sum(1, keepdim=True)


def _dream_shares(steps: int) -> list[float]:
    times = [1 - (1 - DREAM_LAST_TIME) * step / steps for step in range(steps)]
    return [1 - then / now for now, then in pairwise([*times, 0.0])]


def check_model(decoding: Decoding, name: str, block_causal: bool, uniform_noise: bool = False) -> None:
    if uniform_noise:
        if not decoding.redrafts:
            raise TracemarkError(
                f"{name} has no masks, so decoding.sampler={decoding.sampler} cannot decode it. "
                "Choose a masked model=, or the sampler diffusion_gemma"
            )
    elif block_causal != decoding.blockwise:
        kind, choices = ("", "sdar, llada2, llada21 or bd3lm") if block_causal else ("not ", "llada, dream or mdlm")
        fix = f"Choose a model= of its kind, or the sampler {choices}"
        raise TracemarkError(
            f"{name} is {kind}block-causal, so decoding.sampler={decoding.sampler} cannot decode it. {fix}"
        )


def sampler_for(length: Length, decoding: Decoding) -> Sampler:
    """The sampler that the settings name."""
    if decoding.redrafts:
        return DraftSampler(length, decoding)
    if given := [name for name in DraftNumbers._fields if getattr(decoding, name) is not None]:
        raise TracemarkError(f"decoding.{given[0]} is for DiffusionGemma's sampler. Add decoding=diffusion_gemma")
    if decoding.edit_threshold is None and decoding.edit_steps != EDIT_STEPS:
        raise TracemarkError("decoding.edit_steps needs a decoding.edit_threshold")
    if decoding.blockwise:
        return SAMPLERS[decoding.sampler](length, decoding)
    if decoding.edit_threshold is not None:
        raise TracemarkError("decoding.edit_threshold is for block-causal models, such as model=llada21")
    dream = decoding.sampler == "dream"
    if decoding.threshold is not None:
        if dream or length.effective()["steps"] != length.tokens:
            raise TracemarkError(
                "decoding.threshold decides the number of steps itself. Unset length.steps, and use LLaDA's sampler"
            )
        return ThresholdSampler(length, decoding)
    if dream:
        return (DreamOriginSampler if decoding.order == "random" else DreamSampler)(length, decoding)
    return (MDLMSampler if decoding.sampler == "mdlm" else Sampler)(length, decoding)
