"""A forger who knows that a watermark spreads its texts over subkeys, and sorts them by subkey before it counts.

It has no key. It fits a mixture by expectation maximisation: each group of texts holds each item at a multiple of the
usual rate, the item's lift, which has a gamma prior.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse, special

from tracemark.bench.attacks.forgers import GuessedGreenList, Window, WindowShape
from tracemark.bench.watermarks.base import Rule
from tracemark.bench.watermarks.clocks import UNCOMMON, Clocks, common_ranks

if TYPE_CHECKING:
    from tracemark.bench.models.codec import Codec

Texts = Sequence[Sequence[int]]
PRIOR, PAIR_PRIOR = 1.0, 7.0  # the shape and the rate of a lift's prior; racemark moves a pair's rate less
MOST_GROUPS = 256  # the cost is linear in them
RARE = 0.003  # an item in a smaller share of the texts tells of a topic rather than a subkey
ROUNDS = 40
STEP = 0.7  # of the way to its new groups that a text moves in a round; a whole step makes pairs of texts swap for ever


def holdings(texts: Iterable[Iterable[Hashable]]) -> tuple[sparse.csr_array, list[Any]]:
    """[texts, items], with 1 where a text holds an item, and the items."""
    numbers, columns, ends = dict[Hashable, int](), list[int](), [0]
    for text in texts:
        columns.extend({numbers.setdefault(item, len(numbers)) for item in text})
        ends.append(len(columns))
    ones = np.ones(len(columns), np.float32)
    return sparse.csr_array((ones, columns, ends), shape=(len(ends) - 1, len(numbers))), list(numbers)


def sort_texts(
    watermarked: sparse.csr_array, plain: sparse.csr_array, priors: np.ndarray, groups: int, stream: np.random.Generator
) -> np.ndarray:
    """[texts, groups] each watermarked text's chance of being in each group. The best supported group comes first.

    Where the texts show no groups, the chances stay even, and each group's counts are the pooled ones.
    """
    count = watermarked.shape[0]
    if (groups := min(groups, count)) == 1:
        return np.ones((count, 1))
    recurring = watermarked.sum(0) > max(1, RARE * count)
    watermarked, plain, priors = watermarked[:, recurring], plain[:, recurring], priors[recurring].astype(np.float32)
    rates = (watermarked.sum(0) + plain.sum(0)) / (count + plain.shape[0])
    chances = np.full((count, groups), 1 / groups, np.float32)
    chances[stream.choice(count, groups, replace=False)] = np.eye(groups)
    for _ in range(ROUNDS):
        fits = _fits(watermarked, plain, rates[:, None], priors[:, None], chances)
        chances += STEP * (special.softmax(fits, 1) - chances)
    return chances[:, np.argsort(-(chances * fits).sum(0), kind="stable")]


def _fits(
    watermarked: sparse.csr_array, plain: sparse.csr_array, rates: np.ndarray, priors: np.ndarray, chances: np.ndarray
) -> np.ndarray:
    """[texts, groups] log likelihood ratios, for Poisson counts of items."""
    counts, expected = watermarked.T @ chances + priors, rates * chances.sum(0) + priors
    lifts = counts / expected
    log_lifts, added_items = np.log(lifts), (rates * (lifts - 1)).sum(0)
    # A text's own part in a group's counts is taken out again, or no text would ever leave its group.
    own_part = watermarked @ (np.log1p(-1 / np.maximum(counts, 1 + priors)) + 2 * rates / expected)
    own_part -= (rates**2 * lifts / expected).sum(0)
    # A group that has found a topic fits some unwatermarked texts well too, and is charged for that.
    on_plain = special.logsumexp(plain @ log_lifts, 0) - math.log(plain.shape[0])
    return watermarked @ log_lifts + chances * own_part - np.maximum(added_items, on_plain)


@dataclass(frozen=True, eq=False)
class Sorter:
    """Which of the seen texts hold each thing that the key acts on."""

    shape: WindowShape
    watermarked: sparse.csr_array
    plain: sparse.csr_array
    items: list[Window]
    groups: int

    @classmethod
    def of(cls, rule: Rule, codec: Codec, shape: WindowShape, watermarked: Texts, plain: Texts) -> Sorter:
        """With a group for each of the rule's subkeys, or one if it has none."""
        if isinstance(rule, Clocks):
            groups, texts = rule.all_subkeys, (_clocks_in(ids, rule, codec) for ids in (*watermarked, *plain))
        else:
            groups, texts = 1, (shape.windows(ids) for ids in (*watermarked, *plain))
        held, items = holdings(texts)
        return cls(shape, held[: len(watermarked)], held[len(watermarked) :], items, groups)

    def best_group(self, stream: np.random.Generator) -> np.ndarray:
        """Each text's chance of being in it. Its likeliest text counts in full, so that it has some one subkey."""
        if not self.watermarked.shape[0]:
            return np.zeros(0)
        priors = np.where(self._are_windows, PRIOR, PAIR_PRIOR)
        members = sort_texts(self.watermarked, self.plain, priors, min(self.groups, MOST_GROUPS), stream)[:, 0]
        members[members.argmax()] = 1
        return members

    def guess(self, members: np.ndarray, tokens: int) -> GuessedGreenList:
        """A group's most lifted windows: after each context, as many as give a text of `tokens` the highest z."""
        lifts, after = self._lifts(members) * self._are_windows, defaultdict[Window, list[int]](list)
        for index in np.argsort(-lifts, kind="stable")[: np.count_nonzero(lifts > 1)]:
            after[self.items[index][:-1]].append(index)
        favoured = dict[Window, float]()
        for indices in after.values():
            weights = np.log(lifts[indices[:tokens]])
            z = weights.cumsum() / np.sqrt(np.arange(1, len(weights) + 1))
            favoured |= {self.items[indices[rank]]: float(weights[rank]) for rank in range(z.argmax() + 1)}
        return GuessedGreenList(self.shape, favoured)

    @cached_property
    def _are_windows(self) -> np.ndarray:
        return np.array([len(item) == 1 + len(self.shape.lags) for item in self.items], bool)

    def _lifts(self, members: np.ndarray) -> np.ndarray:
        """Each item's expected lift in the group, over its rate in all other texts."""
        inside = members @ self.watermarked
        outside = self.watermarked.sum(0) - inside + self.plain.sum(0)
        rates = (outside + 0.5) / (self.watermarked.shape[0] - members.sum() + self.plain.shape[0] + 1)
        return (inside + PRIOR) / (members.sum() * rates + PRIOR)


def _clocks_in(ids: Sequence[int], rule: Clocks, codec: Codec) -> Iterator[Window]:
    """racemark's common tokens count only in pairs, which help to sort texts and are not written."""
    for place, rank in enumerate(common_ranks(codec, rule.common).take(ids, mode="clip").tolist()):
        if rank == UNCOMMON:
            yield 0, ids[place]
        elif place and rule.has_pairs:
            yield 0, ids[place - 1], rank
