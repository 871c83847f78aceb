"""The parity detectors on long texts, against whole-number arithmetic and naive loops."""

import numpy as np
import pytest
from scipy import stats

from tracemark.bench.hashing import generator
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.parity import Parity, UnkeyedParity
from tracemark.bench.watermarks.tails import alternation_tail, pattern_tail, signed_sum_tail

KEY = Key("test key")


@pytest.mark.parametrize(
    "sizes",
    [[1] * 700 + [2] * 150 + [7] * 20 + [90, 400], [700] * 5 + [701] * 4, [3000, 1, 1, 1], [2000]],
    ids=["prose", "loop", "one token", "one term"],
)
def test_a_long_signed_sums_tail_is_exact_out_to_its_end(sizes):
    ways = np.array([1] + [0] * sum(sizes), object)
    for size in sizes:
        ways[size:] = ways[size:] + ways[:-size]
    reached = [k for k in np.flatnonzero(ways) if 2 * k >= sum(sizes)]
    for k in {*reached[:: len(reached) // 8 + 1], *reached[-2:]}:
        expected = ways[k:].sum() / 2 ** len(sizes)
        assert signed_sum_tail(np.array(sizes), 2 * k - sum(sizes)) == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_long_patterns_tail_is_exact():
    for count in (0, 100, 187, 188, 230, 600, 1200):
        assert alternation_tail(1500, 4, count) == pytest.approx(pattern_tail(1500, 4)[count], rel=1e-8, abs=0)
    assert alternation_tail(1500, 4, 1497) < 1e-300
    for count in (0, 49_000, 49_999, 50_500, 55_000):
        expected = stats.binom.sf(count - 1, 99_999, 0.5)
        assert alternation_tail(100_000, 2, count) == pytest.approx(expected, rel=1e-8, abs=0)


def test_the_window_detector_equals_its_definition_on_a_long_text():
    ids = np.random.default_rng(0).permutation(np.arange(700) % 90)
    phase = 1 - 2 * (np.arange(700) % 2)
    decoys = generator("decoy keys").integers(2, size=(90, 1999), dtype=np.int8) * 2 - 1
    texts = [Parity().matches(KEY, ids), *(decoys[ids].T * phase)]
    own, *others = (np.mean(np.convolve(marks, np.ones(8), "valid") ** 2) / 8 for marks in texts)
    found = Parity().detectors()[2].test(KEY, ids)
    assert found.score == pytest.approx(own) and found.p_value == (1 + sum(each >= own for each in others)) / 2000


def test_the_unkeyed_default_finds_either_phase_pays_for_both_and_ignores_a_loop():
    default, z, _ = UnkeyedParity().detectors()
    for start, sign in ((100, 1), (101, -1)):
        ids = range(start, start + 32)
        assert default.test(KEY, ids).p_value == pytest.approx(2 * 2.0**-32, abs=0)
        assert z.test(KEY, ids).score == pytest.approx(sign * 32**0.5)
    assert default.test(KEY, [4, 5] * 50).p_value == pytest.approx(0.5)
    assert not default.valid and not default.exact  # with no key, there is no null over keys
