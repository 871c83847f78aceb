"""Rules on adjacent tokens: a keyed bit g(u, v) says whether v is green after u.

The answer's first token is never paired with the prompt, which a detector does not see.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import PositiveInt

from tracemark.bench.decoding.open_block import Sweep
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.decoding.token_choice import compact, pieces
from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Rule, Share, every_token, signed
from tracemark.bench.watermarks.detectors import NO_CELL, Cells, Detector, distinct_binomial, published_z
from tracemark.bench.watermarks.keys import Ids, Key, lookup, mixed_below

if TYPE_CHECKING:
    from torch import Tensor

HASHED_AT_ONCE = 8  # neighbours; it bounds the memory that their words take


def pair_code(left: Ids, right: Ids) -> Ids:
    return (left << 32) + right


class Pairs(Rule):
    """A keyed hash of two neighbouring tokens says whether they are green.

    With the left neighbour alone this is KGW; with both, DMark (arXiv 2510.02902) and our `pairmark`.
    """

    kind = "pairs"
    reads_neighbours = True
    gamma: Share = 0.5
    """γ, the share that is green."""
    bidirectional: bool = True
    """Whether the right neighbour counts too, and not only the left."""
    predictive: bool = False
    """In the bias channel, a masked neighbour stands in as its most likely token."""
    fresh: bool = False
    """A pair that the answer already holds is no new evidence, so it scores 0."""

    def is_green(self, key: Key, left: Ids, right: Ids, size: int | None = None) -> Ids:
        return mixed_below(lookup(key, "pair left", left, size) + lookup(key, "pair right", right, size), self.gamma)

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        return self._beside(key, step, tokens, step.answer, step.decoded)

    def green_everywhere(self, key: Key, step: Step, log_probs: Tensor) -> Tensor:
        if not self.predictive:
            return super().green_everywhere(key, step, log_probs)
        guesses, weights = likeliest(step, log_probs, 1, 0)
        tokens = every_token(log_probs)
        return self._beside(key, step, tokens, guesses[..., 0], weights[..., 0] > 0)

    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        left, right = ids[:-1], ids[1:]
        return Cells(np.append(NO_CELL, pair_code(left, right)), np.append(False, self.is_green(key, left, right)))

    def detectors(self) -> list[Detector]:
        return [distinct_binomial(self.cells, self.gamma), published_z(self.cells, self.gamma)]

    def _beside(self, key: Key, step: Step, tokens: Tensor, answer: Tensor, known: Tensor) -> Tensor:
        total = known.char().new_zeros(tokens.shape)
        lefts, rights, held = step.answer[:, :-1], step.answer[:, 1:], step.decoded[:, :-1] & step.decoded[:, 1:]
        for offset in (-1, 1) if self.bidirectional else (-1,):
            neighbour, present = step.beside(answer, offset), step.beside(known, offset)
            if tokens.is_cpu and _is_whole_vocabulary(tokens, step.vocabulary):
                evidence = self._for_every_token(key, step, neighbour.where(present, -1), offset)
                if self.fresh:
                    own, other = (lefts, rights) if offset < 0 else (rights, lefts)
                    evidence = _without_held(evidence, neighbour, own, other, held)
                total += evidence
                continue
            for rows in pieces(tokens):
                left, right = _in_text_order(neighbour[rows, :, None], compact(tokens[rows]), offset)
                evidence = signed(self.is_green(key, left, right, step.vocabulary)) * present[rows, :, None]
                if self.fresh:
                    written = pair_code(lefts[rows], rights[rows])
                    evidence = evidence * ~step.holds(pair_code(left, right), written, held[rows])
                total[rows] += evidence
        return total

    def _for_every_token(self, key: Key, step: Step, neighbours: Tensor, offset: int) -> Tensor:
        """[B, M, V] beside [B, M] neighbours, of which −1 is none. It hashes only those that the last step lacked.

        It is for a CPU: to learn which those are, the host would have to wait for a GPU.
        """
        import torch

        distinct, places = neighbours.unique(return_inverse=True)
        before, rows = step.memo.get((id(self), key, offset), {}), dict[int, torch.Tensor]()
        tokens = torch.arange(step.vocabulary, device=neighbours.device)
        new = [each for each in distinct.tolist() if each not in before and each >= 0]
        for start in range(0, len(new), HASHED_AT_ONCE):
            some = new[start : start + HASHED_AT_ONCE]
            left, right = _in_text_order(tokens.new_tensor(some)[:, None], tokens, offset)
            rows |= dict(zip(some, signed(self.is_green(key, left, right, step.vocabulary)), strict=True))
        known = {-1: torch.zeros_like(tokens, dtype=torch.int8)} | before | rows
        table = torch.stack([known[each] for each in distinct.tolist()])
        step.memo[id(self), key, offset] = dict(zip(distinct.tolist(), table, strict=True))
        return table[places]


def _in_text_order(neighbour: Tensor, token: Tensor, offset: int) -> tuple[Tensor, Tensor]:
    return (neighbour, token) if offset < 0 else (token, neighbour)


def _is_whole_vocabulary(tokens: Tensor, size: int) -> bool:
    """Whether every position lists all the ids, in order."""
    shared = compact(tokens).shape[:2] == (1, 1)
    return shared and tokens.shape[-1] == size and bool((tokens[0, 0].diff() == 1).all())


def _without_held(evidence: Tensor, neighbours: Tensor, own: Tensor, other: Tensor, valid: Tensor) -> Tensor:
    """Zero where a token would repeat one of the answer's [B, n] pairs, whose `own` side is the neighbour."""
    rows, slots, pairs = ((neighbours[..., None] == own[:, None]) & valid[:, None]).nonzero().unbind(1)
    evidence[rows, slots, other[rows, pairs]] = 0
    return evidence


