"""What an experiment is, and what it is given."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from bench.errors import TracemarkError
from bench.progress import notice
from bench.settings import Settings
from bench.workspace import Workspace
from evaluators.config import keys_of
from evaluators.plan import Planned
from evaluators.results import Matrix, Outcome
from evaluators.setup import Setup
from evaluators.tables import Rows, write_csv
from evaluators.tracking import Tracker


@dataclass
class Job:
    folder: Path
    workspace: Workspace
    tracker: Tracker
    drawings: list[tuple[Path, Callable[[Path], None]]] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    matrices: list[Matrix] = field(default_factory=list)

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
    prompts_from: ClassVar[str] = "data"

    def check(self, setup: Setup) -> None:
        """Refuse bad settings, before any weights load."""
        setup.check()
        if setup.attack.kind != "none" and not self.attacks:
            raise TracemarkError(f"experiment={self.name} applies no attack. Use experiment=watermark")
        if (idle := {"data": "task", "task": "data"}[self.prompts_from]) in keys_of(setup.overrides):
            notice(f"experiment={self.name} takes its prompts from {self.prompts_from}=, and ignores {idle}=")

    def stages(self, setup: Setup, workspace: Workspace) -> Iterable[Planned]:
        """The stored stages that `run` goes through, for a dry run."""
        return ()

    @abstractmethod
    def run(self, setup: Setup, job: Job) -> Outcome: ...
