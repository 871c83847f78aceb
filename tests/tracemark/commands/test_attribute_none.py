"""`attribute` answers "none of these" by default."""

from dataclasses import replace

import numpy as np
import pytest

import tracemark
from tests.stubs import synthetic
from tracemark.bench.errors import TracemarkError

STEPS = 12


def written(count, seed, shift):
    return synthetic(count, seed, shift, steps=STEPS)


def noise(count):
    rng = np.random.default_rng(9)
    return replace(written(count, 9, 0), confidence=rng.random((count, STEPS, STEPS), np.float32))


def references(count):
    return {"a": written(count, 0, -4), "b": written(count, 1, -3)}


def share_rejected(*arguments, **keywords):
    return np.mean([each.model is None for each in tracemark.attribute(*arguments, **keywords)])


@pytest.mark.parametrize("calibrated", [False, True])
def test_the_command_rejects_noise_and_a_stranger_and_names_a_candidates_own(command, calibrated):
    sets = references(60) | {"a2": written(20, 2, -4), "b2": written(20, 3, -3)}
    parts = noise(40), written(40, 4, -6), written(200, 5, -3)
    sets["new"] = tracemark.Trajectories(
        np.concatenate([each.confidence for each in parts]), np.concatenate([each.commit_step for each in parts])
    )
    for name, each in sets.items():
        each.save(f"{name}.npz")
    flags = ["--calibration=a=a2.npz", "--calibration=b=b2.npz"] if calibrated else []
    lines = command("attribute", "new.npz", "--reference=a=a.npz", "--reference=b=b.npz", *flags).lines
    models = [line["model"] for line in lines]
    assert models[:80] == [None] * 80
    assert models[80:].count("b") >= 190
    assert list(lines[0]) == ["id", "scores", "model"] + ["p_value"] * calibrated


@pytest.mark.parametrize("scorer", ["gta", "blackbox", "distance", "logistic"])
def test_noise_is_rejected_whichever_scorer_runs(scorer):
    assert share_rejected(noise(40), references(20), attribution=scorer) == 1


def test_a_few_references_still_name_a_candidate_and_reject_noise(caplog):
    assert share_rejected(noise(40), references(5)) == 1
    assert "may not tell" not in caplog.text
    assert share_rejected(noise(40), references(4)) == 1
    assert "4 references may not tell this model from noise" in caplog.text
    assert share_rejected(written(100, 2, -3), references(4)) <= 0.05
    with pytest.raises(TracemarkError, match="Give at least 3"):
        tracemark.attribute(noise(1), references(2))


def test_without_confidences_the_tokens_and_the_order_reject_noise():
    rng = np.random.default_rng(0)

    def answers(count, vocabulary, in_blocks):
        keys = rng.random((count, 16)) + in_blocks * (np.arange(16) // 4)
        return {"commit_step": keys.argsort(1).argsort(1), "token_ids": rng.integers(0, vocabulary, (count, 16))}

    known = {"a": answers(40, 50, True), "b": answers(40, 60, True)}
    assert share_rejected(answers(40, 50_000, True), known) == 1
    assert share_rejected(answers(40, 50, False), known) == 1
    assert share_rejected(answers(200, 50, True), known) <= 0.05


def test_the_rate_can_be_set_as_far_as_the_references_resolve_it():
    assert 0.3 < share_rejected(written(200, 2, 5), references(60) | {"c": written(60, 3, 5)}, none_rate=0.5) < 0.7
    with pytest.raises(TracemarkError, match="at least 999"):
        tracemark.attribute(noise(1), references(60), none_rate=0.001)
    with pytest.raises(TracemarkError, match="shares trajectories"):
        tracemark.attribute(noise(1), references(20), calibration=references(20))


def test_calibration_lets_a_scorer_that_runs_models_reject_what_the_references_cannot():
    class Knows(tracemark.Scorer):
        """Like replay, it knows the author of a trajectory that looks like any other."""

        runs_models = True

        def learn(self, candidates, feature, workspace):
            return tracemark.Fitted(
                lambda observed: np.tile([0.0, -1.0], (len(observed), 1)) - (observed.id == "relative")[:, None]
            )

    def by(author, count, seed):
        return replace(written(count, seed, 0), id=np.full(count, author))

    known, further = ({name: by(name, 40, seed + (name == "b")) for name in "ab"} for seed in (0, 2))
    how = {"attribution": Knows(), "weights": dict.fromkeys("ab", "tiny"), "none_rate": 0.05}
    assert share_rejected(by("relative", 40, 4), known, **how) < 0.2
    assert share_rejected(by("relative", 40, 4), known, calibration=further, **how) == 1
    assert share_rejected(by("a", 40, 4), known, calibration=further, **how) < 0.2
