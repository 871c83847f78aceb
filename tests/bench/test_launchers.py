"""Who started this process, from the variables that Slurm's manual gives each of its commands."""

import os

import pytest

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.launchers import check_launch, launched, leads

SALLOC = {"SLURM_JOB_ID": 7, "SLURM_NTASKS": 4, "SLURM_NNODES": 2, "SLURM_NTASKS_PER_NODE": 2}
SBATCH = SALLOC | {"SLURM_PROCID": 0, "SLURM_LOCALID": 0, "SLURM_NODEID": 0}


def step(tasks, nodes=1, rank=0, spread=None):
    own = {"ID": 0, "NUM_TASKS": tasks, "NUM_NODES": nodes, "TASKS_PER_NODE": spread or f"{tasks // nodes}(x{nodes})"}
    return SBATCH | {f"SLURM_STEP_{name}": value for name, value in own.items()} | {"SLURM_PROCID": rank}


def torchrun(each, nodes=1, rank=0):
    sizes = {"WORLD_SIZE": each * nodes, "LOCAL_WORLD_SIZE": each, "GROUP_WORLD_SIZE": nodes}
    return sizes | {"TORCHELASTIC_RUN_ID": "none", "RANK": rank}


def set_variables(monkeypatch, variables):
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


@pytest.mark.parametrize(
    "variables",
    [{}, SALLOC, SBATCH, SBATCH | {"SLURM_STEP_ID": 4294967290}, step(1), {"RANK": 3}],
    ids=["nothing", "salloc", "sbatch", "salloc's shell on a node", "one task", "another program's rank"],
)
def test_a_lone_process_leads_and_may_start_its_own_on_one_node(monkeypatch, variables):
    set_variables(monkeypatch, variables)
    assert launched() is None and leads()
    check_launch(devices=1, nodes=1)
    check_launch(devices=2, nodes=1)
    with pytest.raises(TracemarkError, match="srun --nodes=2 --ntasks-per-node=4"):
        check_launch(devices=4, nodes=2)


@pytest.mark.parametrize("terminal, alone", [("/dev/pts/0", True), (None, False)])
def test_a_shell_from_srun_is_alone_but_not_the_steps_that_it_starts(monkeypatch, terminal, alone):
    set_variables(monkeypatch, step(4) | {"SLURM_PTY_PORT": 4000})
    monkeypatch.setattr("psutil.Process.terminal", lambda _: terminal)
    assert (launched() is None) == alone


@pytest.mark.parametrize(
    "variables, devices, nodes, leader",
    [
        (step(2), 2, 1, True),  # a part of the allocation
        (step(4, nodes=2, rank=3), 2, 2, False),
        (step(2, nodes=2, rank=1) | torchrun(8, nodes=2, rank=0), 8, 2, True),
        (step(2, nodes=2, rank=0) | torchrun(8, nodes=2, rank=5), 8, 2, False),
    ],
)
def test_a_launchers_group_is_joined(monkeypatch, variables, devices, nodes, leader):
    set_variables(monkeypatch, variables)
    check_launch(devices, nodes)
    assert leads() == leader


@pytest.mark.parametrize(
    "variables, devices, nodes, fix",
    [
        (step(4), 1, 1, "--ntasks=1, or set devices=4 nodes=1"),
        (step(4, nodes=2), 4, 1, "--nodes=1 --ntasks-per-node=4 --ntasks=4, or set devices=2 nodes=2"),
        (step(2, nodes=2), 8, 2, "--ntasks-per-node=8 --ntasks=16"),
        (step(4, nodes=2, spread="3,1"), 2, 2, "unevenly .* --ntasks-per-node=2 --ntasks=4$"),
        (torchrun(2), 1, 1, "--nproc-per-node=1, or set devices=2"),
    ],
)
def test_a_group_of_another_size_is_refused(monkeypatch, variables, devices, nodes, fix):
    set_variables(monkeypatch, variables)
    with pytest.raises(TracemarkError, match=fix):
        check_launch(devices, nodes)
