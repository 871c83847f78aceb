"""Runs a watermark's hooks on one batch: it keeps each sample's state, checks what they return, and looks ahead."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.decoding.base_sampler import Sampler
from tracemark.bench.decoding.canvas import Canvas, masked_positions
from tracemark.bench.decoding.draws import Draws
from tracemark.bench.decoding.per_key_steering import PerKeySteering
from tracemark.bench.decoding.steering import Steering, checked, checked_pair, same_names
from tracemark.bench.decoding.step_types import Proposal, Step, StepPlan, Writes
from tracemark.bench.decoding.token_choice import compact, rank
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import generator
from tracemark.bench.models.reader import Prediction, Reader

Select = Callable[[Tensor], Writes]  # what the sampler would unmask, given an order
LookAhead = Callable[[Step, Proposal, Tensor, Tensor], Tensor]  # a better order, given one and the tiers


class HookRunner:
    def __init__(self, steering: Steering, canvas: Canvas, temperature: float) -> None:
        self.steering, self.canvas, self.temperature = steering, canvas, temperature
        self.memo: dict[Any, Any] = {}
        rows = steering.rows if isinstance(steering, PerKeySteering) else [steering] * len(canvas.names)
        if steering.uses("rewrite") and (steering.uses("favour") or not steering.bias_orders):
            raise TracemarkError(
                f"{type(rows[0]).__name__}.rewrite sees the sampler's own order, so it cannot be joined with "
                "`favour` or `bias_orders = False`. Choose the positions in `rewrite`"
            )
        streams = (generator("steering", canvas.seed, name) if steering.random else None for name in canvas.names)
        states = [own.start(canvas.tokens, canvas.vocabulary, each) for own, each in zip(rows, streams, strict=True)]
        self.state = {
            name: torch.stack([torch.as_tensor(each[name]) for each in states]).to(canvas.ids.device)
            for name in states[0]
        }

    def step(self, plan: StepPlan, prediction: Prediction) -> Step:
        answer, decoded = self.canvas.answer[plan.rows], ~self.canvas.masked[plan.rows]
        state = {name: values[plan.rows] for name, values in self.state.items()}
        streams, stop = self._streams(plan, plan.samples, "step"), self.canvas.horizon(plan.block)
        return Step(
            answer, decoded, plan.positions, prediction, stop, self.temperature, state, streams, self.memo, plan.samples
        )

    def bias(self, step: Step, log_probs: Tensor) -> Tensor | None:
        known = log_probs[..., : step.vocabulary]  # the head may be wider than the tokenizer
        return checked(self.steering, "bias", self.steering.bias(step, known), known)

    def propose(self, plan: StepPlan, step: Step, sampler: Sampler, log_probs: Tensor) -> Proposal:
        """The sampler's candidates under the `bias` and `draw` hooks, from the model's own log-probabilities."""
        steering, canvas, sampler = self.steering, self.canvas, sampler.cooled(self.steering._cooling)
        bias = self.bias(step, log_probs)
        hook = partial(self.draw, step) if steering.uses("draw") or steering.uses("rewrite") else None
        biased = sampler.adjusted(canvas, step, log_probs, bias)
        same_order = sampler.places_blindly and not steering.uses("favour")  # which spares a second draw
        orders_by_biased = bias is None or steering.bias_orders or same_order
        kept = None if bias is None or steering.uses("favour") else biased  # only the KL divergence reads it
        del bias
        if orders_by_biased:
            proposal = sampler.propose(canvas, plan, step, biased, hook)._replace(biased=kept)
            return proposal if steering.uses("rewrite") else proposal._replace(distributions=None)
        candidates = sampler.draw(canvas, plan, biased, hook)[0]
        unbiased = sampler.propose(canvas, plan, step, sampler.adjusted(canvas, step, log_probs, None), None)
        return unbiased._replace(candidates=candidates, distributions=None, biased=kept)

    def draw(self, step: Step, tokens: Tensor, weights: Tensor) -> Tensor | None:
        if not self.steering.uses("draw"):
            return None
        known = compact(tokens).clamp(max=step.vocabulary - 1).expand_as(tokens)  # ids past the tokenizer have weight 0
        drawn = self.steering.draw(step, known, weights / weights.sum(-1, keepdim=True))
        return checked(self.steering, "draw", drawn, step.positions)

    def order(self, step: Step, proposal: Proposal, look_ahead: LookAhead | None = None) -> Tensor:
        """Each row's slots, best first."""
        order = rank(proposal.priority, proposal.reward)
        tier = self._favour(step, proposal.candidates, proposal.log_prob.gather(1, order[:, :1]) - proposal.log_prob)
        if tier is None:
            return order
        order = rank(proposal.priority, tier, proposal.reward)
        if self.steering.lookahead > 1 and order.shape[1] > 1:
            assert look_ahead
            return look_ahead(step, proposal, order, tier)
        return order

    def rewrite(self, plan: StepPlan, step: Step, sampler: Sampler, proposal: Proposal, writes: Writes) -> Writes:
        if proposal.distributions is None or proposal.distributions.pool is None:
            return writes
        draws = Draws(sampler, self.canvas, plan, step, proposal, writes.chosen, self.steering._only_redraws)
        found = checked_pair(self.steering, self.steering.rewrite(step, draws), step.positions)
        return writes._replace(tokens=found[0], chosen=found[1]) if found else writes

    def commit(self, step: Step, writes: Writes) -> None:
        self.steering.commit(step, writes.tokens, writes.chosen)
        same_names(step.state, self.state)
        for name, values in step.state.items():
            self.state[name][writes.rows] = values

    def _favour(self, step: Step, candidates: Tensor, shortfall: Tensor) -> Tensor | None:
        return checked(self.steering, "favour", self.steering.favour(step, candidates, shortfall), candidates)

    def _streams(
        self, plan: StepPlan, samples: np.ndarray, purpose: str
    ) -> Callable[[], list[np.random.Generator]] | None:
        """Named by the step's place in its block, which is the same for a sample in any batch."""
        if not self.steering.random:
            return None
        canvas, place = self.canvas, (purpose, plan.block.start, plan.number)

        @cache
        def streams() -> list[np.random.Generator]:
            return [generator("steering", canvas.seed, canvas.names[sample], *place) for sample in samples]

        return streams

    def look_ahead(
        self,
        plan: StepPlan,
        reader: Reader,
        select: Select,
        step: Step,
        proposal: Proposal,
        order: Tensor,
        tier: Tensor,
    ) -> Tensor:
        """Put each of the best favoured slots first, and return the order that leaves most favoured tokens.

        A branch unmasks all the step's tokens. The branches run as one batch; the winner's pass serves the next step.
        """
        canvas, options = self.canvas, order[:, : self.steering.lookahead]
        priority, level = proposal.priority.gather(1, options), tier.gather(1, options)
        tried = (level > 0) & (level == level[:, :1]) & (priority > 0) & (priority == priority[:, :1])
        tried[:, 0] = True
        rows, columns = tried.nonzero().unbind(1)
        orders = [torch.cat([order[:, : k + 1].roll(1, 1), order[:, k + 1 :]], 1) for k in range(options.shape[1])]
        chosen = torch.stack([select(each).chosen for each in orders], 1)[rows, columns]
        writes = Writes(
            torch.arange(len(rows), device=rows.device), step.positions[rows], proposal.candidates[rows], chosen
        )

        ids, decoded = canvas.ids[plan.rows[rows]], step.decoded[rows]
        answer = ids[:, -canvas.tokens :]
        writes.into(answer, writes.tokens)
        writes.into(decoded, True)
        waiting = (proposal.priority[rows] > 0) & ~chosen
        slots = masked_positions(waiting, order.shape[1] - 1)
        others = writes.positions.gather(1, slots)
        future = reader.branches(rows).read(ids, *step.prediction.span)
        guesses = future.top(others)[1]
        state = {name: values[rows] for name, values in step.state.items()}
        samples = plan.samples[rows.cpu().numpy()]
        streams = self._streams(plan, samples, "branch")
        branch = Step(answer, decoded, others, future, step.stop, step.temperature, state, streams, samples=samples)
        no_shortfall = torch.zeros_like(guesses, dtype=torch.float32)
        favoured = self._favour(branch, guesses.clamp(max=canvas.vocabulary - 1), no_shortfall)
        counted = ~canvas.is_end(guesses) & ~canvas.is_barred(guesses)
        counted &= False if favoured is None else favoured > 0

        counts, branch_of = torch.full_like(options, -1), torch.zeros_like(options)
        counts[rows, columns] = (counted & waiting.gather(1, slots)).sum(1) + (chosen & (tier[rows] > 0)).sum(1)
        branch_of[rows, columns] = writes.rows
        everyone = torch.arange(len(order), device=order.device)
        winner = rank(counts)[:, 0]  # ties go to the higher reward
        reader.foreseen = future.take(branch_of[everyone, winner])
        return torch.stack(orders, 1)[everyone, winner]
