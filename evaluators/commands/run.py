"""`tracemark run`: the Hydra app."""

import errno
import os
import sys
from argparse import ArgumentParser
from contextlib import chdir
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from bench.cli import prepare_process
from bench.errors import TracemarkError, first_line
from bench.progress import log
from evaluators.config import explain
from evaluators.search_path import CONF, VARIABLE, register


class _Refused(BaseException):
    """Carries a single job's error past Hydra, which would put a line of its own before it."""


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def app(config: DictConfig) -> None:
    prepare_process()  # a launcher may have started this job in a process of its own
    from evaluators.runner import run_job  # --help and --cfg do without these
    from evaluators.setup import Setup

    state = HydraConfig.get()
    overrides: Any = OmegaConf.to_container(state.overrides.task)  # as typed: reading them would interpolate
    folder = Path(state.runtime.output_dir)
    sweep = "-".join(folder.parts[-3:-1]) if state.mode == RunMode.MULTIRUN else None
    try:
        with chdir(state.runtime.cwd):  # even under hydra.job.chdir, jobs share one store
            run_job(Setup(config, overrides), folder, sweep)
    except Exception as error:
        if sweep:  # Hydra reports only the first failure, and only at the end
            log.error("Job %s failed: %s", state.job.num, first_line(error))
        elif isinstance(error, TracemarkError):
            raise _Refused(str(error)) from error
        raise


def main(arguments: list[str]) -> None:
    # Hydra reads sys.argv, and hands exceptions on only when asked for full errors.
    sys.argv[1:] = arguments
    os.environ["HYDRA_FULL_ERROR"] = "1"
    os.environ["PYTHONSAFEPATH"] = "1"  # a launcher's `python -m` must not take the user's trainers/ for ours
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--config-dir", "-cd", nargs="?")
    if folder := parser.parse_known_args([each for each in arguments if each != "-c"])[0].config_dir:
        # A team's other processes, and method files, need to find it too.
        os.environ[VARIABLE] = os.pathsep.join([str(Path(folder).resolve()), os.environ.get(VARIABLE, "")])
    register()
    try:
        app()
    except _Refused as refusal:
        raise TracemarkError(str(refusal)) from refusal
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error) from error
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.ENOTDIR, errno.EEXIST, errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise
        raise TracemarkError(f"cannot use {error.filename or 'the run folder'}: {error.strerror}") from error
