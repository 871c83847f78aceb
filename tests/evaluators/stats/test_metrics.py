from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.intervals import simulate
from tracemark.evaluators.experiments.attribution.open_set import _rejections
from tracemark.evaluators.experiments.attribution.pooling import pooled_auc
from tracemark.evaluators.stats.auc import auc, auc_difference, error_ratio
from tracemark.evaluators.stats.bootstrap import auc_draws, resamples
from tracemark.evaluators.stats.intervals import fields, rate, ratio
from tracemark.evaluators.stats.score_metrics import calibrated, evaluate, thresholds, validation
from tracemark.evaluators.stats.scores import Scores, roc


def scores(positives, negatives, ids=None):
    values = np.array([*positives, *negatives], float)
    return Scores(ids or list(range(len(values))), np.arange(len(values)) < len(positives), values)


def normal(seed, count, gap=1.0, digits=9):
    rng = np.random.default_rng(seed)
    return scores(rng.normal(gap, 1, count).round(digits), rng.normal(0, 1, count).round(digits))


@pytest.mark.parametrize("seed", range(6))
def test_metrics_equal_scikit_learns(seed):
    test = normal(seed, 100 + 20 * seed, digits=seed % 3)
    fpr, tpr, _ = roc_curve(test.labels, test.values, drop_intermediate=False)
    np.testing.assert_allclose(roc(test), [fpr, tpr])
    usual, strict = evaluate(test, None, "test_roc"), evaluate(test, None, "test_roc", strict=True)
    assert usual["auc"] == pytest.approx(roc_auc_score(test.labels, test.values))
    assert usual["accuracy"] == pytest.approx(((tpr + 1 - fpr) / 2).max())
    for name, level in (("10pct", 0.1), ("5pct", 0.05), ("1pct", 0.01)):
        assert usual[f"tpr_at_{name}"] == pytest.approx(tpr[fpr <= level].max())
        assert usual[f"fpr_at_{name}"] == pytest.approx(fpr[fpr <= level].max())
        assert strict[f"tpr_at_{name}"] == pytest.approx(tpr[fpr < level].max())


def test_each_resample_equals_scikit_learns_auc():
    test = normal(0, 30, digits=1)
    expected = [roc_auc_score(labels, values) for values, labels in islice(resamples(test), 20)]
    np.testing.assert_allclose(auc_draws(test)[1:21], expected)


@pytest.mark.parametrize("labels", [[True, False], [False, True]])
def test_tied_scores_are_never_split(labels):
    metrics = evaluate(Scores([0, 1], np.array(labels), np.array([0.5, 0.5])), None, "test_roc")
    assert (metrics["accuracy"], metrics["auc"]) == (0.5, 0.5)


def test_thresholds_come_from_calibration_data():
    calibration = scores([30, 40], range(1, 20))  # 19 negatives: 10% allows one above, so the threshold is 18
    metrics = evaluate(scores([17, 18, 18.5, 26], [0] * 8 + [19, 25]), calibration, "calibration")
    assert (metrics["tpr_at_10pct"], metrics["fpr_at_10pct"]) == (0.5, 0.2)
    assert metrics["accuracy"] == (1 / 4 + 9 / 10) / 2  # the threshold is midway between 19 and 30
    assert metrics["tpr_at_1pct"] is metrics["tpr_at_1pct_lo"] is metrics["fpr_at_5pct"] is None


def test_a_calibrated_threshold_holds_its_rate_on_average():
    reached = [stats.norm.sf(thresholds(normal(n, 39), "calibration")["5pct"]) for n in range(300)]
    assert np.mean(reached) == pytest.approx(0.05, abs=0.007)


def test_exact_p_values_set_their_own_thresholds():
    metrics = evaluate(scores(-np.log10([1e-5, 0.01, 0.02, 0.5]), [0.3] * 9 + [1.5]), None, "exact", published=4.5)
    assert [metrics[f"tpr_at_{name}"] for name in ("5pct", "1pct", "0p01pct")] == [0.75, 0.5, 0.25]
    assert (metrics["fpr_at_10pct"], metrics["fpr_at_1pct"], metrics["tpr"], metrics["fpr"]) == (0.1, None, 0.25, 0)


def test_a_perfect_sample_still_has_an_interval():
    metrics = evaluate(scores([9] * 20, [0] * 20), None, "exact")
    assert metrics["tpr_at_1pct_lo"] == pytest.approx(stats.binomtest(20, 20).proportion_ci().low)
    assert metrics["auc_lo"] == pytest.approx(stats.binomtest(20, 20).proportion_ci().low)
    assert evaluate(scores([9] * 19 + [1], [0] * 19 + [2]), None, "exact")["auc_lo"] <= metrics["auc_lo"]


def test_texts_of_one_prompt_count_together():
    hits, exact = np.arange(200) < 60, stats.binomtest(60, 200).proportion_ci()
    once, repeated = rate(hits), rate(np.tile(hits, 4), np.tile(np.arange(200), 4))
    assert (once.low, once.high) == pytest.approx(exact)
    assert (repeated.low, repeated.high) == pytest.approx(exact, abs=0.001)


