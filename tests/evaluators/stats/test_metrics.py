import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from evaluators.experiments.attribution.pooling import pooled_auc
from evaluators.stats.bootstrap import estimate, ratio_draws, weights
from evaluators.stats.metrics import Scores, auc_draws, evaluate, roc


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
    for name, rate in (("10pct", 0.1), ("5pct", 0.05), ("1pct", 0.01)):
        assert usual[f"tpr_at_{name}"] == pytest.approx(tpr[fpr <= rate].max())
        assert usual[f"fpr_at_{name}"] == pytest.approx(fpr[fpr <= rate].max())
        assert strict[f"tpr_at_{name}"] == pytest.approx(tpr[fpr < rate].max())


def test_each_resample_equals_scikit_learns_weighted_auc():
    test = normal(0, 30, digits=1)
    drawn = np.concatenate(list(weights(test.ids)))[:20]
    expected = [roc_auc_score(test.labels, test.values, sample_weight=row) for row in drawn]
    np.testing.assert_allclose(auc_draws(test)[:20], expected)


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


def test_a_calibrated_threshold_holds_its_rate_on_average(monkeypatch):
    monkeypatch.setattr("evaluators.stats.bootstrap.RESAMPLES", 0)
    reached = [evaluate(normal(n, 200), normal(1000 + n, 39), "calibration")["fpr_at_5pct"] for n in range(300)]
    assert np.mean(reached) == pytest.approx(0.05, abs=0.007)


def test_exact_p_values_set_their_own_thresholds():
    metrics = evaluate(scores(-np.log10([1e-5, 0.01, 0.02, 0.5]), [0.3] * 9 + [1.5]), None, "exact", published=4.5)
    assert [metrics[f"tpr_at_{name}"] for name in ("5pct", "1pct", "0p01pct")] == [0.75, 0.5, 0.25]
    assert (metrics["fpr_at_10pct"], metrics["fpr_at_1pct"], metrics["tpr"], metrics["fpr"]) == (0.1, None, 0.25, 0)


def test_an_unscored_text_counts_ranks_last_and_is_never_flagged():
    metrics = evaluate(scores([np.nan, 5], [-9] + [np.nan] * 9), None, "test_roc", published=-100)
    assert (metrics["n_positive"], metrics["n_unscored"]) == (2, 10)
    assert metrics["auc"] == (9 / 2 + 10) / 20
    assert (metrics["tpr_at_10pct"], metrics["tpr"], metrics["fpr"]) == (0.5, 0.5, 0.1)
    assert evaluate(scores([np.nan], [np.nan]), None, "test_roc")["auc"] is None


def test_a_perfect_sample_still_has_an_interval():
    metrics = evaluate(scores([9] * 20, [0] * 20), None, "exact")
    assert metrics["tpr_at_1pct_lo"] == pytest.approx(stats.binomtest(20, 20).proportion_ci(method="wilson").low)
    assert metrics["auc_lo"] == pytest.approx(stats.binomtest(20, 20).proportion_ci().low)
    assert evaluate(scores([9] * 19 + [1], [0] * 19 + [2]), None, "exact")["auc_lo"] <= metrics["auc_lo"]


def test_intervals_resample_prompts_not_texts():
    values = np.random.default_rng(0).normal(size=50)
    once = estimate("mean", ratio_draws(values, np.ones(50), range(50)))
    assert estimate("mean", ratio_draws(np.tile(values, 4), np.ones(200), [*range(50)] * 4)) == pytest.approx(once)
    assert once["mean_hi"] - once["mean_lo"] == pytest.approx(2 * 1.96 * stats.sem(values), rel=0.12)


def test_auc_intervals_cover_the_truth():
    truth = stats.norm.cdf(1 / np.sqrt(2))
    found = [estimate("auc", auc_draws(normal(seed, 40))) for seed in range(100)]
    assert 0.88 <= np.mean([each["auc_lo"] <= truth <= each["auc_hi"] for each in found]) < 1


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
