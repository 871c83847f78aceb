"""What the launchers and a job do with a machine's GPUs, which are pretended."""

import os
import pickle
from pathlib import Path

import pytest
import torch
from hydra.types import RunMode
from omegaconf import OmegaConf

from tests.bench.test_gpu_claims import four_gpus  # noqa: F401
from tests.bench.test_launchers import set_variables, step
from tracemark.bench.execution.gpu_claims import claimed
from tracemark.bench.execution.process_group import ProcessGroup
from tracemark.bench.models.tiny import Tiny
from tracemark.bench.store.stages import Store
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.hydra_scope import own_hydra
from tracemark.evaluators.runtime import runner
from tracemark.evaluators.runtime.local_gpus import VISIBLE, CommandsGpus
from tracemark.trainers import cluster

pytestmark = pytest.mark.usefixtures("four_gpus")


@pytest.mark.parametrize(
    "visible, overrides, jobs",
    [
        ("0,1,2,3", "", 4),
        ("0,1,2", "device=cuda", 3),
        ("0,1,2,3", "devices=2", 2),
        ("0,1,2,3", "trainer=ddp", 1),
        ("0,1,2,3", "device=cuda:1", 1),
        ("0,1,2,3", "device=cpu", 2),
        ("", "", 2),
    ],
)
def test_joblib_runs_as_many_jobs_as_there_are_gpus_for(monkeypatch, visible, overrides, jobs):
    monkeypatch.setenv(VISIBLE, visible)
    with own_hydra() as hydra:
        whole = hydra.compose_config("config", ["launcher=joblib", *overrides.split()], RunMode.MULTIRUN)
    assert whole.hydra.launcher.n_jobs == jobs


@pytest.mark.parametrize("commands, own, seen", [(None, {}, None), ("2,3", {}, "2,3"), ("2,3", {VISIBLE: ""}, "")])
def test_submitits_jobs_see_the_commands_gpus(monkeypatch, commands, own, seen):
    if commands:
        monkeypatch.setenv(VISIBLE, commands)
    sent = pickle.dumps(CommandsGpus())
    monkeypatch.setenv(VISIBLE, "")
    pickle.loads(sent).on_job_start(OmegaConf.create({"hydra": {"job": {"env_set": own}, "launcher": {}}}))
    assert os.environ.get(VISIBLE) == seen


@pytest.mark.slow
def test_submitits_real_jobs_see_them_too(command, monkeypatch):
    monkeypatch.setenv(VISIBLE, "2,3")
    job = "experiment=generate", "model=tiny", "device=cpu", "logger=none", "data.limit=1", "hydra.sweep.dir=sweep"
    reply = command("run", "-m", "launcher=submitit_local", *job, f"detector=${{oc.env:{VISIBLE}}}")
    assert reply.code == 0, reply.err
    assert '"2,3"' in Path("sweep/0/results.json").read_text()


def test_a_job_works_on_a_free_gpu(command, monkeypatch):
    given = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(runner, "_resolve", lambda config: [config])
    monkeypatch.setattr(runner, "_work", lambda config, points, tracker, group, device, shown: given.append(device))
    with claimed([0], 1):
        for device in ("auto", "cuda", "cuda:3"):
            reply = command("run", "model=tiny", "logger=none", f"device={device}")
            assert reply.code == 0, reply.err
    assert list(map(str, given)) == ["cuda:1", "cuda:1", "cuda:3"]


def test_a_groups_processes_are_shown_its_own_gpus_first(monkeypatch):
    shown = []
    monkeypatch.setenv(VISIBLE, "4,5,6,7")
    monkeypatch.setattr(cluster, "_run", lambda *_: shown.append(os.environ[VISIBLE]))
    with claimed([0, 2], 2):
        cluster.launch(print, torch.device("cuda"), 2, 1)
    assert shown == ["5,7,4,6"] and os.environ[VISIBLE] == "4,5,6,7"


def test_a_group_that_srun_started_holds_its_gpus_too(monkeypatch):
    free = []

    def member(group, device):
        with claimed(range(4), 2) as others:
            free.extend(others)

    set_variables(monkeypatch, step(2))
    monkeypatch.setattr(cluster, "_run", lambda member, *_: member(ProcessGroup(), torch.device("cuda:0")))
    cluster.launch(member, torch.device("cuda"), 2, 1)
    assert free == [2, 3]


def test_a_group_cannot_share_one_named_gpu():
    with pytest.raises(cluster.TracemarkError, match="device=cuda:1 names one GPU"):
        cluster.launch(print, torch.device("cuda:1"), 2, 1)


def test_a_stage_is_the_same_on_every_gpu(tmp_path):
    model = Tiny(name="tiny")
    first, second = (Workspace(Store(tmp_path), torch.device("cuda", index)).inference(model) for index in (0, 3))
    assert first == second and first["device"] == "cuda"