class ExpectedPairs(Pairs):
    """ETH's rule (arXiv 2509.24368): greenness in expectation over both neighbours' distributions."""

    kind = "expected_pairs"
    gamma: Share = 0.25
    top_k: PositiveInt = 50
    """How many of a masked neighbour's likeliest tokens the expectation is taken over."""

    def check_green_everywhere(self) -> None:
        if self.fresh or self.predictive:
            raise TracemarkError(
                "under the bias channel, this rule cannot honour watermark.rule.fresh or .predictive. Leave them out"
            )

    def green_everywhere(self, key: Key, step: Step, log_probs: Tensor) -> Tensor:
        self.check_green_everywhere()  # a user's channel may not have asked
        tokens, weights = self._distributions(step, log_probs)
        own = step.beside(tokens, 0)[..., :, None]  # [B, M, K, 1]
        expected = log_probs.new_zeros(own.shape[:-1])
        for offset in (-1, 1) if self.bidirectional else (-1,):
            neighbours = step.beside(tokens, offset)[..., None, :]
            left, right = _in_text_order(neighbours, own, offset)
            green = self.is_green(key, left, right, step.vocabulary)
            expected += (green * step.beside(weights, offset)[..., None, :]).sum(-1)
        return log_probs.new_zeros(log_probs.shape).scatter_(-1, own[..., 0], expected)

    def _distributions(self, step: Step, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(step, Sweep):
            step = step.with_neighbours()
            log_probs = step.prediction.log_probs(step.positions)[..., : step.vocabulary]
        return likeliest(step, log_probs, min(self.top_k, log_probs.shape[-1]), step.temperature)


def likeliest(step: Step, log_probs: Tensor, count: int, temperature: float) -> tuple[Tensor, Tensor]:
    """[B, L, count] top tokens and their tempered probabilities, one-hot once decoded or when greedy.

    They are known for the block and for the position just after it, and have weight 0 beyond.
    """
    import torch

    positions, known = step.positions, [log_probs]
    if step.stop < step.answer.shape[1]:
        after = torch.full_like(positions[:, :1], step.stop)
        known.append(step.prediction.log_probs(after)[..., : step.vocabulary])
        positions = torch.cat([positions, after], dim=1)
    one_hot = (torch.arange(count, device=positions.device) == 0).float()
    tops = [each.topk(count).indices for each in known]
    top = torch.cat(tops, dim=1)

    def tempered(values: Tensor, tokens: Tensor) -> Tensor:
        return torch.cat([(values[rows] / temperature).softmax(-1).gather(-1, tokens[rows]) for rows in pieces(values)])

    probs = torch.cat(list(map(tempered, known, tops)), dim=1) if temperature else one_hot.expand_as(top)
    index = positions[..., None].expand_as(top)
    decoded, own = step.decoded[..., None], step.answer[..., None].expand(-1, -1, count)
    weights = torch.zeros_like(own, dtype=probs.dtype).scatter_(1, index, probs)
    return torch.where(decoded, own, own.scatter(1, index, top)), torch.where(decoded, one_hot, weights)
