"""Jobs that are told to stop."""

import json
import os
import signal
from functools import partial
from pathlib import Path

import pytest

import tracemark
from tests.conftest import Run, forked
from tracemark.trainers.module import FineTuning

JOB = "experiment=train", "model=tiny", "logger=none", "trainer.max_steps=6", "data.limit=2"


def signal_at(step, number, target=os.getpid, real=FineTuning.training_step):
    sent = []

    def training_step(self, batch):
        if self.global_step == step - 1 and not sent and self.global_rank == 0:
            sent.append(os.kill(target(), number))
        return real(self, batch)

    return training_step


def handlers():
    return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]


@pytest.fixture(autouse=True)
def usual_handlers(no_pictures):
    before = signal.signal(signal.SIGINT, signal.default_int_handler), signal.signal(signal.SIGTERM, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGINT, before[0]), signal.signal(signal.SIGTERM, before[1])


def test_training_stops_with_the_signals_code_and_resumes_at_its_step(command, monkeypatch):
    before = handlers()
    for step, number, code, said in ((2, signal.SIGTERM, 143, "SIGTERM"), (3, signal.SIGINT, 130, "interrupted")):
        monkeypatch.setattr(FineTuning, "training_step", signal_at(step, number))
        reply = command("run", "-m", *JOB, "seed=0,1", "hydra.sweep.dir=sweep")
        assert (reply.code, handlers()) == (code, before) and said in reply.err.splitlines()[-1]
        assert json.loads(Path("sweep/0/status.json").read_text())["status"] == "failed"
        assert [folder.name for folder in Path("store").glob("train/*/resume-*")] == [f"resume-{step}"]
    monkeypatch.setattr(FineTuning, "training_step", signal_at(4, signal.SIGTERM))
    with pytest.raises(SystemExit) as stop:
        tracemark.run(*JOB)
    assert (stop.value.code, handlers()) == (143, before)

    heard = []
    signal.signal(signal.SIGTERM, own := lambda *_: heard.append(1))  # it lets the job go on, as submitit's does
    monkeypatch.setattr(FineTuning, "training_step", signal_at(5, signal.SIGTERM))
    tracemark.run(*JOB, "hydra.run.dir=run")
    assert (heard, handlers(), Run("run").cost["train_steps"]) == ([1], [before[0], own], 2)


def test_sigterm_outside_training_is_reported(command, monkeypatch):
    monkeypatch.setattr(
        "tracemark.bench.store.batch_files.write_arrays", lambda *_: os.kill(os.getpid(), signal.SIGTERM)
    )
    assert command("run", *JOB[1:], "experiment=generate", "length.tokens=2", "hydra.run.dir=run").code == 143
    assert json.loads(Path("run/status.json").read_text())["error"] == "stopped by SIGTERM"


def test_sigterm_to_the_parent_stops_its_members(forked_members):
    prepare = partial(setattr, FineTuning, "training_step", signal_at(2, signal.SIGTERM, os.getppid))
    done = forked("run", *JOB, "trainer.max_steps=2000", "devices=2", "hydra.run.dir=run", prepare=prepare)
    assert done.returncode == 143 and "Traceback" not in done.stderr, done.stderr
    assert len(list(Path("store").glob("train/*/resume-*"))) == 1 and not Path("run/results.json").exists()
