import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.curves import coverage, separations
from tracemark.evaluators.stats.curve import fit_curve
from tracemark.evaluators.stats.curve_difference import difference, pack
from tracemark.evaluators.stats.curve_draws import Answers, Costs
from tracemark.evaluators.stats.scores import Scores
from tracemark.evaluators.stats.thresholds import threshold_allowing, tpr_bounds

COUNT = 100
IDS = list(range(COUNT))
NOISE = np.tile([-1.0, 1.0], COUNT // 2)
KEYS = np.arange(COUNT) // 2 % 10


def answers(strength, cost, hits, noise=0.0, keys=None):
    """The first `hits` of 100 texts are detected."""
    scores = Scores(IDS, np.ones(COUNT, bool), (np.arange(COUNT) < hits).astype(float), keys)
    return Answers(strength, scores, Costs(IDS, cost + noise * NOISE), 0.5)


def point(one, reference=None):
    return fit_curve([one], reference).points[0]


def width(found):
    return found.high - found.low


def test_between_strengths_the_probit_is_linear_in_the_log_of_the_cost():
    curve = fit_curve([answers(2, 0.4, 84), answers(1, 0.1, 16)], None)
    reading = curve.at(0.2)
    assert (reading.status, reading.tpr.value, reading.strength) == (
        "reached",
        pytest.approx(0.5),
        pytest.approx(math.sqrt(2)),
    )
    assert [(cost, tpr.value) for cost, tpr in curve.band(2)] == [
        pytest.approx((0.1, 0.16)),
        pytest.approx((0.4, 0.84)),
    ]


def test_a_budget_beyond_the_strengths_is_not_reached():
    curve = fit_curve([answers(1, 0.1, 16), answers(2, 0.4, 84)], None)
    low, high = curve.at(0.05), curve.at(0.5)
    assert (low.status, low.tpr, low.bounds) == ("too_costly", None, (0, pytest.approx(curve.points[0].tpr.high)))
    assert (high.status, high.tpr, high.bounds) == ("too_weak", None, (pytest.approx(curve.points[1].tpr.low), 1))
    assert pack(low) is None


def test_nothing_is_stronger_than_no_limit_or_than_a_point():
    for ladder in ([answers(1, 0.1, 16), answers(math.inf, 0.4, 84)], [answers(None, 0.4, 84)]):
        curve = fit_curve(ladder, None)
        reading, last = curve.at(0.5), curve.points[-1].tpr
        assert (reading.status, reading.strength) == ("within", None)
        assert (reading.tpr.value, *reading.bounds) == pytest.approx((0.84, last.low, last.high))
    assert curve.at(0.3).status == "too_costly"
    assert curve.band() == []


def test_the_interval_holds_the_error_in_quality_and_extrapolates_no_resample():
    exact, noisy = (
        fit_curve([answers(1, 0.1, 16, noise), answers(2, 0.4, 84, noise)], None).at(0.2) for noise in (0, 1)
    )
    assert noisy.tpr.value == pytest.approx(exact.tpr.value)
    assert noisy.tpr.low == 0 < exact.tpr.low
    assert exact.tpr.high < 0.7 < noisy.tpr.high


def test_noise_is_pooled_but_a_clear_fall_in_cost_earns_nothing():
    unclear = fit_curve([answers(1, 0.3, 60, 1), answers(2, 0.2, 50, -1)], None)
    assert [(each.fitted_cost, each.fitted_tpr) for each in unclear.points] == [pytest.approx((0.25, 0.55))] * 2
    looping = fit_curve([answers(1, 0.1, 16), answers(2, 0.4, 84), answers(4, -0.5, 100)], None)
    assert looping.at(0.2).tpr.value == pytest.approx(0.5)


def test_a_distortion_free_strength_costs_nothing_unless_it_has_one_key_or_its_cost_refutes_that():
    def curve(cost=0.1, keys=KEYS):
        return fit_curve([replace(answers(1, cost, 80, 1, keys), distortion_free=True), answers(2, 0.5, 95, 1)], None)

    free = curve()
    (cost, tpr), first = free.band()[0], free.points[0]
    assert (cost, first.cost.value, tpr.value) == pytest.approx((0, 0.1, 0.8))
    assert tpr.low == pytest.approx(stats.binomtest(80, COUNT).proportion_ci().low, abs=0.01)
    for measured in (curve(keys=None), curve(cost=0.4)):
        assert measured.at(0).status == "too_costly" and not measured.points[0].costs_nothing
    cheaper = fit_curve([replace(answers(1, 0.1, 80, 1, KEYS), distortion_free=True), answers(2, -0.1, 95, 1)], None)
    assert [each.fitted_cost for each in cheaper.points] == [0, 0]


@pytest.mark.parametrize("hits", [0, 50, 97, 100])
def test_a_rate_has_clopper_and_pearsons_bounds_as_tpr_or_as_cost(hits):
    exact = stats.binomtest(hits, COUNT).proportion_ci()
    one = answers(1, 0, hits)
    found = point(replace(one, costs=Costs(IDS, one.scores.values, limits=(0, 1))))
    assert (found.tpr.low, found.tpr.high) == pytest.approx(exact, abs=0.01)
    assert (found.cost.low, found.cost.high) == pytest.approx(exact, abs=0.015)


def test_a_cost_is_a_ratio_of_sums_paired_with_the_reference():
    rng = np.random.default_rng(0)
    prompts, own = 10 * rng.normal(size=COUNT), rng.normal(size=COUNT)
    reference = Costs(IDS[::-1], prompts[::-1])
    found = point(replace(answers(1, 0, 50), costs=Costs(IDS, prompts + own)), reference).cost
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(own, 0).confidence_interval(), abs=0.025)
    weighted = Costs([0, 1, 2], np.array([1, 9, np.nan]), np.array([1, 3, 5]))
    assert point(replace(answers(1, 0, 50), costs=weighted)).cost.value == 2.5


