"""The Hydra app's task, and its start from Python. The command starts the same task from its arguments."""

import errno
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from tracemark.bench.downloads import Offline
from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.execution.launchers import leads
from tracemark.bench.execution.progress import log
from tracemark.bench.execution.signals import RESUMES, Terminated, terminable
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.hydra_scope import explained, our_app, own_hydra
from tracemark.evaluators.config.name_clashes import refuse_hidden_files
from tracemark.evaluators.config.overrides import deferred, parse, screened
from tracemark.evaluators.config.primary import with_primary
from tracemark.evaluators.config.unused_keys import check_environment
from tracemark.evaluators.runtime.folders import home_of
from tracemark.evaluators.runtime.preflight import prepared_job, prepared_sweep
from tracemark.evaluators.runtime.process import prepare_process
from tracemark.evaluators.runtime.tracking import InSweep

SWEEP_FLAGS = ("-m", "--multirun")
NO_LOGGING = ("hydra.job_logging.root=null", "hydra.hydra_logging.root=null")  # Hydra then leaves logging alone
FOLDER_ERRORS = (errno.EACCES, errno.ENOTDIR, errno.EEXIST, errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class Finished(NamedTuple):
    folder: Path
    plan: list[dict[str, Any]] | None
    """A dry run's lines. It has no results."""


def task(composed: DictConfig, caller: int | None = None) -> Finished:
    """One job. `caller` is the process of a program that imports us: it is left as it is, and shown nothing."""
    if os.getpid() != caller:  # a launcher may have started this job in a process of its own
        prepare_process()
    from tracemark.evaluators.config.run_config import RunConfig  # --cfg does without these
    from tracemark.evaluators.runtime.runner import run_job

    state = HydraConfig.get()
    overrides: Any = OmegaConf.to_container(state.overrides.task)  # as typed: reading them would interpolate
    folder = Path(state.runtime.output_dir)
    sweep = InSweep("-".join(home_of(folder).parts[-3:-1]), state.job.num) if state.mode == RunMode.MULTIRUN else None
    if sweep and leads():
        log.info("Job %s: %s", state.job.num, shlex.join(overrides))
    try:
        with terminable(), our_app(), chdir(state.runtime.cwd):  # even under hydra.job.chdir, jobs share one store
            with own_hydra() as hydra, explained():
                name = state.job.config_name or "config"
                refuse_hidden_files(hydra, name, overrides)
                config = RunConfig(composed, with_primary(hydra, name, overrides))
            gigabytes = state.launcher.get("mem_gb")
            host_memory = gigabytes << 30 if gigabytes else None
            return Finished(folder, run_job(config, folder, sweep, caller is None, host_memory))
    except Exception as error:
        if sweep:  # Hydra reports only the first failure, and only at the end
            cause = error.cause if isinstance(error, Offline) else first_line(error)  # the last line has the command
            log.error("Job %s failed: %s. Its sweep is in %s", state.job.num, cause, folder.parent)
        raise


@contextmanager
def refusals() -> Iterator[None]:
    """What goes wrong in Hydra, before a job or between two, as our error."""
    try:
        with explained():
            yield
    except OSError as error:
        if error.errno not in FOLDER_ERRORS:
            raise
        raise TracemarkError(f"cannot use {error.filename or 'the run folder'}: {error.strerror}") from error


def is_sweep(hydra: Any, overrides: list[str], name: str = "config") -> bool:
    """Whether the config asks for one, as a `multirun=` does."""
    return hydra.get_mode(name, deferred(overrides)) == RunMode.MULTIRUN


def refuse_idle_folder(overrides: list[str], swept: bool) -> None:
    idle, used = ("hydra.run.dir", "hydra.sweep.dir") if swept else ("hydra.sweep.dir", "hydra.run.dir")
    if idle in keys_of(overrides) and used not in keys_of(overrides):
        raise TracemarkError(f"{idle} does not place {'a sweep' if swept else 'a single job'}. Give {used}")


def start(arguments: Sequence[str]) -> list[Finished]:
    """Run one job; or a sweep, if a flag, the config or an override with several values asks for one."""
    check_environment()
    overrides = screened(each for each in arguments if each not in SWEEP_FLAGS)
    job = partial(task, caller=os.getpid())
    swept = len(overrides) < len(arguments) or any(parse(each).is_discrete_sweep() for each in overrides)
    try:
        with terminable(), refusals(), own_hydra() as hydra:
            swept = swept or is_sweep(hydra, overrides)
            refuse_idle_folder(overrides, swept)
            if not swept:
                with prepared_job(hydra, overrides) as placed:
                    jobs = [hydra.run("config", job, [*placed, *NO_LOGGING]).return_value]
            else:
                with prepared_sweep(hydra, overrides) as placed:
                    batches = hydra.multirun("config", job, [*placed, *NO_LOGGING, "hydra.mode=MULTIRUN"])
                jobs = [each.return_value for batch in batches for each in batch]
    except Terminated as stop:  # Python shows nothing for an exit
        log.warning("tracemark: %s. %s", stop, RESUMES)
        raise
    return [each if each.folder.exists() else each._replace(folder=home_of(each.folder)) for each in jobs]
