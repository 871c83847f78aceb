"""One Hydra job: check, run, write, then mirror to W&B. Torch loads only once the plain settings have passed."""

import os
import tempfile
import textwrap
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from omegaconf import DictConfig

from tracemark.bench.downloads import fetched_by
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.launchers import check_launch, leads
from tracemark.bench.execution.process_group import ProcessGroup
from tracemark.bench.execution.progress import log, notices_hidden
from tracemark.bench.files import write_json
from tracemark.bench.watermarks.keys import device_words, environment_key
from tracemark.evaluators.config.hydra_scope import job_state, resumed
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.results.files import write_results
from tracemark.evaluators.results.rows import Outcome
from tracemark.evaluators.results.wording import PROSE_WIDTH
from tracemark.evaluators.runtime.conditions import departures
from tracemark.evaluators.runtime.folders import (
    PLAN,
    RESULT_FILES,
    delete,
    has_results,
    job_files,
    refuse_users_results,
    status_of,
)
from tracemark.evaluators.runtime.process import prepare_process
from tracemark.evaluators.runtime.refused_watermarks import check_job
from tracemark.evaluators.runtime.status import Status
from tracemark.evaluators.runtime.tracking import InSweep, Tracker

if TYPE_CHECKING:
    import torch

    from tracemark.bench.workspace import Workspace
    from tracemark.evaluators.runtime.experiment import Experiment, Job

BUILT_IN_KEY = "built in and known to all (the public benchmark key). Set TRACEMARK_KEY for a secret one"


def run_job(
    config: RunConfig, folder: Path, sweep: InSweep | None = None, shown: bool = True, host_memory: int | None = None
) -> Any:
    """`shown` prints its results.

    A dry run returns its lines, and warns if they exceed the `host_memory` that a launcher would ask for.
    """
    with fetched_by(config.overrides):
        return _run_job(config, folder, sweep, shown, host_memory)


def _run_job(config: RunConfig, folder: Path, sweep: InSweep | None, shown: bool, host_memory: int | None) -> Any:
    tracker, status = Tracker(config, folder, sweep), Status(folder, config.overrides)
    if config.loggable.get("dry_run") is True:
        return _dry_run(config, _resolve(config), tracker, host_memory, shown)
    if has_results(folder):  # a scheduler has started a job again, or a sweeper has named one folder twice
        if status_of(folder).get("overrides") != config.overrides:
            raise TracemarkError(f"{folder} holds another job's results. Give each job its own hydra.sweep.subdir")
        if status_of(folder)["status"] == "finished":
            return None
    if leads():
        refuse_users_results(folder)
        delete(job_files(folder), folder)
    status.start()
    try:
        with status.recording_failure():
            points = _resolve(config)
            if config.general.estimate_for:
                raise TracemarkError("estimate_for= names the GPU of a dry run. Add dry_run=true, or choose a device=")
            device, devices, nodes = config.device, config.devices, config.general.nodes
            check_launch(devices, nodes)
    except Exception:
        if sweep or "WANDB_SWEEP_ID" in os.environ:  # a sweep shows every job, failed ones too
            tracker.start()
            tracker.finish(failed=True)
        raise
    if devices * nodes == 1:
        from tracemark.bench.execution.gpu_claims import own_device

        with status.recording_failure(), own_device(device, device_words) as own:
            _work(config, points, tracker, ProcessGroup(), own, shown)
    else:
        from tracemark.trainers.cluster import launch

        with status.recording_failure():
            member = partial(_member, _Origin(config.composed, config.overrides, job_state()), folder, sweep, shown)
            launch(member, device, devices, nodes)
    return None


def _resolve(config: RunConfig) -> list[RunConfig]:
    """The checked points of the job's experiment."""
    config.refuse_unused_keys(added=False)  # the others were checked before Hydra wrote them down
    check_job(config)
    experiment = _experiment(config)
    points = experiment.resolve(config)
    for point in points:
        experiment.check_machine(point)
    return points


def _experiment(config: RunConfig) -> "Experiment":
    return config.group("experiment")


def _dry_run(config: RunConfig, points: list[RunConfig], tracker: Tracker, host_memory: int | None, shown: bool) -> Any:
    import torch

    from tracemark.bench.execution.devices import total_memory
    from tracemark.evaluators.runtime.dry_run import estimate_plan, warn_of_size
    from tracemark.evaluators.runtime.hardware import hardware
    from tracemark.evaluators.runtime.plan_table import print_plan

    named = config.general.estimate_for
    on = hardware(named, config.device)
    job = _job(Status(tracker.folder, config.overrides), config.workspace(device=on.device, dry=True), tracker)
    job.workspace.memory = on.memory
    _experiment(config).prepare(points, job)
    lines = estimate_plan(job.plan, on, config.devices, config.general.nodes)
    write_json(tracker.folder / PLAN, lines)
    if shown:
        print_plan(lines)
    warn_of_size(lines, on, host_memory or (None if named else total_memory(torch.device("cpu"))))
    return lines


def _job(status: Status, workspace: "Workspace", tracker: Tracker) -> "Job":
    from tracemark.evaluators.runtime.experiment import Job
    from tracemark.evaluators.runtime.plan import Plan

    return Job(status.folder, Plan(workspace, tracker.curve_point), status.reserve)