def test_the_interval_of_a_cost_over_keys_is_students():
    keys, means = np.arange(COUNT) % 5, np.array([0, 1, 2, 3, 5.0])
    found = point(answers(1, means[keys], 50, keys=keys)).cost
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval(), abs=0.35)


def test_keys_that_differ_widen_the_tpr():
    alike, apart = (point(answers(1, 0, 50, keys=keys)).tpr for keys in (np.arange(COUNT) % 10, np.arange(COUNT) // 10))
    assert width(apart) > 2.5 * width(alike)


def test_a_measured_threshold_widens_the_tpr_as_in_a_row():
    rng = np.random.default_rng(0)
    test = Scores(IDS, np.ones(COUNT, bool), rng.normal(2.5, 1, COUNT))
    for count in (100, 500):
        basis = Scores(range(count), np.zeros(count, bool), rng.normal(size=count))
        threshold = threshold_allowing(basis, count // 100 - 1)
        found = point(Answers(1, test, Costs(IDS, NOISE), threshold, basis)).tpr
        assert (found.low, found.high) == pytest.approx(tpr_bounds(test, basis, 0.01, threshold)[:2], abs=0.03)


def test_texts_without_a_score_or_a_cost_improve_nothing():
    one = answers(1, 0, 100)
    gaps = np.where(np.arange(COUNT) < 20, np.nan, 0)
    one = replace(one, scores=replace(one.scores, values=gaps + 1), costs=Costs(IDS, gaps, limits=(0, 1)))
    found = point(one)
    assert (found.tpr.value, found.cost.value) == (0.8, 0)
    assert found.cost.high > 0.2


def test_one_prompt_bounds_nothing():
    ladder = [
        Answers(each, Scores([0], np.ones(1, bool), np.ones(1)), Costs([0], np.array([each])), 0) for each in (1, 2)
    ]
    assert fit_curve(ladder, None).at(1.5).bounds == (0, 1)


def test_answers_that_make_no_curve_are_refused():
    for ladder, message in (
        ([], "needs watermarked texts"),
        ([answers(1, 0, 5), answers(1, 0, 5)], "strength of its own"),
        ([answers(1, np.nan, 5)], "no text has a measured cost"),
        ([answers(1, np.inf, 5)], "infinite"),
    ):
        with pytest.raises(ValueError, match=message):
            fit_curve(ladder, None)


def test_differences_are_paired_by_the_name_of_the_prompt():
    better, worse = answers(1, 0, 60), answers(1, 0, 50)
    reordered = replace(worse, scores=replace(worse.scores, ids=IDS[::-1], values=worse.scores.values[::-1]))
    strangers = replace(worse, scores=replace(worse.scores, ids=[f"other {each}" for each in IDS]))
    first, *others = (pack(fit_curve([each], None).at(1)) for each in (better, worse, reordered, strangers))
    paired, again, unpaired = (difference(first, other) for other in others)
    assert paired == again
    assert paired.value == unpaired.value == pytest.approx(0.1)
    assert paired.separated
    assert unpaired.low < 0
    assert not unpaired.separated
    assert difference(first, first).p_value == 1


@pytest.mark.parametrize(("process", "prompts", "keys", "negatives"), [("bias", 32, 16, 0), ("sure", 100, 8, 700)])
def test_simulated_intervals_cover(process, prompts, keys, negatives):
    count, held, mean_width = coverage(process, prompts, keys, negatives, trials=30)
    assert count > 75
    assert held >= 0.94
    assert mean_width < 0.85


def test_a_stronger_copy_lies_on_the_same_curve_and_a_worse_watermark_does_not():
    assert separations("sure", 100, trials=12)[1] <= 0.05
    assert separations("sure", 100, trials=4, gain=0.6)[1] > 0.7
