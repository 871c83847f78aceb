"""What must happen before Hydra writes anything: bad overrides are refused, and the run is given its folder."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from tracemark.bench.attribution.features import Effects
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log
from tracemark.evaluators.config.build import Unread
from tracemark.evaluators.config.compose import Config, added_keys, flatten, keys_of, literal
from tracemark.evaluators.config.general import Logger
from tracemark.evaluators.config.hydra_scope import running
from tracemark.evaluators.config.name_clashes import refuse_hidden_files
from tracemark.evaluators.config.overrides import deferred, spelt
from tracemark.evaluators.config.primary import with_primary
from tracemark.evaluators.runtime.folders import SWEEP, holds_job, numbered_jobs
from tracemark.evaluators.runtime.placement import Target, placed
from tracemark.evaluators.runtime.tracking import refuse_shared_run

if TYPE_CHECKING:
    from tracemark.evaluators.config.run_config import RunConfig

BUILT_BY = {"trainer": "recipe", "attribution": "scorer", "meaning": "similarity", "decoding": "asked_decoding"}
MOST_JOBS = 100_000
NUMBERED = "${hydra.job.num}"
OF_A_JOB = re.compile(r"\$\{(?!now:|oc\.env:)")  # an interpolation that may differ between a sweep's jobs


@contextmanager
def prepared_job(hydra: Any, overrides: list[str], name: str = "config") -> Iterator[list[str]]:
    """Yield the overrides to start it with."""
    whole = hydra.compose_config(name, overrides, RunMode.RUN)
    with running(whole):
        folder = Path(str(whole.hydra.run.dir))
        target = _target(folder, [folder], [_checked(hydra, name, whole)])
    with placed(target) as place:
        yield _written_to(place, "hydra.run.dir", overrides)


@contextmanager
def prepared_sweep(hydra: Any, overrides: list[str], name: str = "config") -> Iterator[list[str]]:
    """Yield the overrides to start it with."""
    whole, overrides = _sweep_config(hydra, overrides, name)
    with running(whole):
        folder = Path(str(whole.hydra.sweep.dir))
    listed = _jobs(hydra, whole, overrides)
    raw: Any = OmegaConf.to_container(whole.hydra.sweep)
    numbered = raw["subdir"] == NUMBERED and not OF_A_JOB.search(str(raw["dir"]))
    # One job is enough to show a key that does not exist.
    thorough = not numbered or folder.exists() or added_keys(overrides) or "dry_run" in keys_of(overrides)
    jobs = [_job_of(hydra, whole, each, number) for number, each in enumerate(listed if thorough else listed[:1])]
    places = [folder / str(number) for number in range(len(listed))] if numbered else _named_places(folder, jobs)
    configs = [_checked(hydra, name, job) for job in jobs]
    if len(listed) != 1 and OmegaConf.select(jobs[0] if jobs else whole, "logger.enabled") is not False:
        refuse_shared_run()
    target = _target(folder, places or None, configs)
    with placed(target) as place:
        if not target.dry:
            _name_other_runs(folder, places)
            log.info("Starting a sweep%s", f" of {len(listed)} jobs" if len(listed) > 1 else "")
        yield _written_to(place, "hydra.sweep.dir", overrides)


def composed_jobs(hydra: Any, overrides: list[str], name: str, swept: bool) -> Iterator[tuple[DictConfig, "RunConfig"]]:
    """Each job's config, with Hydra's part and as the job itself would read it. Nothing is written or launched."""
    from tracemark.evaluators.config.run_config import RunConfig

    if swept:
        sweep, overrides = _sweep_config(hydra, overrides, name)
        if not (listed := _jobs(hydra, sweep, overrides)):
            raise TracemarkError("this sweeper chooses its jobs as it goes. Leave it out, and list values with commas")
        jobs: Iterable[DictConfig] = (_job_of(hydra, sweep, each, number) for number, each in enumerate(listed))
    else:
        jobs = [hydra.compose_config(name, overrides, RunMode.RUN)]
    for whole in jobs:
        with running(whole):
            composed = _checked(hydra, name, whole).composed
        own: Any = OmegaConf.to_container(whole.hydra.overrides.task)
        yield whole, RunConfig(composed, with_primary(hydra, name, own))


def _sweep_config(hydra: Any, overrides: list[str], name: str) -> tuple[DictConfig, list[str]]:
    """With the overrides in the form that composed it."""
    try:
        return hydra.compose_config(name, overrides, RunMode.MULTIRUN), overrides
    except ConfigCompositionException:
        overrides = deferred(overrides)
        return hydra.compose_config(name, overrides, RunMode.MULTIRUN), overrides


def _target(folder: Path, jobs: list[Path] | None, configs: list[Config]) -> Target:
    inputs = [value for config in configs for value in flatten(config.loggable).values()]
    dry = bool(configs) and all(config.loggable.get("dry_run") is True for config in configs)
    return Target(folder, jobs, inputs, dry)


def _written_to(folder: Path, key: str, overrides: list[str]) -> list[str]:
    kept = [override for override, own in zip(overrides, keys_of(overrides), strict=True) if own != key]
    return [*kept, f"{key}={spelt(literal(folder))}"]


def _jobs(hydra: Any, whole: DictConfig, overrides: Sequence[str]) -> list[list[str]]:
    sweeper: Any = OmegaConf.to_container(whole.hydra.sweeper)
    if "BasicSweeper" not in sweeper["_target_"]:
        return []  # its jobs are not known yet
    listed = [*(f"{key}={value}" for key, value in (sweeper["params"] or {}).items()), *overrides]
    parsed = OverridesParser.create(hydra.config_loader).parse_overrides(listed)
    axes = {each.get_key_element(): each for each in parsed}.values()
    sizes = (len(list(islice(each.sweep_iterator(), MOST_JOBS + 1))) for each in axes if each.is_discrete_sweep())
    if math.prod(sizes) > MOST_JOBS:
        raise TracemarkError(f"this sweep has over {MOST_JOBS:,} jobs. Narrow it, or run it in parts")
    return BasicSweeper.split_arguments(parsed, None)[0]


def _job_of(hydra: Any, sweep: DictConfig, overrides: list[str], number: int) -> DictConfig:
    """As a launcher will compose it."""
    job = hydra.compose_config(sweep.hydra.job.config_name, overrides, RunMode.RUN)
    OmegaConf.copy_cache(sweep, job)
    with open_dict(job):
        job.hydra.job.id = job.hydra.job.num = number
    return job


def _named_places(folder: Path, jobs: list[DictConfig]) -> list[Path]:
    """Each job needs a folder of its own, inside the sweep's."""
    places = []
    for job in jobs:
        with running(job):
            top, inside = Path(str(job.hydra.sweep.dir)), Path(str(job.hydra.sweep.subdir))
        if top != folder:
            raise TracemarkError("hydra.sweep.dir differs between the jobs. Put what varies in hydra.sweep.subdir")
        if inside.is_absolute() or ".." in inside.parts:
            raise TracemarkError(f"hydra.sweep.subdir={inside} must lie inside hydra.sweep.dir")
        if folder / inside in places:
            raise TracemarkError(f"two jobs would write to {folder / inside}. Add {NUMBERED} to hydra.sweep.subdir")
        places.append(folder / inside)
    return places


