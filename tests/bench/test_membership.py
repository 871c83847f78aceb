from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.stubs import synthetic
from tracemark.bench.attribution import strangeness
from tracemark.bench.attribution.membership import NONE_RATE, cross_conformal, membership_p_values


def test_the_distance_is_mahalanobis_under_a_ridge():
    rng = np.random.default_rng(0)
    own, new = rng.normal(size=(5, 8)) * np.arange(1, 9), rng.normal(size=(3, 8))
    scale = np.sqrt((5 * own.var(0) + 4 * np.median(own.var(0))) / 8)
    covariance = np.cov(own.T, bias=True) + strangeness.RIDGE * np.diag(scale**2)
    expected = [gap @ np.linalg.solve(covariance, gap) for gap in new - own.mean(0)]
    assert np.exp(strangeness.log_distance(own)(new)) == pytest.approx(expected, rel=1e-5)


def test_a_p_value_is_a_rank_within_each_fold():
    held_out = [np.array([1.0, 3.0]), np.array([10.0, 30.0])]
    new = [np.array([0.0, 2.0, 3.0]), np.array([0.0, 20.0, 40.0])]
    assert cross_conformal(held_out, new, 1.0, 0.02) == pytest.approx([5 / 5, 3 / 5, 2 / 5])


def test_beyond_every_reference_students_tail_reaches_the_rate_and_no_further():
    own = np.array([-1.0, 0.0, 1.0])
    variance = (2 + 8 * 2.0**2) / 10  # two degrees of freedom from the references, and eight from the prior
    new = np.array([1.01, stats.t.isf(0.1, 10) * np.sqrt(variance * (1 + 1 / 3)), 1000])
    assert cross_conformal([own], [new], 2.0, 0.02) == pytest.approx([1 / 4, 0.1, 0.02])


@pytest.mark.parametrize("count", [3, 8, 20, 60])
def test_a_models_own_are_seldom_rejected_whatever_the_number_of_references(count):
    new = synthetic(100, 1000)
    rejected = [membership_p_values(new, [synthetic(count, seed)]) <= NONE_RATE for seed in range(20)]
    assert np.mean(rejected) <= 0.05


def test_repeated_references_do_not_make_the_models_own_look_strange():
    repeated = synthetic(21, 0)[np.tile(np.arange(21), 6)]
    assert np.mean(membership_p_values(synthetic(200, 1), [repeated]) <= NONE_RATE) < 0.1


def test_another_tokenizer_rules_a_model_out():
    own = replace(synthetic(20, 0), settings={"tokenizer": "one"})
    assert membership_p_values(replace(own, settings={"tokenizer": "another"}), [own]).max() == 0
    assert membership_p_values(replace(own, settings={}), [own]).min() > NONE_RATE
