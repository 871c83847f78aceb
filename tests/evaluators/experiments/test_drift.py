import numpy as np
import pytest
from scipy.special import logit

from tests.conftest import quick
from tracemark.bench.attribution.trajectories import Trajectories, load_trajectories

JOB = ["experiment=attribution", "scenario=ira", "trainer.max_steps=1", "length.tokens=8", "data.limit=4"]


def saved(result):
    files = sorted((result.folder / "trajectories").rglob("*.npz"))
    return {str(file.relative_to(result.folder)): load_trajectories(file).confidence for file in files}


@pytest.mark.parametrize(
    "change", quick(["decoding.temperature=1.0", "trainer.max_steps=2"], "decoding.temperature=1.0")
)
def test_a_drift_changes_the_test_responses_alone(run, change):
    before, drifting = run(*JOB), run(*JOB, f"drift='{change}'")
    after = saved(run(*{each.partition("=")[0]: each for each in (*JOB, change)}.values()))
    assert len(after) >= 4
    for name, found in saved(drifting).items():
        assert not np.array_equal(after[name], saved(before)[name])
        np.testing.assert_array_equal(found, (after if "test" in name else saved(before))[name])
    assert drifting.rows[0]["drift"] == change and drifting.rows[0]["arm"] != before.rows[0]["arm"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["drift='length.tokens=16'"], "drift cannot change length.tokens"),
        (["drift='seed=1'", "protocol=paper"], "protocol=disjoint"),
        (["drift='data.seed=1 data.limit=60'"], "test prompts are ones that were tuned"),
        (["drift='decoding.heat=1'"], "decoding.heat"),
    ],
)
def test_a_drift_that_would_mislead_is_refused(command, given, cause):
    assert cause in command("run", *JOB, "model=tiny", "logger=none", *given).error


def test_other_experiments_refuse_them(command):
    assert "belong to" in command("run", "experiment=generate", "model=tiny", "confidence_noise=1").error


def test_noise_has_its_deviation_in_log_odds_and_follows_its_sample():
    confidence, steps = np.full((50, 20, 20), 0.3, np.float32), np.tile(np.arange(20), (50, 1))
    plain = Trajectories(confidence, steps, np.arange(50), token_logprob=np.log(confidence[:, 0]), source="a")
    noisy = plain.noisy(0.5)
    assert (logit(noisy.confidence) - logit(0.3)).std() == pytest.approx(0.5, rel=0.02)
    np.testing.assert_allclose(np.exp(noisy.token_logprob), noisy.confidence.diagonal(axis1=1, axis2=2), rtol=1e-5)
    np.testing.assert_array_equal(plain[7:9].noisy(0.5).confidence, noisy.confidence[7:9])
    other = Trajectories(confidence, steps, np.arange(50), source="b").noisy(0.5)
    assert abs(np.corrcoef(other.confidence.ravel(), noisy.confidence.ravel())[0, 1]) < 0.03
