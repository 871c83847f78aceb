"""Dry runs, the store's commands, and runs that are cut short."""

import errno
import json
import os
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from tests.conftest import Run, forked

SMALL = ["model=tiny", "logger=none", "length.tokens=8", "data.limit=6", "trainer.max_steps=4", "batch_size=2"]


def plan(command, *overrides):
    reply = command("run", *SMALL, *overrides, "dry_run=true", "hydra.run.dir=dry")
    assert reply.code == 0 and "Nothing was run" in reply.out, reply.err
    assert not Path("dry/status.json").exists()
    return json.loads(Path("dry/plan.json").read_text())


@pytest.mark.parametrize("job", ["experiment=quickstart", "experiment=tasks", "experiment=watermark attack=paraphrase"])
def test_a_dry_run_foretells_the_work_and_does_none(command, run, job):
    before = plan(command, *job.split())
    assert not Path("store").exists()
    assert all(line["missing"] == line["items"] for line in before)
    assert all(line["seconds"] > 0 for line in before if line["stage"] in ("train", "generate"))
    cost = run(*SMALL, *job.split()).cost

    def foretold(kind):
        return sum(line["missing"] for line in before if line["stage"] == kind)

    assert [foretold("train"), 8 * foretold("generate")] == [cost["train_steps"], cost["forward_passes"]]
    assert [foretold("judge"), foretold("attack")] == [cost["judge_passes"], cost["paraphrases"]]
    assert {line["state"] for line in plan(command, *job.split())} == {"stored"}
    larger = plan(command, *job.split(), "data.limit=9")
    assert {line["missing"] for line in larger if line["stage"] == "generate"} == {3}


def test_a_dry_run_downloads_no_weights(command, tiny, monkeypatch):
    def fetch(repo, revision, weights):
        assert not weights
        return tiny.folder()

    monkeypatch.setattr("tracemark.bench.models.hub._download", fetch)
    (line,) = plan(command, "experiment=generate", "model.path=nobody/nothing")
    assert (line["state"], line["missing"]) == ("to do, after download", 6)


def test_the_store_is_listed_and_pruned_only_on_request(command, run):
    kept, other = (run("experiment=generate", f"decoding={order}") for order in ("margin", "entropy"))
    run("experiment=train", "trainer.max_steps=1")
    listed = command("store").lines
    assert [line["kind"] for line in listed] == ["train", "generate", "generate"]
    assert sum(line["bytes"] for line in listed) == sum(
        f.stat().st_size for f in Path("store").rglob("*") if f.is_file()
    )
    assert "say what to prune" in command("store", "prune", "--yes").error
    assert len(command("store", "prune", "--all").lines) == len(command("store", "list").lines) == 3
    assert command("store", "prune", "--older-than", "1", "--yes").lines == []

    trained = Path("store/train") / listed[0]["stage"]
    with FileLock(trained / ".lock"):  # as a running job would
        (gone,) = command("store", "prune", "--keep", kept.folder, "--yes").lines
    assert [gone["stage"]] == list(other.results["provenance"]["stages"])
    os.utime(trained / "stage.json", (time.time() - 3 * 86400,) * 2)
    assert [line["kind"] for line in command("store", "prune", "--older-than", "2", "--yes").lines] == ["train"]
    assert run("experiment=generate", "decoding=margin").cost["forward_passes"] == 0
    assert run("experiment=generate", "decoding=entropy").jsonl("samples") == other.jsonl("samples")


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


def test_a_users_awkward_prompts_are_handled_and_counted(run):
    Path("p.csv").write_text("Prompt;note\nfine;a\n ;b\n" + "x" * 1020 + ";c\nthe [MASK] box;d\n", encoding="utf-16")
    result = run("experiment=generate", "data=file", "data.path=p.csv", "data.limit=null")
    assert [sample["prompt"] for sample in result.jsonl("samples")] == ["fine", "the [MASK] box"]
    counted = result.results["provenance"]["data"]["file"]
    assert [counted[name] for name in ("rows", "empty", "too_long", "with_mask_token")] == [4, 1, 1, 1]
    pairs = [{"prompt": "x" * 1020 if n == 3 else f"q {n}", "answer": f"a {n}"} for n in range(12)]
    Path("pairs.json").write_text(json.dumps(pairs))
    tuned = run("experiment=train", "data=file", "data.path=pairs.json", "data.shares=[1,0,0,0]", "trainer.max_steps=1")
    assert (tuned.results["provenance"]["data"]["file"]["too_long"], tuned.rows[0]["n_examples"]) == (1, 11 - 2)
