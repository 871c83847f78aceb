"""The entropy and the KL divergence of the draws that make an answer, in nats, summed as the loop goes.

At each position that a step unmasks, p is the distribution that the unwatermarked sampler draws from in that state,
after penalties, temperature and cuts, and q is the watermarked one. The figures are H(p) and KL(q ‖ p).
This is the divergence that LFBB's code sums (arXiv 2610.32205).

The position is taken as given. The divergence of (position, token) would charge for swapping two certain tokens,
which changes no text, and under a cut it is infinite as soon as a watermark changes which position can come first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.decoding.base_sampler import Sampler
from tracemark.bench.decoding.canvas import Canvas, masked_positions
from tracemark.bench.decoding.settings import Decoding
from tracemark.bench.decoding.steering import Steering, checked
from tracemark.bench.decoding.step_types import Step, StepPlan, Writes
from tracemark.bench.decoding.token_choice import compact, pool, row_pieces
from tracemark.bench.decoding.transfers import InTransit
from tracemark.bench.errors import TracemarkError
from tracemark.bench.store.batch_files import Arrays

COSTS = ("entropy", "kl", "outside_cut")
"""The arrays that hold each answer's sums. NaN is a sum that is not known."""
ROUNDING = 1e-4  # how far below 0 a reported divergence may round


class AnswerCost(NamedTuple):
    """Sums over an answer's own `tokens`, which stop before its first end token. None is not known."""

    tokens: int
    entropy: float | None = None
    kl: float | None = None
    outside_cut: float | None = None
    """The chance under q of a token that p's top-k or top-p cut leaves out."""


def answer_costs(arrays: Arrays, lengths: Sequence[int]) -> list[AnswerCost]:
    """Answers that an earlier release stored have no sums."""
    columns = [arrays[name].tolist() if name in arrays else [math.nan] * len(lengths) for name in COSTS]
    rows = zip(lengths, *columns, strict=True)
    return [AnswerCost(tokens, *(None if math.isnan(each) else each for each in sums)) for tokens, *sums in rows]


def why_no_kl(steering: Steering, decoding: Decoding) -> str | None:
    """Why these hooks have no KL divergence under this decoding, if they have none."""
    used = {hook for hook in ("bias", "draw", "favour", "rewrite") if steering.uses(hook)}
    if not used:
        return None
    if decoding.redrafts:
        return "DiffusionGemma's sampler answers with its most likely tokens, so its KL divergence is 0 or infinite"
    if "favour" in used and not steering.uses("step_kl"):
        return "it chooses positions that the unwatermarked sampler may never choose, so its KL divergence is unbounded"
    if not decoding.effective().temperature:
        return "greedy decoding samples nothing, so its KL divergence is 0 or infinite"
    if used != {"bias"} and not steering.uses("step_kl") and not steering._only_redraws:
        return "it makes its own draws, and its Steering has no step_kl to give their KL divergence"
    return None


