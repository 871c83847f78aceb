"""`detector=scan`: its p-value over keys, and its span against planted ones."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Rule
from tracemark.bench.watermarks.checksum import Checksum
from tracemark.bench.watermarks.clocks import Clocks
from tracemark.bench.watermarks.detectors import Cells, Detector, Evidence, distinct_binomial
from tracemark.bench.watermarks.gumbel import PositionNoise
from tracemark.bench.watermarks.habits import habits_of
from tracemark.bench.watermarks.keys import Key, below, lookup, mix
from tracemark.bench.watermarks.pairs import Pairs
from tracemark.bench.watermarks.parity import Parity, UnkeyedParity
from tracemark.bench.watermarks.scan import scan_for, stretches
from tracemark.bench.watermarks.token_list import TokenList

KEY, VOCABULARY = Key("scan"), 4000


class Slots(Rule):
    """A user's rule that goes by position, and whose detector tries only the text's own phase."""

    period: int

    def cells(self, key, ids):
        slots = np.arange(len(ids)) % self.period
        green = below(mix(lookup(key, "slot", slots) + lookup(key, "token", ids)), 0.5)
        return Cells(ids * self.period + slots, green)

    def detectors(self):
        return [distinct_binomial(self.cells, 0.5)]


RULES = [TokenList(), Pairs(), Parity(), Checksum(), PositionNoise(), Clocks(common=0, subkeys=2), Slots(period=3)]
NAMES = [type(rule).__name__ for rule in RULES]


def scan_of(*detectors):
    return scan_for("mine", detectors, None)


def planted(rule, before, length, after):
    """Random tokens around a run of green ones, whose positions count from its own start."""
    random = np.random.default_rng(before)
    run = random.integers(VOCABULARY, size=length)
    if isinstance(rule, Clocks):  # its test weighs how short each clock is
        run = random.permutation(rule.uniforms(KEY, np.arange(1), np.arange(VOCABULARY))[0].argsort()[:400])[:length]
    while (red := np.flatnonzero(~rule.cells(KEY, run).green[2:]) + 2).size:
        run[red] = random.integers(VOCABULARY, size=len(red))
        if isinstance(rule, Pairs | Checksum):  # a new token changes its neighbours' colours, so mend from the left
            while not rule.cells(KEY, run).green[red[0]]:
                run[red[0]] = random.integers(VOCABULARY)
    return np.r_[random.integers(VOCABULARY, size=before), run, random.integers(VOCABULARY, size=after)]


@pytest.mark.parametrize("rule", [*RULES, Slots(period=1000)], ids=[*NAMES, "no period"])
def test_a_planted_span_is_found_off_the_grid_and_out_of_phase(rule):
    found = scan_of(*rule.detectors()).test(KEY, planted(rule, 211, 150, 300))
    assert found.p_value < 1e-3 and found.span == pytest.approx((211, 361), abs=10)
    assert not found.marks[: found.span[0]].any() and not found.marks[found.span[1] :].any()


def test_a_span_whose_p_value_is_below_any_float_is_still_located():
    found = scan_of(*Parity().detectors()).test(KEY, planted(Parity(), 1001, 3000, 900))
    assert found.p_value < 1e-290 and found.span == pytest.approx((1001, 4001), abs=12)


def test_the_p_value_is_the_best_stretchs_times_their_number_and_the_margin():
    ids, (default, _) = planted(TokenList(), 20, 50, 80), TokenList().detectors()
    tried = [(0, 150), (0, 64), (32, 96), (64, 128), (86, 150), (0, 128), (22, 150)]
    least = min(default.over_keys.test(KEY, ids[start:stop]).p_value for start, stop in tried)
    found = scan_of(default).test(KEY, ids)
    assert found.p_value == pytest.approx(40 * 7 * least, rel=1e-9) and found.span not in tried
    assert found.score == pytest.approx(-math.log10(40 * 7 * least))


def test_a_short_text_is_one_stretch():
    ids, (default, _) = planted(TokenList(), 0, 40, 0), TokenList().detectors()
    assert scan_of(default).test(KEY, ids).p_value == default.test(KEY, ids).p_value


@pytest.mark.parametrize("rule", RULES, ids=NAMES)
def test_p_values_hold_over_keys_on_repetitive_text(rule):
    random = np.random.default_rng(0)
    loop = np.r_[np.tile(np.arange(6), 12), np.tile(np.arange(10, 35), 3)]
    over_keys = scan_of(*rule.detectors()).over_keys
    for ids in (loop, random.zipf(1.3, 200) % 250):
        low = sum(over_keys.test(Key(f"key {index}"), ids).p_value <= 0.2 for index in range(60))
        assert stats.binom.sf(low - 1, 60, 0.2) > 0.01


@pytest.mark.parametrize(
    ("rule", "period"),
    [*zip(RULES, [1, 1, 1, 1, 1, 1, 3], strict=True), (Slots(period=40), 40), (Slots(period=1000), None)],
)
def test_a_rules_period_is_learnt_from_its_marks_or_its_scores(rule, period):
    exact = rule.detectors()[0].over_keys
    unmarked = replace(exact, statistic=lambda key, ids: replace(exact.statistic(key, ids), marks=0 * ids))
    assert habits_of(exact, 256).period == habits_of(unmarked, 256).period == period


@pytest.mark.parametrize("period", [1, 3, 100_000])
def test_the_stretches_cover_each_phase_and_grow_linearly(period):
    few, many = (stretches(tokens, period, 512) for tokens in (1000, 10_000))
    assert len(many) < 13 * len(few)
    starts = {start for start, _ in few}
    assert all(starts.intersection(range(true, true + 33, period)) for true in range(900))


@pytest.mark.parametrize("by_position", [False, True])
def test_a_message_is_read_from_the_span_unless_it_depends_on_where_that_starts(by_position):
    exact = TokenList().detectors()[0].over_keys

    def statistic(key, ids):
        slots = np.arange(len(ids)) % 8 if by_position else ids // 2 % 8
        bits = np.bincount(slots, ids % 2 - 0.5, 8) > 0
        return replace(exact.statistic(key, ids), message=int(bits @ 2 ** np.arange(8)))

    ids = planted(TokenList(), 300, 300, 300)
    ids = np.r_[ids[:300] // 2 * 2, [each for each in ids[300:600] if each % 2], ids[600:] // 2 * 2]
    assert statistic(KEY, ids).message == 0
    assert scan_of(Detector.with_exact_null(statistic)).test(KEY, ids).message == (None if by_position else 255)


def test_no_key_and_no_valid_p_value_are_refused():
    for detectors in (UnkeyedParity().detectors(), TokenList().detectors()[1:]):
        with pytest.raises(TracemarkError, match="needs a p-value that is valid over keys, and watermark=mine has"):
            scan_of(*detectors)
    with pytest.raises(TracemarkError, match="the same scores under any key"):
        scan_of(distinct_binomial(UnkeyedParity().cells, 0.5)).test(KEY, np.arange(100))


def test_a_detector_that_gives_nan_is_named():
    broken = Detector("broken", lambda key, ids: Evidence(0.0, math.nan, 1, 0 * ids), None, valid=True)
    with pytest.raises(TracemarkError, match="detector=broken gave NaN"):
        scan_of(broken).test(KEY, np.arange(100))
