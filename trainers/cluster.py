"""Lightning's side of a job that spans several devices: starting the group, and the training strategies."""

import logging
import multiprocessing
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from functools import partial
from importlib.util import find_spec
from multiprocessing.process import BaseProcess
from multiprocessing.queues import SimpleQueue
from typing import Any

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.fabric.strategies import DDPStrategy as FabricDDP
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, ModelParallelStrategy

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.execution.deadline import Overdue, within
from tracemark.bench.execution.gpu_claims import claimed, visible_first
from tracemark.bench.execution.launchers import Launched, launched
from tracemark.bench.execution.process_group import Distributed, ProcessGroup
from tracemark.bench.execution.signals import Terminated, terminable
from tracemark.bench.workspace import Workspace

PATIENCE = timedelta(days=7)  # members wait while the leader waits on another job's lock
MEETING_SECONDS = 300  # for all the members to start; imports from a shared disk can take minutes
UNMET = re.compile(r"the job's \d+ processes did not meet .*")
PORTS = range(15_000, 30_000)  # below those that Linux hands out itself
GRACE_SECONDS = 120  # for a member that is told to stop, to save its step
LOGGERS = ("lightning.pytorch", "lightning.fabric", "torch.multiprocessing.spawn")
Member = Callable[[ProcessGroup, torch.device], None]


