"""A run that is cut short goes on from its stored work."""

import errno
import json
import os
import signal
from functools import partial
from pathlib import Path

import numpy as np

from tests.conftest import Run, forked

SMALL = ["model=tiny", "logger=none", "length.tokens=8", "data.limit=6", "trainer.max_steps=4", "batch_size=2"]


def kill_in(stage):
    """At the stage's second file, once it is written but not yet moved into place."""
    real, seen = Path.replace, []

    def replace(self, target):
        if stage in str(target) and not str(target).endswith("stage.json"):
            seen.append(target)
        if len(seen) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(self, target)

    Path.replace = replace


def test_a_run_killed_in_each_stage_resumes_to_the_same_result(run, monkeypatch):
    job = *SMALL, "attack=paraphrase", "data.limit=3"
    whole = run(*job)
    monkeypatch.setenv("TRACEMARK_STORE", "killed")
    for stage in ("resume-", "/generate/", "/attack/"):
        done = forked("run", *job, "hydra.run.dir=cut", prepare=partial(kill_in, stage))
        assert done.returncode == -signal.SIGKILL, done.stderr
        assert json.loads(Path("cut/status.json").read_text())["status"] == "running"
    resumed = run(*job)
    assert (resumed.rows, resumed.jsonl("samples")) == (whole.rows, whole.jsonl("samples"))
    assert resumed.cost["train_steps"] == resumed.cost["forward_passes"] == 0 < resumed.cost["paraphrases"]
    assert not list(Path("killed").rglob(".partial-*"))


def test_a_full_disk_is_named_and_spoils_nothing(command, run, monkeypatch):
    real, written = np.savez, []

    def filling(file, **arrays):
        if len(written) == 2:
            Path(file).write_bytes(b"PK")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written.append(real(file, **arrays))

    job = "experiment=generate", "experiment.record=false", *SMALL
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", filling)
        assert "No space left on device" in command("run", *job, "hydra.run.dir=full").error
    assert command("run", *job, "hydra.run.dir=full").code == 0
    assert Run("full").cost["forward_passes"] == 2 * 8
