from itertools import pairwise

import numpy as np
import pytest

from tests.stubs import synthetic
from tracemark.bench.attribution import trajectories as module
from tracemark.bench.attribution.features import DDM, Confidence, Effects, Filtered, History
from tracemark.bench.attribution.summaries import Summaries
from tracemark.bench.attribution.trajectories import Trajectories

CONFIDENCE = [[0.3, 0.9, 0.2, 0.1], [0.4, 0.8, 0.3, 0.7], [0.6, 0.85, 0.5, 0.7], [0.7, 0.8, 0.9, 0.75]]
WORKED = Trajectories(np.array([CONFIDENCE], np.float32), np.array([[2, 0, 3, 1]]))


def test_the_worked_example():
    shared = [[0, 0, 0, 0], [0, -2, 0, -0.5], [0.5, 2, 0, 0]]
    assert DDM().extract(WORKED)[0].tolist() == [*shared, [2, -2, 10, 2]]
    assert DDM(variant="released").extract(WORKED)[0].tolist() == [*shared, [2, -2, 0.5, 2]]
    assert Filtered().extract(WORKED)[0, 1] == pytest.approx([0, 0.8, 0, 0.7])
    assert History().extract(WORKED)[0].tolist() == [[0, 1, 0, 0], [0, 1, 0, 1], [1, 1, 0, 1], [1, 1, 1, 1]]
    np.testing.assert_allclose(Confidence().extract(WORKED)[0], CONFIDENCE, rtol=1e-6)


def test_a_tolerance_turns_small_changes_into_ties():
    assert DDM(tolerance=0.06).extract(WORKED)[0, 2:].tolist() == [[0, 0, 0, 0], [2, 0, 0.5, 0]]


def naive_ddm(confidence, commit_step, variant, alpha, beta, gamma):
    ddm = np.zeros_like(confidence)
    for i in range(1, len(confidence)):
        signs = []
        for p in np.flatnonzero(commit_step < i):
            ddm[i, p] = gamma * (sign := np.sign(confidence[i, p] - confidence[i - 1, p]))
            signs += [sign] if sign else []
        if signs:
            suffix = 1 + next((n for n, (a, b) in enumerate(pairwise(signs[::-1])) if a == b), len(signs) - 1)
            mixed = len(set(signs)) == 2 if variant == "paper" else suffix % 2 == 0
            ddm[i, commit_step == i] = alpha if mixed else beta * signs[-1]
    return ddm


@pytest.mark.parametrize("variant", ["paper", "released"])
def test_ddm_equals_a_naive_loop_with_ties_and_joint_commits(variant, monkeypatch):
    monkeypatch.setattr(module, "CHUNK_CELLS", 7 * 81)
    confidence = synthetic(100, 0, steps=9, levels=4).confidence
    sets = Trajectories(confidence, np.random.default_rng(1).integers(0, 9, (100, 9)))
    expected = [naive_ddm(*pair, variant, 7, 0.25, 3) for pair in zip(confidence, sets.commit_step, strict=True)]
    feature = DDM(variant=variant, effects=Effects(alpha=7, beta=0.25, gamma=3))
    np.testing.assert_array_equal(feature.flat(sets), np.reshape(expected, (100, -1)))


def test_summaries_by_hand_and_at_certainty():
    summaries = Summaries().extract(WORKED)[0]
    assert summaries[:4].tolist() == [2, 0, 3, 1]
    assert summaries[4:8] == pytest.approx(np.log([0.6, 0.9, 0.9, 0.7]))
    assert summaries[8] == pytest.approx(np.log(0.3 / 0.7))
    assert np.isfinite(Summaries().extract(synthetic(5, 0, levels=1))).all()
    assert np.isfinite(Summaries().extract(synthetic(5, 0, steps=1))).all()
