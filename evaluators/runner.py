"""One Hydra job: check, run, write, then mirror to W&B. Torch loads only once the plain settings have passed."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.cli import prepare_process
from bench.errors import TracemarkError, first_line
from bench.files import remove, write_json
from bench.progress import log
from bench.team import Team
from evaluators.config import Config
from evaluators.setup import Setup
from evaluators.tracking import Tracker

if TYPE_CHECKING:
    import torch

    from evaluators.job import Job

RESULT_FILES = ("results.json", "results.csv", "scores.jsonl", "samples.jsonl", "matrices.json")


def run_job(setup: Setup, folder: Path, sweep: str | None = None) -> None:
    """`sweep` names the multirun that the job belongs to."""
    tracker, dry = Tracker(setup, folder, sweep), setup.loggable.get("dry_run") is True
    if not dry:
        for name in RESULT_FILES:  # an earlier job's numbers must not pass for this one's
            remove(folder / name)
        _status(setup, folder, "running")
    try:
        setup.check()
        experiment: Any = setup.group("experiment")
        experiment.check(setup)
        device, devices, nodes = setup.device, setup.devices, setup.general.nodes
    except Exception as error:
        if not dry:
            _status(setup, folder, "failed", error)
            if sweep or "WANDB_SWEEP_ID" in os.environ:  # a sweep shows every job, failed ones too
                tracker.start()
                tracker.finish(failed=True)
        raise
    if dry:
        from evaluators.plan import show_plan

        workspace = setup.workspace(dry=True)
        processes = devices * nodes if device.type == "cuda" else nodes
        plan = show_plan(experiment.stages(setup, workspace), workspace, processes)
        write_json(folder / "plan.json", plan)
    elif devices * nodes == 1:
        _work(setup, tracker, Team(), device)
    else:
        from trainers.cluster import launch

        with _recording_failure(setup, folder):
            launch(partial(_member, setup.values, setup.overrides, folder, sweep), device.type, devices, nodes)


def _member(
    values: dict[str, Any], overrides: list[str], folder: Path, sweep: str | None, team: Team, device: "torch.device"
) -> None:
    """One process of a team. Only the leader's files, messages and W&B run are kept."""
    prepare_process()
    setup = Setup.resolved(values, overrides)
    if team.leads:
        return _work(setup, Tracker(setup, folder, sweep), team, device)
    log.setLevel("ERROR")
    with tempfile.TemporaryDirectory() as scratch:
        return _work(setup, Tracker(setup, Path(scratch), sweep), team, device)


def _work(setup: Setup, tracker: Tracker, team: Team, device: "torch.device") -> None:
    from bench.devices import device_name, out_of_memory
    from evaluators.job import Job
    from evaluators.results import write_results

    started, folder = time.monotonic(), tracker.folder
    workspace = setup.workspace(team, device)
    job = Job(folder, workspace, tracker)
    try:
        with _recording_failure(setup, folder):
            if team.leads:
                tracker.start()
            experiment: Any = setup.group("experiment")
            outcome = experiment.run(setup, job)
            workspace.release()
            spent = team.gather(asdict(workspace.cost))
            if not team.leads:
                return
            cost: dict[str, Any] = {name: sum(each[name] for each in spent) for name in spent[0]}
            cost["seconds"] = round(time.monotonic() - started, 1)
            outcome.provenance |= {"device": device_name(device), "processes": team.size}
            outcome.provenance |= {"stages": workspace.store.used, "variants": workspace.store.variants}
            write_results(folder, outcome, job.matrices, setup.values, cost)
            for path, draw in job.drawings:
                draw(path)
    except BaseException as error:
        tracker.finish(failed=True)
        if out_of_memory(error):
            raise TracemarkError(
                "the device ran out of memory. Lower batch_size or trainer.batch_size; finished work is stored"
            ) from error
        raise
    _status(setup, folder, "finished")
    tracker.publish(outcome, job.matrices, cost, [path for path, _ in job.drawings], workspace.store.root)
    whereabouts = tracker.whereabouts()
    tracker.finish(failed=False)
    _print_outcome(job, outcome.table, cost, whereabouts)


def _status(config: Config, folder: Path, status: str, error: BaseException | None = None) -> None:
    if os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0")) != "0":  # a launcher's other members
        return
    cause = {"error": first_line(error)} if error else {}
    write_json(folder / "status.json", {"status": status, "overrides": config.overrides, **cause})


@contextmanager
def _recording_failure(config: Config, folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        try:
            _status(config, folder, "failed", error)
        except TracemarkError:  # a full disk must not hide the first error
            log.warning("Could not mark %s as failed", folder)
        raise


def _print_outcome(job: "Job", rows: list[dict[str, Any]], cost: dict[str, Any], wandb: str | None) -> None:
    from rich.text import Text

    from evaluators.tables import console, print_rows

    print_rows(rows)
    files = [name for name in RESULT_FILES if (job.folder / name).exists()]
    lines = {
        "Cost": f"{cost['train_steps']} training steps, {cost['forward_passes']} forward passes, {cost['seconds']} s",
        "Run": str(job.folder),
        "Files": ", ".join(files + job.files + [f"figures/{path.name}" for path, _ in job.drawings]),
        "Store": str(job.workspace.store.root),
        "W&B": wandb,
    }
    for title, line in lines.items():
        if line:
            console().print(Text.assemble((f"{title:6}", "bold"), line), soft_wrap=True)
