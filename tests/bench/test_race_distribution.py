"""racemark's texts, over keys, against the exact law of a toy model, found by listing every draw."""

from collections import Counter, defaultdict
from functools import cache
from itertools import combinations, permutations, product
from math import prod

import numpy as np
import pytest
import torch
from scipy import special, stats

from tests.stubs import codec_of_words, decode
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.models.base import Denoiser
from tracemark.bench.watermarks.clocks import Clocks
from tracemark.bench.watermarks.gumbel import PositionNoise
from tracemark.bench.watermarks.keys import DRAWS, Key
from tracemark.bench.watermarks.pair_clocks import FREE
from tracemark.bench.watermarks.race import RaceSteering
from tracemark.evaluators.checks.distortion import same_rates, toy_length, toy_texts

CODEC, SIZE, TEXTS = codec_of_words("wordpiece"), 3, 4000
TOKENS, END, MASK = (2, 5, 6), 0, 3  # `END` and `MASK` number them, as the toy does
LOGITS = np.random.default_rng(3).normal(0, 0.8, (4,) * SIZE + (SIZE, 3)).astype(np.float32)
TIED = np.log(np.array([[2, 1, 1], [1, 2, 1], [1, 1, 2]], np.float32))[LOGITS.argmax(-1)]
KEYS = [Key(f"law {number}") for number in range(TEXTS)]
PAIRED = Clocks(pair_weight=0.4, common=6)  # the toy's words have pair clocks, and its end token a clock of its own


class Toy(Denoiser):
    """Its logits are a table of the whole answer so far. A block-causal one sees the same, in its one block."""

    device = torch.device("cpu")

    def __init__(self, table, blockwise):
        super().__init__(None, [], CODEC)
        self.block, self.table = 4 if blockwise else None, torch.full((*table.shape[:-1], CODEC.size), -torch.inf)
        self.table[..., TOKENS] = torch.from_numpy(table)
        self.number = torch.full((CODEC.size,), MASK).scatter(0, torch.tensor(TOKENS), torch.arange(3))

    def hidden(self, ids, attention):
        logits = self.table[self.number[ids[:, 1:]].unbind(1)]
        return torch.cat([logits[:, :1], logits], 1)

    def logits(self, states):
        return states

    def pad(self, prompts, answers):
        ids = torch.cat([torch.tensor(prompts), answers], 1)
        return ids, torch.ones_like(ids)


def orders(how, masks, rewards, tiers):
    """Each ranking of the masks, with its chance."""
    if how.order != "random" and not how.order_temperature:
        return [(sorted(masks, key=lambda j: (-tiers[j], -rewards[j], j)), 1)]
    weight = {j: np.exp(rewards[j] / how.order_temperature) if how.order_temperature else 1 for j in masks}
    return [
        (
            order,
            prod(weight[j] / sum(weight[i] for i in order[n:] if tiers[i] == tiers[j]) for n, j in enumerate(order)),
        )
        for order in permutations(masks)
        if all(tiers[a] >= tiers[b] for a, b in combinations(order, 2))
    ]


def outcomes(table, how, text, quota):
    """One step's next texts, with their chances."""
    plain, probs = (special.softmax(table[text].astype(float) / each, -1) for each in (1, how.temperature))
    for row in probs if how.top_p else ():
        row *= [row[row > each].sum() < how.top_p for each in row]
        row /= row.sum()
    read = (plain if how.sampler == "llada" else probs).round(9)
    masks = [j for j in range(SIZE) if text[j] == MASK]
    for drawn in product(range(3), repeat=SIZE):
        sure = read[range(SIZE), drawn]
        rewards = -special.entr(read).sum(1) if how.order == "entropy" else sure
        tiers = [how.eos == "allow" or token != END for token in drawn]
        edits = [j for j in range(SIZE) if j not in masks and sure[j] > (how.edit_threshold or 1)]
        for order, chance in orders(how, masks, rewards, tiers):
            certain = [j for j in masks if sure[j] > (how.threshold or 1) and tiers[j] == tiers[order[0]]]
            counts = [(quota, 1)]
            if isinstance(quota, float):
                counts = enumerate(stats.binom.pmf(range(len(masks) + 1), len(masks), quota))
            for count, share in counts:
                written = {*order[:count], *certain, *edits}
                after = tuple(drawn[j] if j in written else text[j] for j in range(SIZE))
                yield after, chance * share * probs[range(SIZE), drawn].prod()


def exact_law(table, how, quotas):
    """A quota that is a float is each mask's chance. With edits, one more pass follows the last mask."""
    going, law = {(MASK,) * SIZE: 1.0}, defaultdict(float)
    for quota in [*quotas, *[0] * bool(how.edit_threshold)]:
        before, going = going, defaultdict(float)
        for text, reached in before.items():
            for after, chance in outcomes(table, how, text, quota):
                done = MASK not in (text if how.edit_threshold else after)
                (law if done else going)[after] += reached * chance
    assert sum(law.values()) == pytest.approx(1)
    return law


@cache
def first_state(rule, row, tokens, vocabulary):
    return RaceSteering(rule, KEYS[row]).start(tokens, vocabulary, np.random.default_rng(row))


