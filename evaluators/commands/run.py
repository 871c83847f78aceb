"""`tracemark run`: the Hydra app."""

import errno
import os
import sys
import textwrap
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
from evaluators.search_path import CONF, VARIABLE, options, register

USAGE = """\
usage: tracemark run [-m] [GROUP=OPTION...] [KEY=VALUE...]

Fine-tune, decode, attribute, watermark and detect. With -m, sweep over comma-separated values.
`--cfg job` prints every key with its value, and `--hydra-help` lists Hydra's flags.
"""


class _Refused(BaseException):
    """Carries a single job's error past Hydra, which would put a line of its own before it."""


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def app(config: DictConfig) -> None:
    prepare_process()  # a launcher may have started this job in a process of its own
    from evaluators.runner import run_job  # --cfg does without these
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
    parser.add_argument("--help", "-h", action="store_true")
    flags = parser.parse_known_args([each for each in arguments if each != "-c"])[0]
    if folder := flags.config_dir:
        # A team's other processes, and method files, need to find it too.
        os.environ[VARIABLE] = os.pathsep.join([str(Path(folder).resolve()), os.environ.get(VARIABLE, "")])
    if flags.help:  # Hydra's own takes seconds, and offers shared parts as options
        print(USAGE)
        for group, names in options().items():
            print(textwrap.fill(f"{group}: {', '.join(names)}", 100, subsequent_indent="    "))
        return
    register()
    try:
        app()
    except _Refused as refusal:
        raise TracemarkError(str(refusal)) from refusal
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error) from error
    except ValueError as error:
        if not str(error).startswith("Only one of --run"):  # Hydra has no class for flags that clash
            raise
        raise TracemarkError(str(error)) from error
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.ENOTDIR, errno.EEXIST, errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise
        raise TracemarkError(f"cannot use {error.filename or 'the run folder'}: {error.strerror}") from error
