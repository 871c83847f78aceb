"""One Hydra job: check, run, write, then mirror to W&B."""

import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch
from rich.text import Text

from bench.errors import TracemarkError, first_line
from bench.files import remove, write_json
from bench.settings import Settings
from bench.workspace import Workspace
from evaluators.config import build
from evaluators.results import Outcome, write_results
from evaluators.setup import Setup
from evaluators.tables import Rows, console, print_rows, write_csv
from evaluators.tracking import Logger, Tracker

RESULT_FILES = ("results.json", "results.csv", "scores.jsonl", "samples.jsonl")


@dataclass
class Job:
    folder: Path
    workspace: Workspace
    tracker: Tracker
    drawings: list[tuple[Path, Callable[[Path], None]]] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def file(self, name: str) -> Path:
        """The place of a file or folder that the closing lines will name."""
        if name not in self.files:
            self.files.append(name)
        return self.folder / name

    def table(self, name: str, rows: Rows) -> None:
        write_csv(self.file(f"tables/{name}.csv"), rows)

    def draw(self, name: str, draw: Callable[[Path], None]) -> None:
        """Figures wait until the results are safely written."""
        self.drawings.append((self.folder / "figures" / name, draw))


class Experiment(Settings):
    name: str
    attacks: ClassVar[bool] = False

    def check(self, setup: Setup) -> None:
        """Refuse bad settings, before any weights load."""
        setup.check()
        if setup.attack.kind != "none" and not self.attacks:
            raise TracemarkError(f"experiment={self.name} applies no attack. Use experiment=watermark")

    @abstractmethod
    def run(self, setup: Setup, job: Job) -> Outcome: ...


def run_job(setup: Setup, folder: Path) -> None:
    started, tracker = time.monotonic(), Tracker()
    for name in RESULT_FILES:  # an earlier job's numbers must not pass for this one's
        remove(folder / name)
    write_json(folder / "status.json", {"status": "running"})
    try:
        config = setup.loggable
        logger = build(config["logger"], "logger", Logger)
        tracker.start(logger, folder, config, config["experiment"]["name"], setup.overrides)
        experiment: Experiment = setup.group("experiment")
        experiment.check(setup)
        workspace = setup.workspace()
        job = Job(folder, workspace, tracker)
        outcome = experiment.run(setup, job)
        workspace.release()
        outcome.provenance |= {"device": _device_name(workspace.device), "stages": workspace.store.used}
        cost: dict[str, Any] = {**asdict(workspace.cost), "seconds": round(time.monotonic() - started, 1)}
        write_results(folder, outcome, setup.values, cost)
        for path, draw in job.drawings:
            draw(path)
    except BaseException as error:
        tracker.finish(failed=True)
        write_json(folder / "status.json", {"status": "failed", "error": first_line(error)})
        if isinstance(error, torch.OutOfMemoryError):
            raise TracemarkError(
                "the device ran out of memory. Lower batch_size or trainer.batch_size; finished work is stored"
            ) from error
        raise
    write_json(folder / "status.json", {"status": "finished"})
    print_rows(outcome.table)
    tracker.publish(outcome, cost, [path for path, _ in job.drawings])
    whereabouts = tracker.whereabouts()
    tracker.finish(failed=False)
    _print_places(job, cost, whereabouts)


def _device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def _print_places(job: Job, cost: dict[str, Any], wandb: str | None) -> None:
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
