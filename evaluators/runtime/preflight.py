"""What must happen before Hydra writes anything: bad overrides are refused, and a used folder is cleared."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from bench.attribution.features import Effects
from bench.errors import TracemarkError
from bench.files import remove
from bench.progress import log
from evaluators.config.build import Unread
from evaluators.config.compose import Config, added_keys, flatten
from evaluators.config.general import Logger
from evaluators.config.overrides import deferred
from evaluators.runtime.folders import STATUS, SWEEP, clear_job, clear_jobs, earlier_jobs, holds_job

BUILT_BY = {"trainer": "recipe", "attribution": "scorer", "meaning": "similarity", "decoding": "asked_decoding"}


def before_job(hydra: Any, overrides: list[str], name: str = "config") -> None:
    if added_keys(overrides):
        _refuse_unread(_job(hydra, name, overrides))


def before_sweep(hydra: Any, overrides: list[str], name: str = "config") -> list[str]:
    """Returns the overrides to start it with."""
    try:
        whole = hydra.compose_config(name, overrides, RunMode.MULTIRUN)
    except ConfigCompositionException:
        overrides = deferred(overrides)
        whole = hydra.compose_config(name, overrides, RunMode.MULTIRUN)
    folder = Path(whole.hydra.sweep.dir)
    earlier, single = earlier_jobs(folder), holds_job(folder)
    # A mistyped command must cost no earlier result. One job is enough to show a key that does not exist.
    checked = None if earlier or single or added_keys(overrides) else 1
    jobs = [_job(hydra, name, each) for each in _jobs(hydra, whole, overrides)[:checked]]
    for job in jobs:
        _refuse_unread(job)
    if not any(job.loggable.get("dry_run") is True for job in jobs):
        inputs = [value for job in jobs for value in flatten(job.loggable).values()]
        clear_jobs(earlier, inputs)
        if single:
            clear_job(folder, inputs)
        if (folder / SWEEP).is_file() and (others := list(folder.glob(f"*/{STATUS}"))):
            log.warning(
                "%s holds other runs, such as %s, which a report of it will count", folder, others[0].parent.name
            )
    return overrides


def take_folder(folder: Path, config: Config) -> None:
    """For one job, which may come after another or after a sweep."""
    inputs = flatten(config.loggable).values()
    clear_job(folder, inputs)
    if earlier := earlier_jobs(folder):
        clear_jobs(earlier, inputs)
        remove(folder / SWEEP)


def _jobs(hydra: Any, whole: DictConfig, overrides: Sequence[str]) -> list[list[str]]:
    sweeper: Any = OmegaConf.to_container(whole.hydra.sweeper)
    if "BasicSweeper" not in sweeper["_target_"]:
        return []  # its jobs are not known yet
    listed = [*(f"{key}={value}" for key, value in (sweeper["params"] or {}).items()), *overrides]
    parsed = OverridesParser.create(hydra.config_loader).parse_overrides(listed)
    return BasicSweeper.split_arguments(parsed, None)[0]


def _job(hydra: Any, name: str, overrides: list[str]) -> Config:
    from evaluators.config.run_config import RunConfig

    composed = hydra.compose_config(name, overrides, RunMode.RUN)
    with open_dict(composed):
        del composed["hydra"]
    return RunConfig(composed, overrides)


def _refuse_unread(config: Config) -> None:
    """An added key may be a secret under any name. Every other fault is the job's own to report."""
    for group in dict.fromkeys(key.partition(".")[0] for key in added_keys(config.overrides)):
        try:
            config.refuse_strays()
            if hasattr(type(config), built := BUILT_BY.get(group, group)):
                getattr(config, built)
            elif group in ("experiment", "effects", "logger"):
                config.group(group, {"effects": Effects, "logger": Logger}.get(group))
        except Unread:
            raise
        except TracemarkError:
            continue
