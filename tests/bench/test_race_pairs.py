"""racemark's pair clocks: their hash, their test, and their bookkeeping. `test_race_distribution` has their law."""

import math

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from tests.bench.test_race import KEY, racemark, uniform_of, word
from tests.stubs import codec_of_words
from tracemark.bench.decoding.given_logits import no_prediction
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.watermarks.clocks import Clocks, common_ranks, two_gammas_tail
from tracemark.bench.watermarks.pair_clocks import clock_labels

CODEC, (A, THE, DOG, CAT), MASK = codec_of_words("wordpiece"), range(5, 9), 3
RANK = {THE: 3, A: 5}


def pair_by_hand(subkey, before, rank):
    return uniform_of(word(b"race subkey", subkey) + word(b"race pair left", before) + word(b"race pair right", rank))


def tail_by_integral(score, first, second, weight):
    def inside(x):
        return stats.gamma.pdf(x, second) * stats.gamma.sf(score - weight * x, first)

    return integrate.quad(inside, 0, score / weight, epsabs=0)[0] + stats.gamma.sf(score / weight, second)


def test_they_are_frozen(tiny):
    """Text marked by a release must stay detectable. Never update these values."""
    found = Clocks().pair_uniforms(KEY, np.array([0, 65_535]), np.array([5, 151_000]), np.array([0, 99]))
    assert found.tolist() == [[pair_by_hand(k, *pair) for pair in ((5, 0), (151_000, 99))] for k in (0, 65_535)]
    assert (found * 2**52).astype(int).tolist() == [
        [4153567065399203, 2498991453509675],
        [1109329847136385, 337017722986626],
    ]
    assert common_ranks(tiny.codec, 100)[tiny.codec.encode(" the box has")].tolist() == [3, -1, 39]


@pytest.mark.parametrize("case", [(9, 3, 4, 0.4), (160, 40, 30, 0.4), (30, 1, 60, 0.05), (12, 2, 3, 1.0)])
def test_the_tail_is_the_integral(case):
    assert two_gammas_tail(*case) == pytest.approx(tail_by_integral(*case), rel=1e-6, abs=0)


def test_the_detector_by_hand():
    """The first token ends no pair, and a repeated pair is not scored again."""
    ids, pairs = [THE, DOG, A, CAT, THE, DOG, A, A], [(DOG, A), (CAT, THE), (A, A)]
    detector = racemark(subkeys=1, pair_weight=0.4).detector("exact", CODEC)
    tokens = [uniform_of(word(b"race subkey", 0) + word(b"race token", each)) for each in (DOG, CAT)]
    paired = [pair_by_hand(0, before, RANK[token]) for before, token in pairs]
    found, score = detector.test(KEY, ids), -np.log(tokens).sum() - 0.4 * np.log(paired).sum()
    assert found.p_value == pytest.approx(tail_by_integral(score, 2, 3, 0.4)) and found.tokens_scored == 5
    assert found.marks[[1, 3, 2, 4, 7]].tolist() == [1 if u < 0.5 else -1 for u in tokens + paired]
    assert detector.test(KEY, [A] * 8).p_value == pytest.approx(paired[-1])


def test_the_spellings_decide_the_texts_and_the_weight_does_not():
    def identity(**settings):
        return racemark(**settings).identity(KEY)

    assert identity()["rule"] == {"subkeys": 64, "kind": "clocks", "version": 1}
    assert identity() != identity(pair_weight=0.4) == identity(pair_weight=1) != identity(pair_weight=1, common=9)
    assert identity(pair_weight=0.4, common=0) == identity()
    with pytest.raises(ValueError, match="pair_weight must be 0, or from"):
        Clocks(pair_weight=1e-9)


def test_each_pair_keeps_one_clock_wherever_it_stands_until_the_rows_run_out():
    mark, places = racemark(subkeys=1, pair_weight=0.4), {}
    first = mark.steering(KEY).start(5, CODEC.size, np.random.default_rng(0))
    state = {name: torch.as_tensor(values)[None] for name, values in first.items()}
    slots, tokens = torch.cartesian_prod(torch.arange(5), torch.tensor([THE, A, DOG])).T
    answers = [[DOG, MASK, DOG, MASK, MASK], [CAT, THE, MASK, DOG, MASK], [A, 9, 10, CAT, MASK], [10, 9, A, DOG, MASK]]
    for answer in torch.tensor(answers)[:, None]:
        step = Step(answer, answer != MASK, torch.arange(5)[None], no_prediction(CODEC, answer), 5, 1.0, state)
        labels = clock_labels(mark.rule, KEY, step)(slots[None], tokens[None])[0]
        for slot, token, label in zip(slots.tolist(), tokens.tolist(), labels.tolist(), strict=True):
            before = int(answer[0, slot - 1]) if slot else MASK
            clock = DOG if token == DOG else "private" if before in (MASK, 10) else (before, token)  # 10 is the sixth
            if clock not in places and isinstance(clock, tuple):
                assert state["left"][0, label] == pytest.approx(-math.log1p(-pair_by_hand(0, before, RANK[token])))
                state["left"][0, label] = 7
            assert places.setdefault(clock, label) == label
    assert len(set(places.values())) == len(places) == 12 and places[DOG] == DOG
    assert (state["left"] == 7).sum() == 10, "no clock is set again"
