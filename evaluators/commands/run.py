"""`tracemark run`: the Hydra app."""

import os
import sys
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
from evaluators.config import CONF, explain


class _Refused(BaseException):
    """Carries a single job's error past Hydra, which would put a line of its own before it."""


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def app(config: DictConfig) -> None:
    prepare_process()  # a launcher may have started this job in a process of its own
    from evaluators.job import run_job  # torch takes seconds to import, and --help needs none of it
    from evaluators.setup import Setup

    state = HydraConfig.get()
    overrides: Any = OmegaConf.to_container(state.overrides.task)  # as typed: reading them would interpolate
    try:
        with chdir(state.runtime.cwd):  # even under hydra.job.chdir, jobs share one store
            run_job(Setup(config, overrides), Path(state.runtime.output_dir))
    except Exception as error:
        if state.mode == RunMode.MULTIRUN:  # Hydra reports only the first failure, and only at the end
            log.error("Job %s failed: %s", state.job.num, first_line(error))
        elif isinstance(error, TracemarkError):
            raise _Refused(str(error)) from error
        raise


def main(arguments: list[str]) -> None:
    # Hydra reads sys.argv, and hands exceptions on only when asked for full errors.
    sys.argv[1:] = arguments
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        app()
    except _Refused as refusal:
        raise TracemarkError(str(refusal)) from refusal
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error) from error
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise TracemarkError(f"cannot use {error.filename}: {error.strerror}") from error
