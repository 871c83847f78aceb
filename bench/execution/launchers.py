"""Whether torchrun or srun started this process as one of a group, as their variables tell it."""

import os
from typing import NamedTuple

from tracemark.bench.errors import TracemarkError

SPECIAL_STEPS = 0xFFFFFFF0  # from here on, Slurm's step ids stand for a batch script or salloc's shell


class Launched(NamedTuple):
    """This process's place in the group."""

    by: str
    size: int
    nodes: int
    rank: int
    local_rank: int
    node_rank: int
    even: bool = True
    """Whether every node has as many processes."""


def launched() -> Launched | None:
    """None for a process that is alone, even inside an allocation for many."""
    if "TORCHELASTIC_RUN_ID" in os.environ:  # first, since srun may have started torchrun
        return Launched(
            "torchrun",
            size=_number("WORLD_SIZE", default=1),
            nodes=_number("GROUP_WORLD_SIZE", default=1),
            rank=_number("RANK"),
            local_rank=_number("LOCAL_RANK"),
            node_rank=_number("GROUP_RANK"),
            even=_number("LOCAL_WORLD_SIZE") * _number("GROUP_WORLD_SIZE") == _number("WORLD_SIZE"),
        )
    tasks = _number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", default=1)
    if tasks == 1 or not _is_srun_task():
        return None
    return Launched(
        "srun",
        size=tasks,
        nodes=_number("SLURM_STEP_NUM_NODES", "SLURM_NNODES", default=1),
        rank=_number("SLURM_PROCID"),
        local_rank=_number("SLURM_LOCALID"),
        node_rank=_number("SLURM_NODEID"),
        even="," not in os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""),  # "4(x2)", but not "5,3"
    )


def leads() -> bool:
    """False in the other members that torchrun or srun starts with the same command."""
    place = launched()
    return place is None or place.rank == 0


def check_launch(devices: int, nodes: int) -> None:
    """Refuse a job whose processes would wait for others that never come, or would each do all of it."""
    place = launched()
    if place is None:
        if nodes > 1:
            raise TracemarkError(
                f"nodes={nodes} needs one process for each device. Start the command with "
                f"`srun --nodes={nodes} --ntasks-per-node={devices}`, or with torchrun on each node"
            )
        return
    if place.even and (place.size, place.nodes) == (devices * nodes, nodes):
        return
    flags = {
        "srun": f"--nodes={nodes} --ntasks-per-node={devices} --ntasks={devices * nodes}",
        "torchrun": f"--nnodes={nodes} --nproc-per-node={devices}",
    }
    spread = "on one node" if place.nodes == 1 else f"{'on' if place.even else 'unevenly over'} {place.nodes} nodes"
    matching = f", or set devices={place.size // place.nodes} nodes={place.nodes}" if place.even else ""
    raise TracemarkError(
        f"{place.by} started {place.size} of this job's processes {spread}, but it has devices={devices} "
        f"nodes={nodes}. Give {place.by} {flags[place.by]}{matching}"
    )


def _is_srun_task() -> bool:
    """salloc and sbatch set SLURM_NTASKS too, but start the command once, outside any numbered step."""
    if _number("SLURM_STEP_ID", "SLURM_STEPID", default=SPECIAL_STEPS) >= SPECIAL_STEPS:
        return False
    if "SLURM_PTY_PORT" not in os.environ:
        return True
    import psutil

    # A command typed into `srun --pty bash` is alone. A step started from there inherits the variable, but no terminal.
    return psutil.Process().terminal() is None


def _number(*names: str, default: int = 0) -> int:
    """The first of these variables that holds one."""
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), default)
