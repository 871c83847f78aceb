import numpy as np
import pytest
from scipy import special, stats

from tests.conftest import quick
from tracemark.evaluators.report.load.rows import Result
from tracemark.evaluators.report.load.runs import Run
from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.sides import side, worst_key
from tracemark.evaluators.stats.comparison import holm, lead
from tracemark.evaluators.stats.intervals import fields, rate
from tracemark.evaluators.stats.scores import Scores

TPR = "tpr_at_1pct"


def entry(hits, spread):
    """Of [keys, prompts] hits: one run whose keys share out the prompts, or a run for each key on the same ones."""
    keys, count = hits.shape
    parts = (
        [(0, hits.flatten(), np.repeat(range(keys), count))] if spread else [(*each, None) for each in enumerate(hits)]
    )
    results = []
    for index, own, indices in parts:
        arms = {"a": {"conditions": {}, "method": {}, "seeds": {"key": "k", "key_index": index}}}
        row = {"experiment": "watermark", "arm": "a", **fields(TPR, rate(own))}
        run = Run(None, "", {"rows": [row], "arms": arms, "provenance": {"corrections": []}})
        run.scores = {0: Scores(range(len(own)), np.ones(len(own), bool), own * 1.0, indices)}
        results.append(Result(run, 0))
    return LeaderboardEntry(results)


@pytest.mark.parametrize("spread", [True, False])
@pytest.mark.parametrize("keys", quick([3, 16], 3))
def test_equal_methods_are_seldom_called_different(keys, spread):
    """A key moves the rate by a standard normal in log-odds."""
    random, count = np.random.default_rng(keys), 20 if keys == 3 else 6

    def called(gap):
        prompts = random.normal(size=(keys if spread else 1, count))
        chances = (special.expit(shift + prompts + random.normal(size=(keys, 1))) for shift in (gap, -gap))
        return lead(*(side(entry(random.random(each.shape) < each, spread), TPR) for each in chances)).p_value < 0.05

    assert sum(called(0) for _ in range(1000)) <= 70
    assert sum(called(4) for _ in range(20)) >= 15, "and different ones are"


def test_where_keys_rule_the_test_is_students_paired_one():
    means = np.array([[0.35, 0.7, 0.72, 0.9], [0.3, 0.4, 0.7, 0.5]])
    first, second = (entry(np.arange(500) < 500 * each[:, None] - 0.5, True) for each in means)
    found, expected = lead(side(first, TPR), side(second, TPR)), stats.ttest_rel(*means)
    assert (found.low, found.high, found.p_value) == pytest.approx((*expected.confidence_interval(), expected.pvalue))
    assert (first.values["n_keys"], worst_key(first, TPR), found.separated) == (4, 0.35, False)


def test_a_sweep_of_keys_widens_an_entrys_interval():
    means = np.array([0.45, 0.5, 0.56])
    swept = entry(np.arange(100) < 100 * means[:, None] - 0.5, False)
    reach = np.hypot(swept.means[f"{TPR}_hi"] - means.mean(), stats.t.ppf(0.975, 2) * stats.sem(means))
    assert swept.values[f"{TPR}_hi"] == pytest.approx(means.mean() + reach) and worst_key(swept, TPR) == 0.45


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5]) and holm([]) == []
