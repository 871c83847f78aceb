"""Runs a watermark's hooks on one batch: it keeps each sample's state, checks what they return, and looks ahead."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.decoding.canvas import Canvas, masked_positions
from tracemark.bench.decoding.drawing import DrawHook, compact, rank
from tracemark.bench.decoding.draws import Draws
from tracemark.bench.decoding.mixed import ROW, Mixed
from tracemark.bench.decoding.samplers import Sampler
from tracemark.bench.decoding.steering import Steering, Step, checked, checked_pair, same_names
from tracemark.bench.decoding.step_types import Proposal, Turn, Writes
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import generator
from tracemark.bench.models.reader import Prediction, Reader

Select = Callable[[Tensor], Writes]  # what the sampler would write, given an order


class Steerer:
    def __init__(self, steering: Steering, canvas: Canvas, temperature: float) -> None:
        self.steering, self.canvas, self.temperature = steering, canvas, temperature
        self.memo: dict[Any, Any] = {}
        rows = steering.rows if isinstance(steering, Mixed) else [steering] * len(canvas.names)
        if steering.uses("rewrite") and (steering.uses("favour") or not steering.bias_orders):
            raise TracemarkError(
                f"{type(rows[0]).__name__}.rewrite sees the sampler's own order, so it cannot be joined with "
                "`favour` or `bias_orders = False`. Choose the positions in `rewrite`"
            )
        streams = (generator("steering", canvas.seed, name) if steering.random else None for name in canvas.names)
        states = [own.start(canvas.tokens, canvas.vocabulary, each) for own, each in zip(rows, streams, strict=True)]
        if isinstance(steering, Mixed):
            states = [state | {ROW: row} for row, state in enumerate(states)]
        self.state = {
            name: torch.stack([torch.as_tensor(each[name]) for each in states]).to(canvas.ids.device)
            for name in states[0]
        }

    def step(self, turn: Turn, prediction: Prediction) -> Step:
        answer, decoded = self.canvas.answer[turn.rows], ~self.canvas.masked[turn.rows]
        state = {name: values[turn.rows] for name, values in self.state.items()}
        streams, stop = self._streams(turn, turn.rows, "step"), self.canvas.horizon(turn.block)
        return Step(answer, decoded, turn.positions, prediction, stop, self.temperature, state, streams, self.memo)

    def bias(self, step: Step, log_probs: Tensor) -> Tensor | None:
        known = log_probs[..., : step.vocabulary]  # the head may be wider than the tokenizer
        return checked(self.steering, "bias", self.steering.bias(step, known), known)

    def draw_hook(self, step: Step) -> DrawHook:
        return partial(self._draw, step) if self.steering.uses("draw") or self.steering.uses("rewrite") else None

    def _draw(self, step: Step, tokens: Tensor, weights: Tensor) -> Tensor | None:
        if not self.steering.uses("draw"):
            return None
        known = compact(tokens).clamp(max=step.vocabulary - 1).expand_as(tokens)  # ids past the tokenizer have weight 0
        drawn = self.steering.draw(step, known, weights / weights.sum(-1, keepdim=True))
        return checked(self.steering, "draw", drawn, step.positions)

    def order(self, turn: Turn, step: Step, proposal: Proposal, reader: Reader, select: Select) -> Tensor:
        """Each row's slots, best first."""
        order = rank(proposal.priority, proposal.reward)
        tier = self._favour(step, proposal.candidates, proposal.log_prob.gather(1, order[:, :1]) - proposal.log_prob)
        if tier is None:
            return order
        order = rank(proposal.priority, tier, proposal.reward)
        if self.steering.lookahead > 1 and order.shape[1] > 1:
            return self._look_ahead(turn, step, proposal, order, tier, reader, select)
        return order

    def rewrite(self, turn: Turn, step: Step, sampler: Sampler, proposal: Proposal, writes: Writes) -> Writes:
        if proposal.field is None or proposal.field.pool is None:
            return writes
        found = self.steering.rewrite(step, Draws(sampler, self.canvas, turn, step, proposal, writes.chosen))
        found = checked_pair(self.steering, found, step.positions)
        return writes._replace(tokens=found[0], chosen=found[1]) if found else writes

    def commit(self, step: Step, writes: Writes) -> None:
        self.steering.commit(step, writes.tokens, writes.chosen)
        same_names(step.state, self.state)
        for name, values in step.state.items():
            self.state[name][writes.rows] = values

    def _favour(self, step: Step, candidates: Tensor, shortfall: Tensor) -> Tensor | None:
        return checked(self.steering, "favour", self.steering.favour(step, candidates, shortfall), candidates)

    def _streams(self, turn: Turn, rows: Tensor, purpose: str) -> Callable[[], list[np.random.Generator]] | None:
        """Named by the step's place in its block, which is the same for a sample in any batch."""
        if not self.steering.random:
            return None
        canvas, place = self.canvas, (purpose, turn.block.start, turn.number)

        @cache
        def streams() -> list[np.random.Generator]:
            names = canvas.names if rows is canvas.rows else [canvas.names[row] for row in rows.tolist()]
            return [generator("steering", canvas.seed, name, *place) for name in names]

        return streams

    def _look_ahead(
        self, turn: Turn, step: Step, proposal: Proposal, order: Tensor, tier: Tensor, reader: Reader, select: Select
    ) -> Tensor:
        """Put each of the best favoured slots first, and return the order that leaves most favoured tokens.

        A branch makes all the step's writes. All branches run as one batch, and the winner's pass serves the next step.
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

        ids, decoded = canvas.ids[turn.rows[rows]], step.decoded[rows]
        writes.into(answer := ids[:, -canvas.tokens :], writes.tokens)
        writes.into(decoded, True)
        waiting = (proposal.priority[rows] > 0) & ~chosen
        slots = masked_positions(waiting, order.shape[1] - 1)
        others = writes.positions.gather(1, slots)
        future = reader.branches(rows).read(ids, *step.prediction.span)
        guesses = future.top(others)[1]
        state = {name: values[rows] for name, values in step.state.items()}
        streams = self._streams(turn, turn.rows[rows], "branch")
        branch = Step(answer, decoded, others, future, step.stop, step.temperature, state, streams)
        no_shortfall = torch.zeros_like(guesses, dtype=torch.float32)
        favoured = self._favour(branch, guesses.clamp(max=canvas.vocabulary - 1), no_shortfall)
        counted = ~canvas.is_end(guesses) & ~canvas.is_barred(guesses) & (favoured is not None and favoured > 0)

        counts, branch_of = torch.full_like(options, -1), torch.zeros_like(options)
        counts[rows, columns] = (counted & waiting.gather(1, slots)).sum(1) + (chosen & (tier[rows] > 0)).sum(1)
        branch_of[rows, columns] = writes.rows
        everyone = torch.arange(len(order), device=order.device)
        winner = rank(counts)[:, 0]  # ties go to the higher reward
        reader.foreseen = future.take(branch_of[everyone, winner])
        return torch.stack(orders, 1)[everyone, winner]