def _name_other_runs(folder: Path, places: list[Path]) -> None:
    """Jobs with names of the user's choosing collect in one folder, from sweep to sweep."""
    if (folder / SWEEP).is_file():
        replaced = {*places, *numbered_jobs(folder)}
        if others := [each for each in folder.iterdir() if each not in replaced and holds_job(each)]:
            log.warning("%s holds other runs, such as %s, which a report of it will count", folder, others[0].name)


def _checked(hydra: Any, name: str, whole: DictConfig) -> Config:
    """One job's config, less Hydra's part."""
    from tracemark.evaluators.config.run_config import RunConfig

    overrides: Any = OmegaConf.to_container(whole.hydra.overrides.task)
    refuse_hidden_files(hydra, name, overrides)
    composed = OmegaConf.masked_copy(whole, [str(key) for key in whole if key != "hydra"])
    for_hydra: Any = OmegaConf.to_container(whole.hydra.overrides.hydra)  # they may use a key that was added
    config = RunConfig(composed, [*with_primary(hydra, name, overrides), *for_hydra])
    _refuse_unread(config)
    return config


def _refuse_unread(config: Config) -> None:
    """An added key may be a secret under any name. Every other fault is the job's own to report."""
    from tracemark.evaluators.config.chosen_metrics import chosen_metrics

    for group in dict.fromkeys(key.partition(".")[0] for key in added_keys(config.overrides)):
        try:
            config.refuse_unused_keys()
            if hasattr(type(config), built := BUILT_BY.get(group, group)):
                getattr(config, built)
            elif group == "metric":
                chosen_metrics(config)
            elif group in ("experiment", "effects", "logger"):
                config.group(group, {"effects": Effects, "logger": Logger}.get(group))
        except Unread:
            raise
        except TracemarkError:
            continue