class KeyForEachRow(RaceSteering):
    """All of a row's clocks come from its own key, but for the words of the pairs' left tokens."""

    random = False

    def __init__(self, rule=PAIRED):
        self.rule, self.key, self.rows = rule, KEYS[0], iter(range(TEXTS))

    def start(self, tokens, vocabulary, stream):
        return first_state(self.rule, next(self.rows), tokens, vocabulary)


class Stuck(KeyForEachRow):
    def run_down(self, left, spent):
        return left


class PairClocksRestart(KeyForEachRow):
    def rewrite(self, step, draws):
        step.state["owners"].fill_(FREE)
        return super().rewrite(step, draws)


class GumbelForEachRow(Steering):
    def __init__(self):
        cells = np.arange(SIZE)[:, None], np.arange(CODEC.size)
        self.noise = iter((PositionNoise().draws(key, *cells) + 0.5) / DRAWS for key in KEYS)

    def start(self, tokens, vocabulary, stream):
        return {"noise": next(self.noise)}

    def draw(self, step, tokens, probs):
        noise = step.state["noise"][torch.arange(TEXTS)[:, None, None], step.positions[..., None], tokens]
        return (noise.log() / probs).argmax(-1)


def fit(steering, settings, quotas=(1, 1, 1), table=LOGITS):
    """χ²'s p-value, with the rare texts pooled."""
    how = Decoding(**{"temperature": 1} | settings)
    length = Length(tokens=SIZE, block=4, **{"commits": quotas[0]} if how.blockwise else {"steps": len(quotas)})
    ids = decode(Toy(table, how.blockwise), [[1]] * TEXTS, list(map(str, range(TEXTS))), length, how, 0, steering)
    seen, law = Counter(map(tuple, np.searchsorted(TOKENS, ids["token_ids"]).tolist())), exact_law(table, how, quotas)
    assert all(law[text] > 0 for text in seen)
    found, expected = np.array([(seen[text], TEXTS * chance) for text, chance in law.items() if chance]).T
    cell = np.where(expected < 10, 0, np.arange(len(found)) + 1)
    found, expected = (np.bincount(cell, each)[np.unique(cell)] for each in (found, expected))
    return stats.chisquare(found, expected).pvalue


EDITS = {"sampler": "llada21", "threshold": 0.55, "edit_threshold": 0.25, "edit_steps": 1}
CASES = {
    "one commit": ({"temperature": 1.5},),
    "ties": ({}, (1, 1, 1), TIED),
    "ties, two commits": ({}, (2, 1), TIED),
    "all at once": ({}, (3,)),
    "ends last, by entropy": ({"eos": "last", "order": "entropy"},),
    "noisy order": ({"order_temperature": 0.2},),
    "noisy order, two commits, ends last": ({"order_temperature": 0.2, "eos": "last"}, (2, 1)),
    "threshold, ends last": ({"threshold": 0.35, "eos": "last"},),
    "threshold": ({"threshold": 0.6},),
    "threshold, by entropy": ({"threshold": 0.3, "order": "entropy"},),
    "Dream, where top-p ties": ({"sampler": "dream", "top_p": 0.6}, (0, 1, 2)),
    "Dream's origin": ({"sampler": "dream", "order": "random"}, (0.4995, 1.0)),
    "SDAR": ({"sampler": "sdar", "temperature": 0.8},),
    "LLaDA 2, threshold": ({"sampler": "llada2", "threshold": 0.45}, (2, 1, 1)),
    "edits": (EDITS,),
    "edits, two commits, ends last": (EDITS | {"eos": "last"}, (2, 2)),
}


@pytest.mark.parametrize("case", CASES)
def test_texts_have_the_exact_law(case):
    assert fit(KeyForEachRow(), *CASES[case]) > 1e-3


def test_so_they_do_where_only_the_likeliest_tokens_are_sorted(monkeypatch):
    monkeypatch.setattr("tracemark.bench.decoding.draws.HEAD", 2)
    assert fit(KeyForEachRow(), {}) > 1e-3


def test_so_they_do_without_pair_clocks():
    assert fit(KeyForEachRow(Clocks()), {}, (2, 1)) > 1e-3


@pytest.mark.parametrize("commits", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("cache", ["prefix", "dual"])
def test_under_a_cache_they_come_up_as_often_as_unwatermarked_texts(cache, commits):
    how, count = Decoding(temperature=1, cache=cache), 800 * commits
    length = toy_length(how, commits)
    plain = toy_texts(length, how, range(count, 3 * count))
    assert same_rates(toy_texts(length, how, range(count), KeyForEachRow()), plain) > 1e-3
    assert same_rates(toy_texts(length, how, range(count), Stuck()), plain) < 1e-5


def test_pair_clocks_that_restart_at_each_step_are_rejected():
    assert fit(PairClocksRestart(), {}) < 1e-4


@pytest.mark.parametrize(("steering", "quotas"), [(GumbelForEachRow, (1, 1, 1)), (Stuck, (1, 1, 1)), (Stuck, (2, 1))])
def test_gumbel_and_clocks_that_do_not_run_down_are_rejected(steering, quotas):
    assert fit(steering(), {}, quotas) < 1e-9