class _Origin(NamedTuple):
    """All that another process needs to make the job's config, and a study's points from it."""

    composed: DictConfig
    overrides: list[str]
    hydra_state: DictConfig


def _member(
    origin: _Origin, folder: Path, sweep: InSweep | None, shown: bool, group: ProcessGroup, device: "torch.device"
) -> None:
    """One of several processes. Only the leader's files, messages and W&B run are kept."""
    prepare_process()
    if not group.leads:
        log.setLevel("ERROR")
    with resumed(origin.hydra_state), fetched_by(origin.overrides):
        config = RunConfig(origin.composed, origin.overrides)
        with notices_hidden():  # the process that launched this one has given them
            points = _resolve(config)
        if group.leads:
            return _work(config, points, Tracker(config, folder, sweep), group, device, shown)
        with tempfile.TemporaryDirectory() as scratch:
            return _work(config, points, Tracker(config, Path(scratch), sweep), group, device, shown)


def _work(
    config: RunConfig,
    points: list[RunConfig],
    tracker: Tracker,
    group: ProcessGroup,
    device: "torch.device",
    shown: bool,
) -> None:
    from tracemark.bench.execution.devices import device_name, out_of_memory
    from tracemark.evaluators.runtime.band_tables import keep_tables
    from tracemark.evaluators.runtime.inputs import metric_inputs

    started, folder = time.monotonic(), tracker.folder
    workspace = config.workspace(group, device)
    status = Status(folder, config.overrides)
    job = _job(status, workspace, tracker)
    try:
        with status.recording_failure(), workspace.store.claiming():
            if group.leads:
                tracker.start()
            work = _experiment(config).prepare(points, job)
            job.fetch(metric_inputs(points))
            outcome = work()
            outcome.provenance |= keep_tables((each.get() for each in job.plan.band_tables.values()), points, job.file)
            workspace.release()
            spent = group.gather(asdict(workspace.cost))
            fallbacks = sorted(set[str]().union(*group.gather(workspace.fallbacks)))
            unrepeatable = sorted(set[str]().union(*group.gather(workspace.unrepeatable)))
            if not group.leads:
                return
            cost: dict[str, Any] = {name: sum(each[name] for each in spent) for name in spent[0]}
            cost["seconds"] = round(time.monotonic() - started, 1)
            outcome.provenance |= {"device": device_name(device), "processes": group.size}
            outcome.provenance |= {"fast_pass_fallbacks": fallbacks, "unrepeatable": unrepeatable}
            outcome.provenance |= {"stages": workspace.store.used, "variants": workspace.store.variants}
            outcome.provenance |= _key_used(job, outcome)
            row_configs = [departures(row, config) for row in outcome.rows]
            write_results(folder, outcome, job.matrices, config.values, cost, row_configs)
            for path, draw in job.drawings:
                draw(path)
            status.finish()
    except BaseException as error:
        tracker.finish(failed=True)
        if out_of_memory(error):
            raise TracemarkError(
                "the device ran out of memory. Lower batch_size or trainer.batch_size; finished work is stored"
            ) from error
        raise
    tracker.publish(outcome, job.matrices, cost, [path for path, _ in job.drawings], workspace.store.root)
    tracker.finish(failed=False)
    if shown:
        _print_outcome(job, outcome, cost, tracker.whereabouts())


def _key_used(job: "Job", outcome: Outcome) -> dict[str, bool]:
    """Whether it was the public one. Nothing, for a job that used no key."""
    keyed = (
        job.plan.watermarks
        or "key_fingerprint" in outcome.provenance
        or any(row.key and "key" in row.key.seeds for row in outcome.rows)
    )
    return {"public_key": environment_key().is_public} if keyed else {}


def _print_outcome(job: "Job", outcome: Outcome, cost: dict[str, Any], wandb: str | None) -> None:
    from rich.text import Text

    from tracemark.evaluators.results.tables import console, print_rows

    if job.conclusions:
        _print_paragraphs(job.conclusions, min(console().width, PROSE_WIDTH))
    else:
        print_rows(outcome.table, outcome.metrics)
    files = [name for name in RESULT_FILES if (job.folder / name).exists()]
    drawn = [path.relative_to(job.folder).as_posix() for path, _ in job.drawings]
    lines = {
        "Cost": f"{cost['train_steps']} training steps, {cost['forward_passes']} forward passes, {cost['seconds']} s",
        "Run": str(job.home),
        "Files": None if job.report else ", ".join(files + job.files + drawn),
        "Store": str(job.workspace.store.root),
        "Key": BUILT_IN_KEY if outcome.provenance.get("public_key") else None,
        "W&B": wandb,
        "Report": job.report and str(job.report),
    }
    width = max(len(title) for title, line in lines.items() if line) + 1
    for title, line in lines.items():
        if line:
            console().print(Text.assemble((title.ljust(width), "bold"), line), soft_wrap=True)


def _print_paragraphs(paragraphs: list[str], width: int) -> None:
    for paragraph in paragraphs:
        print()
        for line in paragraph.splitlines():
            indent = "  " if line.startswith("- ") else ""
            print(textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False))
    print()
