"""Computes a step's draft, samples and entropies from its logits, in little more memory than one copy of them."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from tracemark.bench.decoding.drafting.canvas import DraftCanvas
from tracemark.bench.decoding.hook_runner import HookRunner
from tracemark.bench.decoding.open_block import add_bias
from tracemark.bench.decoding.settings import Decoding
from tracemark.bench.decoding.step_types import Step, StepPlan
from tracemark.bench.decoding.token_choice import PIECE, DrawHook, at, sample

STRETCHES = 16  # of a block's positions, which are worked through one at a time


class Scored(NamedTuple):
    """Each [B, M]."""

    draft: Tensor
    log_prob: Tensor
    """The draft's, by the model itself."""
    drawn: Tensor
    drawn_log_prob: Tensor
    entropy: Tensor
    """These three are after penalties, bias and temperature."""


def score(
    logits: Tensor, canvas: DraftCanvas, plan: StepPlan, step: Step, hooks: HookRunner, decoding: Decoding
) -> Scored:
    """The model's [B, M, V] `logits` become, in place, those that are drawn from."""
    own = logits.log_softmax(-1)
    _penalise(logits, canvas, plan, decoding)
    add_bias(hooks.steering, step, logits, plan.block.start)
    canvas.bar(logits)
    draft = logits.div_(step.temperature).argmax(-1)
    log_prob = at(own, draft)
    del own
    parts = []
    for some in _stretches(logits):
        stretch = replace(step, positions=step.positions[:, some])
        hook = partial(hooks.draw, stretch) if hooks.steering.uses("draw") else None
        parts.append(_draw(logits[:, some], plan.for_token[:, some], hook))
    return Scored(draft, log_prob, *(torch.cat(each, dim=1) for each in zip(*parts, strict=True)))


def _stretches(logits: Tensor) -> list[slice]:
    size = max(math.ceil(logits.shape[1] / STRETCHES), PIECE // STRETCHES // logits[:, 0].numel())
    return [slice(start, start + size) for start in range(0, logits.shape[1], size)]


def _draw(logits: Tensor, uniform: Tensor, hook: DrawHook) -> tuple[Tensor, Tensor, Tensor]:
    """A token at each position, its log-probability, and the position's entropy."""
    probs = logits.softmax(-1)
    every_token = torch.arange(probs.shape[-1], device=probs.device).expand_as(probs)
    drawn = sample(every_token, probs.double(), uniform, hook)
    return drawn, at(probs, drawn).log(), torch.special.entr(probs).sum(-1)


def _penalise(logits: Tensor, canvas: DraftCanvas, plan: StepPlan, decoding: Decoding) -> None:
    """Repeats are counted in finished blocks, and among the tokens that the last step accepted."""
    if decoding.eos == "allow" and not decoding.eos_penalty and not decoding.repeat_penalty:
        return
    held = canvas.sampled[plan.rows]
    repeats = (canvas.accepted[plan.rows] & ~canvas.is_end(held)) * decoding.repeat_penalty
    penalties = logits.new_zeros(logits[:, 0].shape).scatter_add_(1, held, repeats)
    penalties.index_fill_(1, canvas.end_ids, decoding.eos_penalty)
    if decoding.eos != "allow":
        penalties.index_fill_(1, canvas.end_ids if decoding.eos == "ban" else canvas.end_ids[:1], math.inf)
    logits -= penalties[:, None]
    itself = (each.gather(1, plan.positions)[..., None] for each in (held, repeats))
    logits.scatter_add_(2, *itself)  # a token is no repeat of itself
