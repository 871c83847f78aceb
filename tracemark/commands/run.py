"""`tracemark run`: the Hydra app, with all of Hydra's flags."""

import logging
import os
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from tracemark.bench.downloads import Offline, fetched_by
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.hydra_scope import our_app, own_hydra
from tracemark.evaluators.config.overrides import screened
from tracemark.evaluators.config.search_path import CONF, VARIABLE, options
from tracemark.evaluators.runtime.app import is_sweep, refusals, refuse_idle_folder, task
from tracemark.evaluators.runtime.preflight import prepared_job, prepared_sweep

USAGE = """\
usage: tracemark run [-m] [GROUP=OPTION...] [KEY=VALUE...]

Fine-tune, decode, attribute, watermark and detect. With -m, sweep over comma-separated values.
`--cfg job` prints every key with its value, and `--hydra-help` lists Hydra's flags.
"""
TOTAL = "+hydra.callbacks.dry_run._target_=tracemark.evaluators.runtime.plan_table.SweepTotal"
MODES = ("run", "multirun", "cfg", "info", "shell_completion")


class _Refused(BaseException):
    """Carries a single job's error past Hydra, which would put a line of its own before it."""


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def app(config: DictConfig) -> None:
    try:
        task(config)
    except TracemarkError as error:
        if HydraConfig.get().mode == RunMode.MULTIRUN and not _ends_sweep(error):
            raise
        raise _Refused(str(error)) from error


def _ends_sweep(error: TracemarkError) -> bool:
    """A sweep that lacks a download from its start would otherwise wait for the network once in each job."""
    state = HydraConfig.get()
    return isinstance(error, Offline) and state.job.num == 0 and state.launcher._target_.endswith("BasicLauncher")


def main(arguments: list[str]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra does not hand exceptions on
    os.environ["PYTHONSAFEPATH"] = "1"  # or a launcher's `python -m` lets the user's files shadow any library
    flags = get_args_parser().parse_intermixed_args(arguments)
    if sum(bool(getattr(flags, mode)) for mode in MODES) > 1:
        raise TracemarkError("Only one of --run, --multirun, --cfg, --info and --shell-completion can be given")
    if flags.experimental_rerun:
        raise TracemarkError("--experimental-rerun would write over the earlier run. Run its command again instead")
    add_config_dir(flags)
    if flags.help:  # Hydra's own takes seconds, and offers shared parts as options
        print(USAGE)
        for group, names in options().items():
            print(textwrap.fill(f"{group}: {', '.join(names)}", 100, subsequent_indent="    "))
        return
    try:
        with fetched_by(arguments), refusals(), _prepared(flags) as overrides, our_app():
            given = [each for each in arguments if each not in flags.overrides]
            sys.argv[1:] = [*overrides, *given]  # Hydra reads them there
            app()
    except _Refused as refusal:
        raise TracemarkError(str(refusal)) from refusal
    finally:
        _close_log()


def add_config_dir(flags: Namespace) -> None:
    """A job's other processes, and method files, need to find it too."""
    if folder := flags.config_dir:
        os.environ[VARIABLE] = os.pathsep.join([str(Path(folder).resolve()), os.environ.get(VARIABLE, "")])


def _close_log() -> None:
    """Hydra leaves the last job's log open, and later messages are no part of that run."""
    root = logging.getLogger()
    for handler in [each for each in root.handlers if type(each) is logging.FileHandler]:
        root.removeHandler(handler)
        with suppress(OSError):  # the disk may be full
            handler.close()


@contextmanager
def _prepared(flags: Namespace) -> Iterator[list[str]]:
    """Yield the overrides for Hydra, which then starts afresh."""
    if flags.shell_completion:
        yield flags.overrides
        return
    overrides, name = screened(flags.overrides), flags.config_name or "config"
    if flags.cfg or flags.info or flags.hydra_help:
        yield overrides
        return
    with ExitStack() as run:
        with own_hydra(Path(__file__).parent / (flags.config_path or CONF)) as hydra:
            swept = flags.multirun or is_sweep(hydra, overrides, name)
            refuse_idle_folder(overrides, swept)
            overrides = run.enter_context((prepared_sweep if swept else prepared_job)(hydra, overrides, name))
        yield [*overrides, TOTAL] if swept and "dry_run" in keys_of(overrides) else overrides
