"""Several processes on this machine's CPU: one job's group, and a sweep's launchers."""

import json
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.conftest import BIN, Run, in_a_process

SMALL = ["model=tiny", "logger=none", "length.tokens=16", "length.block=8", "data.limit=5", "batch_size=2"]


def test_two_spawned_processes_decode_each_sample_once_as_one_does(run, monkeypatch):
    job = "experiment=watermark", "attack=paraphrase", "data.calibration_limit=1", *SMALL
    alone = run(*job)
    monkeypatch.setenv("TRACEMARK_STORE", "shared")
    group = run(*job, "devices=2")
    assert group.results["provenance"]["processes"] == 2
    assert group.jsonl("samples") == alone.jsonl("samples")
    assert group.jsonl("scores") == alone.jsonl("scores")
    assert [row["ppl"] for row in group.rows] == [row["ppl"] for row in alone.rows]
    assert group.cost | {"seconds": 0} == alone.cost | {"seconds": 0}
    assert run(*job).cost["forward_passes"] == 0


def test_torchrun_starts_the_group_as_it_would_across_nodes(run):
    earlier = run("experiment=generate").folder.rename("group")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = BIN / "torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "--no-python"
    job = "experiment=attribution", "scenario=cca", "trainer.max_steps=3", *SMALL
    done = in_a_process("run", *job, "devices=2", "hydra.run.dir=group", before=torchrun)
    assert done.returncode == 0, done.stderr
    assert (Run("group").cost["train_steps"], Run("group").cost["forward_passes"]) == (3, 2 * 3 * 5 * 16)
    assert done.stdout.count("forward passes") == 1
    assert not (earlier / "samples.jsonl").exists() and not (earlier / ".pending").exists()


@pytest.mark.parametrize(
    "recipe",
    [
        "trainer.accumulate=2 trainer.lora_rank=2",
        "trainer.strategy=fsdp trainer.weighting=cart trainer.per_masked=true",
    ],
)
def test_two_processes_train_the_weights_that_one_does(run, monkeypatch, forked_members, recipe):
    job = "experiment=train", "trainer.batch_size=3", *recipe.split()
    alone = run(*job, "trainer.max_steps=4").rows[0]
    monkeypatch.setenv("TRACEMARK_STORE", "shared")
    first = run(*job, "trainer.max_steps=2", f"devices={2 if 'fsdp' in recipe else 1}")  # DDP resumes one process's run
    resumed = run(*job, "trainer.max_steps=4", "devices=2")
    assert (first.cost["train_steps"], resumed.cost["train_steps"]) == (2, 2)
    group = resumed.rows[0]
    assert [group["train_loss"], group["val/loss"]] == pytest.approx([alone["train_loss"], alone["val/loss"]], rel=1e-3)
    weights = [load_file(next(Path(row["checkpoint"]).glob("*.safetensors"))) for row in (alone, group)]
    torch.testing.assert_close(*weights, atol=3e-4, rtol=0)  # a tenth of one step


def test_a_members_refusal_is_the_jobs_one_line(command, forked_members):
    reply = command("run", "experiment=train", *SMALL, "devices=2", "trainer.strategy=zero2", "hydra.run.dir=run")
    assert "zero2 needs GPUs" in reply.error
    assert json.loads(Path("run/status.json").read_text())["status"] == "failed"


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local", "ray"])
def test_a_launchers_jobs_compute_a_shared_stage_once_and_outlive_a_failure(launcher, monkeypatch, request):
    extra, before = [], ()
    if launcher == "ray":
        request.getfixturevalue("isolation")
        before = "bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"  # loopback is all that it has
        scratch = tempfile.mkdtemp(prefix="ray")  # its sockets need a short path
        request.addfinalizer(lambda: shutil.rmtree(scratch, ignore_errors=True))
        for name, value in {"ENABLE_WINDOWS_OR_OSX_CLUSTER": 0, "USAGE_STATS_ENABLED": 0, "TMPDIR": scratch}.items():
            monkeypatch.setenv(f"RAY_{name}", str(value))
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        extra = [f"+hydra.launcher.ray.init.{each}" for each in ("num_cpus=2", "object_store_memory=100000000")]
    sweep = "experiment=generate", *SMALL, "seed=0,bad,1", "hydra.sweep.dir=sweep"
    done = in_a_process("run", "-m", f"launcher={launcher}", *sweep, *extra, before=before)
    assert done.returncode == 2, done.stderr
    statuses = [json.loads(Path(f"sweep/{job}/status.json").read_text())["status"] for job in range(3)]
    assert statuses == ["finished", "failed", "finished"]
    assert sum(Run(f"sweep/{job}").cost["forward_passes"] for job in (0, 2)) == 5 * 16