class CostMeter:
    """Keeps each position's figures for its final token. It reads the step, and changes nothing."""

    def __init__(self, canvas: Canvas, sampler: Sampler, steering: Steering) -> None:
        self.canvas, self.sampler, self.steering = canvas, sampler, steering
        self.figures = canvas.answer.new_zeros((len(COSTS), *canvas.answer.shape), dtype=torch.float32)
        self.watermarked_decoding = sampler.cooled(steering._cooling).decoding
        self.has_kl = why_no_kl(steering, sampler.decoding) is None

    def measure(self, plan: StepPlan, step: Step, log_probs: Tensor, biased: Tensor | None, writes: Writes) -> None:
        """`log_probs` are the model's own, and `biased` those that a bias gave, each [B, M, V]."""
        sampler = self.sampler
        if not sampler.decoding.temperature or not (count := self._most_written(plan, writes)):
            return
        slots = masked_positions(writes.chosen, count)
        cells = self.canvas.rows[: len(slots), None], slots
        writes = Writes(writes.rows, writes.positions[cells], writes.tokens[cells], writes.chosen[cells])
        step = replace(step, positions=writes.positions)
        reports = self.steering.uses("step_kl")
        for rows in [slice(None)] if reports else row_pieces(len(slots), slots.shape[1] * log_probs.shape[-1]):
            part, own = _of_rows(step, rows), (cells[0][rows], slots[rows])
            written = Writes(*(each[rows] for each in writes))
            plain = sampler.adjusted(self.canvas, part, log_probs[own], None)
            self.canvas.bar(plain)
            tilted = biased[own] if biased is not None and self.has_kl and not reports else None
            for kept, figure in zip(self.figures, self._figures(step, plain, tilted), strict=False):
                written.into(kept, figure.float())

    def _figures(self, step: Step, plain: Tensor, biased: Tensor | None) -> list[Tensor]:
        """As many of `COSTS` as there is need to work out, each [B, M]."""
        decoding, reports = self.sampler.decoding, self.steering.uses("step_kl")
        if not (decoding.top_k or decoding.top_p or reports):
            return _without_cuts(plain, biased, decoding.temperature, self.watermarked_decoding.temperature)
        tokens, probs = self._drawn_from(plain, decoding)
        entropy = torch.special.entr(probs).sum(-1)
        if reports:
            return [entropy, self._reported(step, tokens, probs)]
        if biased is None:
            return [entropy]
        watermarked = self._drawn_from(biased, self.watermarked_decoding)
        return [entropy, *divergence(plain, decoding.temperature, (tokens, probs), watermarked)]

    def send(self) -> InTransit:
        """Before the recorder's own wait for the device, which then serves for both."""
        return InTransit(self.figures)

    def sums(self, figures: np.ndarray, token_ids: np.ndarray) -> Arrays:
        """`COSTS`, each [B], from the figures that were sent."""
        in_answer = np.isin(token_ids, self.canvas.host_end_ids).cumsum(1) == 0
        own = np.where(in_answer, figures[..., : token_ids.shape[1]], 0)
        if ((own < 0) | np.isinf(own)).any():
            raise TracemarkError("a Steering's step_kl must return finite numbers, 0 or more, or else None")
        sums = dict(zip(COSTS, own.sum(2, dtype=np.float64), strict=True))
        unknown = np.full(len(token_ids), np.nan)
        if not self.has_kl:
            sums["kl"] = unknown
        if not self.has_kl or self.steering.uses("step_kl"):
            sums["outside_cut"] = unknown
        return sums

    def _most_written(self, plan: StepPlan, writes: Writes) -> int:
        """By any row. Where only the device knows, every position is measured, which spares a wait for it."""
        if writes.chosen.is_cpu:
            return int(writes.chosen.sum(1).max())
        fixed = self.sampler.fixed_writes(plan)
        return writes.chosen.shape[1] if fixed is None else fixed

    def _drawn_from(self, log_probs: Tensor, decoding: Decoding) -> tuple[Tensor, Tensor]:
        tokens, weights = pool(log_probs, decoding, self.sampler.top_p_first)
        return tokens, weights.div_(weights.sum(-1, keepdim=True))

    def _reported(self, step: Step, tokens: Tensor, probs: Tensor) -> Tensor:
        known = compact(tokens).clamp(max=step.vocabulary - 1).expand_as(tokens)  # ids past the tokenizer have weight 0
        found = checked(self.steering, "step_kl", self.steering.step_kl(step, known, probs), step.positions)
        if found is None:
            return torch.full_like(step.positions, math.nan, dtype=torch.float32)
        return found.float().masked_fill((found < 0) & (found > -ROUNDING), 0)


def divergence(
    log_probs: Tensor, temperature: float, plain: tuple[Tensor, Tensor], watermarked: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """[B, M] KL(q ‖ p), and q's mass outside p's cut. Each distribution is its [B, M, K] tokens and probabilities.

    A token outside the cut is charged what p would give it, were it let in at the scale of the others: the unbiased
    `log_probs`, tempered, over the cut's mass. If q's tokens hold more mass than the cut, theirs is the scale. So the
    figure is finite, never negative, and the true divergence wherever that is finite.
    """

    def tempered(tokens: Tensor, probs: Tensor) -> Tensor:
        return log_probs.gather(-1, tokens).double().div_(temperature).masked_fill_(probs == 0, -math.inf)

    (own_tokens, p), (tokens, q) = plain, watermarked
    log_p = tempered(tokens, q)
    log_p -= tempered(own_tokens, p).logsumexp(-1, keepdim=True).maximum(log_p.logsumexp(-1, keepdim=True))
    kl = q.log().sub_(log_p).mul_(q).masked_fill_(q == 0, 0).sum(-1).clamp_(min=0)
    in_cut = torch.zeros_like(log_probs, dtype=torch.bool).scatter_(-1, own_tokens, p > 0)
    return kl, q.masked_fill(in_cut.gather(-1, tokens), 0).sum(-1)


def _without_cuts(
    plain: Tensor, biased: Tensor | None, temperature: float, watermarked_temperature: float
) -> list[Tensor]:
    """The entropy, and the divergence of any bias, in few passes over the vocabulary. A barred token's term is NaN."""
    log_p = plain.div_(temperature).log_softmax(-1)
    entropy = -log_p.exp().mul_(log_p).nansum(-1)
    if biased is None:
        return [entropy]
    log_q = biased.div_(watermarked_temperature).log_softmax(-1)
    return [entropy, log_q.exp().mul_(log_q.sub_(log_p)).nansum(-1).clamp_(min=0)]


def _of_rows(step: Step, rows: slice) -> Step:
    """What the penalties read of it."""
    return replace(step, answer=step.answer[rows], decoded=step.decoded[rows], positions=step.positions[rows])
