"""Each job of a sweep is a W&B run of its own, and says whether its key was public."""

from pathlib import Path

import pytest

from tests.conftest import Run, forked
from tests.evaluators.runtime.test_tracking import leet

JOB = "experiment=watermark", "model=tiny", "length.tokens=16", "data.limit=2", "human_texts=0", "judge.path=null"


def test_a_given_id_is_numbered_and_the_public_key_is_tagged(monkeypatch, no_key):
    monkeypatch.setenv("WANDB_RUN_ID", "given")
    done = forked("run", "-m", *JOB, "seed=0,1", "hydra.sweep.dir=sweep")
    assert done.returncode == 0, done.stderr
    folders = sorted(Path("sweep").glob("*/wandb/offline-run-*"))
    assert [folder.name.partition("-given")[2] for folder in folders] == ["-0", "-1"]
    assert leet("summary", "sweep/0/wandb", "--keys", "*")["summary"]["public_key"] is True
    assert b"public key" in next(folders[0].glob("*.wandb")).read_bytes()
    assert Run("sweep/0").results["provenance"]["public_key"] is True


@pytest.mark.parametrize("name", ["WANDB_SWEEP_ID", "WANDB_RESUME_FROM", "WANDB_LAUNCH"])
def test_a_variable_that_makes_one_run_of_all_is_refused(command, monkeypatch, name):
    monkeypatch.setenv(name, "given")
    assert name in command("run", "-m", *JOB, "seed=0,1").error
    assert not Path("outputs").exists()


def test_a_secret_key_is_recorded_as_such_and_no_key_not_at_all(run, monkeypatch):
    monkeypatch.setenv("TRACEMARK_KEY", "a secret of my own")
    assert run(*JOB).results["provenance"]["public_key"] is False
    assert "public_key" not in run("experiment=generate", "data.limit=1").results["provenance"]
