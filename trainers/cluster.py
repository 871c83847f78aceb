"""Lightning's side of a job that spans several devices: starting the group, and the training strategies."""

import logging
import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.process_group import Distributed, ProcessGroup
from tracemark.bench.execution.signals import Terminated, terminable
from tracemark.bench.workspace import Workspace

PATIENCE = timedelta(days=7)  # members wait while the leader waits on another job's lock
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


def _launcher() -> ClusterEnvironment | None:
    """The launcher that has started every member already, if one has."""
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    return SLURMEnvironment(auto_requeue=False) if int(os.environ.get("SLURM_NTASKS", 1)) > 1 else None


@quiet()
def launch(member: Member, accelerator: str, devices: int, nodes: int) -> None:
    """Run `member` once on each device: in new processes, or in this one under torchrun or srun."""
    outside = _launcher()
    if nodes > 1 and not outside:
        raise TracemarkError(f"nodes={nodes} needs torchrun or srun to start one process for each device")
    if accelerator == "cuda" and devices > torch.cuda.device_count():
        raise TracemarkError(f"devices={devices}, but this machine shows {torch.cuda.device_count()} GPUs")
    strategy = _QuietDDP(start_method="popen" if outside else "spawn", timeout=PATIENCE)
    plugins: Any = [outside or LightningEnvironment()]
    fabric = Fabric(accelerator=accelerator, strategy=strategy, devices=devices, num_nodes=nodes, plugins=plugins)
    before, refusals = dict(os.environ), multiprocessing.get_context("spawn").SimpleQueue()
    others = set(multiprocessing.active_children())
    try:
        fabric.launch(partial(_join, member, nodes, refusals))
    except torch.multiprocessing.ProcessRaisedException:
        if refusals.empty():
            raise
        raise TracemarkError(refusals.get()) from None
    except torch.multiprocessing.ProcessExitedException as error:
        if error.exit_code == Terminated().code:
            raise Terminated from None
        raise TracemarkError(f"{error}, perhaps for lack of memory. Finished work is stored") from None
    finally:
        _stop(set(multiprocessing.active_children()) - others)
        refusals.close()
        for name in set(os.environ) - set(before):  # a sweep's next job must find a port of its own
            del os.environ[name]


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
        "plugins": [_launcher() or LightningEnvironment()],
        "use_distributed_sampler": False,
    }
