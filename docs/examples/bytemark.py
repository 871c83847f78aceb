"""A multi-bit watermark: the key gives each pair of neighbours one bit of the message to spell, and a coin."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import stats
from torch import Tensor

from tracemark import Detector, Evidence, Key, Rule, Step, lookup, mix, per_key, signed


class BitPairs(Rule):
    message_bits: int = 8

    def spelt(self, key: Key, first, second, size: int | None = None):
        """Which bit a pair speaks for, and its coin: the value that it gives that bit. For arrays and tensors."""
        word = mix(lookup(key, "byte first", first, size) + lookup(key, "byte second", second, size))
        return (word >> 1 & 0xFFFFFFFF) % self.message_bits, word & 1

    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        """While decoding: a pair is green if it agrees with its own sample's message."""
        message = step.state["message"][:, None, None]

        def agrees(first: Tensor, second: Tensor) -> Tensor:
            bit, coin = self.spelt(key, first, second, step.vocabulary)
            return signed(coin == message >> bit & 1)

        before, after = (step.beside(step.answer, offset)[..., None] for offset in (-1, 1))
        has_before, has_after = (step.beside(step.decoded, offset)[..., None] for offset in (-1, 1))
        return agrees(before, tokens) * has_before + agrees(tokens, after) * has_after

    def detectors(self) -> list[Detector]:
        return [per_key(Detector.with_exact_null(self.read))]

    def read(self, key: Key, ids: np.ndarray) -> Evidence:
        """Each bit goes to the majority of its pairs' coins. A repeated pair is the same coin, so it counts once."""
        counted = np.unique((ids[:-1] << 32) + ids[1:], return_index=True)[1]
        bit, coin = self.spelt(key, ids[counted], ids[counted + 1])
        votes, ones = (np.bincount(each, minlength=self.message_bits) for each in (bit, bit[coin == 1]))
        majority = 2 * ones > votes
        marks = np.zeros(len(ids), int)
        marks[counted + 1] = np.where(coin == majority[bit], 1, -1)
        evidence = Evidence.of(chance_of_agreeing(votes, (marks == 1).sum()), marks)
        return replace(evidence, message=sum(1 << place for place, one in enumerate(majority) if one))


def chance_of_agreeing(votes: np.ndarray, agreeing: int) -> float:
    """That so many fair coins agree with their own bit's majority. This allows for the search over messages."""
    chances = np.ones(1)
    for count in votes:
        chances = np.convolve(chances, majorities(count))
    return chances[agreeing:].sum()


@cache
def majorities(coins: int) -> np.ndarray:
    """For each size, the chance that the majority among so many fair coins has it."""
    ones = np.arange(coins + 1)
    return np.bincount(np.maximum(ones, coins - ones), stats.binom.pmf(ones, coins, 0.5))
