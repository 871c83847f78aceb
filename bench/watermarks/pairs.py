"""Rules on adjacent tokens: a keyed bit g(u, v) says whether v is green after u.

The answer's first token is never paired with the prompt, which a detector does not see.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import PositiveInt

from bench.decoding.steering import Step
from bench.watermarks.base import Rule, Share, every_token, signed
from bench.watermarks.detectors import NO_CELL, Cells, Detector, distinct_binomial, published_z
from bench.watermarks.keys import Ids, Key, below, lookup, mix

if TYPE_CHECKING:
    from torch import Tensor


def pair_code(left: Ids, right: Ids) -> Ids:
    return (left << 32) + right


class Pairs(Rule):
    """With the left neighbour alone this is KGW; with both, DMark (arXiv 2510.02902) and our `pairmark`."""

    kind = "pairs"
    gamma: Share = 0.5
    bidirectional: bool = True
    predictive: bool = False
    """In the bias channel, a masked neighbour stands in as its most likely token."""
    fresh: bool = False
    """A pair that the answer already holds is no new evidence, so it scores 0."""

    def is_green(self, key: Key, left: Ids, right: Ids, size: int | None = None) -> Ids:
        return below(mix(lookup(key, "pair left", left, size) + lookup(key, "pair right", right, size)), self.gamma)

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
        total = known.new_zeros(tokens.shape).char()
        used = pair_code(step.answer[:, :-1], step.answer[:, 1:]), step.decoded[:, :-1] & step.decoded[:, 1:]
        for offset in (-1, 1) if self.bidirectional else (-1,):
            neighbour, present = step.beside(answer, offset)[..., None], step.beside(known, offset)
            left, right = (neighbour, tokens) if offset < 0 else (tokens, neighbour)
            if tokens.is_cpu and tokens.shape[-1] > 1:  # worth skipping rows for; a GPU would have to wait
                evidence = total.new_zeros(total.shape)
                evidence[present] = signed(self.is_green(key, left[present], right[present], step.vocabulary))
            else:
                evidence = signed(self.is_green(key, left, right, step.vocabulary)) * present[..., None]
            total += evidence * ~step.holds(pair_code(left, right), *used) if self.fresh else evidence
        return total


class ExpectedPairs(Pairs):
    """ETH's rule (arXiv 2509.24368): greenness in expectation over both neighbours' distributions."""

    kind = "expected_pairs"
    gamma: Share = 0.25
    top_k: PositiveInt = 50

    def green_everywhere(self, key: Key, step: Step, log_probs: Tensor) -> Tensor:
        tokens, weights = likeliest(step, log_probs, min(self.top_k, log_probs.shape[-1]), step.temperature)
        own = step.beside(tokens, 0)[..., :, None]  # [B, M, K, 1]
        expected = log_probs.new_zeros(own.shape[:-1])
        for offset in (-1, 1) if self.bidirectional else (-1,):
            neighbours = step.beside(tokens, offset)[..., None, :]
            left, right = (neighbours, own) if offset < 0 else (own, neighbours)
            green = self.is_green(key, left, right, step.vocabulary)
            expected += (green * step.beside(weights, offset)[..., None, :]).sum(-1)
        return log_probs.new_zeros(log_probs.shape).scatter_(-1, own[..., 0], expected)


def likeliest(step: Step, log_probs: Tensor, count: int, temperature: float) -> tuple[Tensor, Tensor]:
    """[B, L, count] top tokens and their tempered probabilities, one-hot once decoded or when greedy.

    They are known for the block and for the position just after it, and have weight 0 beyond.
    """
    import torch

    positions = step.positions
    if step.stop < step.answer.shape[1]:
        after = torch.full_like(positions[:, :1], step.stop)
        log_probs = torch.cat([log_probs, step.prediction.log_probs(after)[..., : step.vocabulary]], dim=1)
        positions = torch.cat([positions, after], dim=1)
    one_hot = (torch.arange(count, device=positions.device) == 0).float()
    top = log_probs.topk(count).indices
    probs = (log_probs / temperature).softmax(-1).gather(-1, top) if temperature else one_hot.expand_as(top)
    index = positions[..., None].expand_as(top)
    decoded, own = step.decoded[..., None], step.answer[..., None].expand(-1, -1, count)
    weights = torch.zeros_like(own, dtype=probs.dtype).scatter_(1, index, probs)
    return torch.where(decoded, own, own.scatter(1, index, top)), torch.where(decoded, one_hot, weights)