def test_a_mean_has_students_interval_and_one_text_has_none():
    values = np.linspace(10, 20, 9)
    found = ratio(values)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert fields("x", ratio(np.array([3.0]))) == {"x": 3, "x_lo": None, "x_hi": None}
    assert ratio(np.zeros(20), limits=(0, 1)).high == pytest.approx(stats.binomtest(0, 20).proportion_ci().high)


def test_a_threshold_that_too_few_negatives_cannot_bound_leaves_the_tpr_unbounded():
    """All of 367 negatives lie below the true 1% threshold 2.501% of the time, and all of 368 do 2.476%."""
    test = scores([999] * 50, [0] * 50)
    few, enough = (evaluate(test, scores([], range(count)), "calibration") for count in (367, 368))
    assert (few["tpr_at_1pct"], few["tpr_at_1pct_lo"]) == (1, 0) and "1% FPR (it needs 368 " in few["unbounded"]
    assert enough["tpr_at_1pct_lo"] > 0.8 and enough["unbounded"] is None
    assert validation(normal(0, 100, 9), "calibration")["val/tpr_at_1pct_lo"] == 0


def test_the_bounds_of_a_tpr_mix_those_at_each_order_statistic():
    test, negatives = normal(0, 40, 2), np.sort(normal(1, 60, 0).values[60:])[::-1]
    found = evaluate(test, scores([], negatives), "calibration")
    hits, chances = [(test.values[:40] > each).sum() for each in (np.inf, *negatives)], stats.binom(60, 0.1).pmf
    above = sum(chances(k) * stats.binom.sf(hits[k] - 1, 40, found["tpr_at_10pct_lo"]) for k in range(60))
    below = sum(chances(k) * stats.binom.cdf(hits[k + 1], 40, found["tpr_at_10pct_hi"]) for k in range(60))
    assert (above, below) == pytest.approx((0.025, 0.025), abs=1e-5)


def test_an_open_sets_threshold_is_as_uncertain_as_any_other():
    own, test = np.arange(100.0), np.arange(100.0) - 50.5
    parts = {"calibration": [own[:, None], own[:, None]], "test": [own[:, None], test[:, None]]}
    scored = SimpleNamespace(scores=parts, prompts=lambda _: range(200), sources=lambda _: np.arange(200) // 100)
    found, direct = _rejections({}, scored, 1)[0], calibrated(scores(-test, -own), scores([], -own))
    names = [f"tpr_at_{name}{end}" for name in ("5pct", "1pct") for end in ("", "_lo", "_hi")]
    assert [found[name] for name in names] == pytest.approx([direct[f"calibrated_{name}"] for name in names])
    assert (found["tpr_at_1pct"], found["tpr_at_1pct_lo"]) == (0.51, 0) and found["unbounded"]


def test_comparisons_with_a_perfect_sample_keep_some_width():
    perfect, twin, weak = auc(normal(0, 32, 20)), auc(normal(1, 32, 20)), auc(normal(2, 32))
    lead, share = auc_difference(perfect, twin), error_ratio(perfect, weak)
    assert (-lead.low, lead.high) == pytest.approx([stats.binomtest(0, 32).proportion_ci().high] * 2)
    assert share.value == 0 and share.high > lead.high / (1 - weak.value)
    assert error_ratio(weak, perfect) is None


@pytest.mark.parametrize(
    ("case", "size", "widest"),
    [
        ("AUC", 128, None),
        ("`exact`, d′ = 2.5", 32, 1.5),
        ("`calibration` on 100, d′ = 2.5", 700, None),
        ("`test_roc`, three texts a prompt", 128, 1.5),
        ("Task", 128, 1.5),
        ("Perplexity", 32, 1.5),
        ("Paired AUC", 128, 1.5),
        ("Lead in TPR at 1%, `calibration` on 2,000", 128, 1.5),
    ],
)
def test_intervals_cover_the_truth(case, size, widest):
    """The short form of the benchmark. In 150 trials, a true 95% shows under 90% about once in 300 seeds."""
    coverages, widths = zip(*simulate(case, size, 150).values(), strict=True)
    assert min(coverages) >= 0.9 and max(widths) <= (widest or np.inf)


def test_pooling_follows_the_closed_form_and_survives_one_enormous_score():
    spread = stats.norm.ppf((np.arange(200) + 0.5) / 200)
    test = scores(spread + 0.2, spread - 0.2)
    draws = pooled_auc(test, 100, [1, 4, 16])[1]
    assert draws[0, 0] == pytest.approx(roc_auc_score(test.labels, test.values))
    np.testing.assert_allclose(draws[0], stats.norm.cdf(0.4 * np.sqrt(np.array([1, 4, 16]) / 2)), atol=0.025)
    assert draws[1:, 2].std() > 0.03  # 200 responses, not 1,200 pools, set the uncertainty
    test.values[:8] = -1e12
    assert pooled_auc(test, 2, [32])[1][0, 0] > 0.85


def test_the_pools_auc_is_scikit_learns_with_ties():
    values, labels = np.random.default_rng(0).integers(0, 4, 40).astype(float), np.arange(40) % 3 == 0
    pools, draws = pooled_auc(Scores(list(range(40)), labels, values), 2, [1, 3])
    assert draws[0] == pytest.approx([roc_auc_score(each.labels, each.values) for each in pools], abs=1e-12)