@contextmanager
def quiet() -> Iterator[None]:
    """Hide Lightning's announcements, but only for a while: the process may be a user's."""
    levels = {logger: logger.level for logger in map(logging.getLogger, LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


class _QuietDDP(FabricDDP):
    """A new member announces itself here, before any call of ours."""

    def setup_environment(self) -> None:
        with quiet():
            super().setup_environment()

    def _setup_distributed(self) -> None:
        """Torch would give the first meeting all of `PATIENCE`, and hear no signal meanwhile."""
        try:
            within(MEETING_SECONDS, super()._setup_distributed)
        except (Overdue, torch.distributed.DistError) as error:
            address = f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
            raise TracemarkError(
                f"the job's {self.world_size} processes did not meet at {address} ({first_line(error)}). "
                "Check that all have started, or set MASTER_ADDR and MASTER_PORT to a free port that all can reach"
            ) from error


class _SrunStep(ClusterEnvironment):
    """Lightning's own class for Slurm describes the whole allocation, of which a step may be a part."""

    def __init__(self, place: Launched) -> None:
        self.place = place

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST", "")
        first = SLURMEnvironment.resolve_root_node_address(nodes) if self.place.nodes > 1 else "127.0.0.1"
        return os.environ.get("MASTER_ADDR", first)

    @property
    def main_port(self) -> int:
        """Steps that run side by side need a port each."""
        step = f"{os.environ.get('SLURM_JOB_ID')}.{os.environ.get('SLURM_STEP_ID')}"
        return int(os.environ.get("MASTER_PORT", PORTS[zlib.crc32(step.encode()) % len(PORTS)]))

    @staticmethod
    def detect() -> bool:
        return False  # it is only ever given

    def world_size(self) -> int:
        return self.place.size

    def global_rank(self) -> int:
        return self.place.rank

    def local_rank(self) -> int:
        return self.place.local_rank

    def node_rank(self) -> int:
        return self.place.node_rank

    def set_world_size(self, size: int) -> None:
        """Slurm has decided it."""

    def set_global_rank(self, rank: int) -> None:
        """Slurm has decided it."""


def _environment() -> ClusterEnvironment:
    place = launched()
    if place is None:
        return LightningEnvironment()
    return _SrunStep(place) if place.by == "srun" else TorchElasticEnvironment()


@quiet()
def launch(member: Member, device: torch.device, devices: int, nodes: int) -> None:
    """Run `member` once on each device: in new processes, or in this one under torchrun or srun."""
    outside = launched()
    if device.type != "cuda":
        return _run(member, device.type, devices, nodes)
    if device.index is not None:
        raise TracemarkError(
            f"device={device} names one GPU, but the job has {devices * nodes} processes. "
            "Set device=cuda, and choose its GPUs with CUDA_VISIBLE_DEVICES"
        )
    if devices > (seen := torch.cuda.device_count()):
        fix = "Ask Slurm for --gpus-per-node, not --gpus-per-task" if outside and outside.by == "srun" else "Lower it"
        raise TracemarkError(f"devices={devices}, but the number of GPUs that this process sees is {seen}. {fix}")
    if outside:
        return _run(partial(_after_claiming, member, devices), "cuda", devices, nodes)
    with claimed(range(seen), devices) as own, _environment_restored():
        os.environ["CUDA_VISIBLE_DEVICES"] = visible_first(own)  # DeepSpeed needs each member's GPU to be its rank
        return _run(member, "cuda", devices, nodes)


def _after_claiming(member: Member, devices: int, group: ProcessGroup, device: torch.device) -> None:
    """Each node's first member claims its GPUs. The group has met by then, so the wait for them may be long."""
    with claimed(range(devices), devices) if device.index == 0 else nullcontext():
        group.gather(None)
        member(group, device)


@contextmanager
def _environment_restored() -> Iterator[None]:
    """A sweep's next job must find a port and GPUs of its own."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in set(os.environ) - set(before):
            del os.environ[name]
        os.environ.update(before)


@_environment_restored()
def _run(member: Member, accelerator: str, devices: int, nodes: int) -> None:
    strategy = _QuietDDP(start_method="popen" if launched() else "spawn", timeout=PATIENCE)
    plugins: Any = [_environment()]
    fabric = Fabric(accelerator=accelerator, strategy=strategy, devices=devices, num_nodes=nodes, plugins=plugins)
    refusals = multiprocessing.get_context("spawn").SimpleQueue()
    others = set(multiprocessing.active_children())
    try:
        fabric.launch(partial(_join, member, nodes, refusals))
    except torch.multiprocessing.ProcessRaisedException as error:
        if not refusals.empty():
            raise TracemarkError(refusals.get()) from None
        if unmet := UNMET.search(str(error)):  # before `_join`, so only its traceback tells
            raise TracemarkError(unmet[0]) from None
        raise
    except torch.multiprocessing.ProcessExitedException as error:
        if error.exit_code == Terminated().code:
            raise Terminated from None
        raise TracemarkError(f"{error}, perhaps for lack of memory. Finished work is stored") from None
    finally:
        _stop(set(multiprocessing.active_children()) - others)
        refusals.close()


def _stop(members: set[BaseProcess]) -> None:
    """A signal may have reached only the process that started them."""
    for member in members:
        member.terminate()
    for member in members:
        member.join(GRACE_SECONDS)
        member.kill()


def _join(member: Member, nodes: int, refusals: SimpleQueue, fabric: Fabric) -> None:
    try:
        with quiet(), terminable():
            member(Distributed(nodes), fabric.device)
    except TracemarkError as error:
        refusals.put(str(error))
        raise  # only a failed process makes torch stop the others, which may be waiting for this one


def placement(workspace: Workspace, strategy: str) -> dict[str, Any]:
    """The arguments that put a Lightning trainer on the workspace's device, or on the whole group's."""
    device, group = workspace.device, workspace.group
    if group.size == 1:  # one process, even inside a cluster's job
        own = 1 if device.type == "cpu" else [device.index or 0]
        return {"accelerator": device.type, "devices": own, "plugins": [LightningEnvironment()]}
    if strategy == "zero2" and not (device.type == "cuda" and find_spec("deepspeed")):
        raise TracemarkError("trainer.strategy=zero2 needs GPUs, and the deepspeed extra installed. Or use ddp")
    made: dict[str, Callable[[], Any]] = {
        "ddp": lambda: DDPStrategy(broadcast_buffers=False),
        "fsdp": lambda: ModelParallelStrategy(group.size, 1, save_distributed_checkpoint=False),
        "zero2": lambda: DeepSpeedStrategy(stage=2, logging_batch_size_per_gpu=1, exclude_frozen_parameters=True),
    }
    return {
        "accelerator": device.type,
        "devices": group.size // group.nodes,
        "num_nodes": group.nodes,
        "strategy": made[strategy](),
        "plugins": [_environment()],
        "use_distributed_sampler": False,
    }
