"""What an experiment is, and what it is given."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, PositiveFloat

from tracemark.bench.errors import TracemarkError
from tracemark.bench.settings import Settings
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.chosen_metrics import chosen_metrics
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.results.catalogue import Declared
from tracemark.evaluators.results.rows import Matrix, Outcome
from tracemark.evaluators.results.tables import Rows, write_csv
from tracemark.evaluators.runtime.folders import home_of
from tracemark.evaluators.runtime.grid import points_of
from tracemark.evaluators.runtime.inputs import Input, fetch_weights
from tracemark.evaluators.runtime.plan import Plan
from tracemark.evaluators.runtime.refused_watermarks import without_refused

Work = Callable[[], Outcome]


@dataclass
class Job:
    folder: Path
    plan: Plan
    reserve: Callable[[Path], None] = lambda path: None
    """Hears of each file or folder before it is written."""
    drawings: list[tuple[Path, Callable[[Path], None]]] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    matrices: list[Matrix] = field(default_factory=list)
    conclusions: list[str] = field(default_factory=list)
    """Paragraphs to print in place of the rows, which the report then shows."""
    report: Path | None = None
    """The page of a job that writes its own."""

    @property
    def workspace(self) -> Workspace:
        return self.plan.workspace

    @property
    def home(self) -> Path:
        """The folder's place once the job has finished, for messages."""
        return home_of(self.folder)

    def fetch(self, inputs: Iterable[Input]) -> None:
        """Every model that the job will run, so that a gated or absent one stops it before hours of work."""
        fetched: list[Input] = []
        for needed in inputs:
            if needed not in fetched:
                fetch_weights(needed, self.workspace)
                fetched.append(needed)

    def file(self, name: str) -> Path:
        """The place of a file or folder that the closing lines will name."""
        if name not in self.files:
            self.reserve(self.folder / name)
            self.files.append(name)
        return self.folder / name

    def table(self, name: str, rows: Rows) -> None:
        write_csv(self.file(f"tables/{name}.csv"), rows)

    def draw(self, name: str, draw: Callable[[Path], None]) -> None:
        """Figures wait until the results are safely written."""
        self.reserve(self.folder / "figures" / name)
        self.drawings.append((self.folder / "figures" / name, draw))


class Experiment(Settings):
    name: str
    """Its label in rows and tables."""
    attacks: ClassVar[bool] = False
    attributes: ClassVar[bool] = False
    measures_texts: ClassVar[bool] = False
    prompts_from: ClassVar[str] = "data"

    def resolve(self, config: RunConfig) -> list[RunConfig]:
        """The points that the job runs at, each a plain config that has been checked. Nothing later sees a grid."""
        points = self.points(config)
        for point in points:
            self.check(point)
        self._check_metrics(points)
        return points

    def _check_metrics(self, points: list[RunConfig]) -> None:
        """In one run a name stands for one metric."""
        described: dict[str, dict[str, Any]] = {}
        for point in points:
            if point.values.get("metrics") and not self.measures_texts:
                raise TracemarkError(
                    f"experiment={self.name} has no answers for metrics= to measure. "
                    "Leave it out, or use experiment=watermark, generate, tasks or corpus"
                )
            for name, metric in chosen_metrics(point).items():
                if described.setdefault(name, metric.describe(name)) != metric.describe(name):
                    raise TracemarkError(
                        f"the settings of the metric {name} differ between this study's points. "
                        f"Give them one value, or sweep metric.{name}.KEY with -m"
                    )
        self.check_views(described)

    def check_views(self, metrics: Declared) -> None:
        """Refuse a table or a plot of a metric that is neither ours nor among these."""

    def points(self, config: RunConfig) -> list[RunConfig]:
        return [config]

    def check(self, config: RunConfig) -> None:
        """Refuse one point's bad settings, before any weights load."""
        config.check()
        if config.attack.kind != "none" and not self.attacks:
            raise TracemarkError(f"experiment={self.name} applies no attack. Use experiment=watermark")
        if (config.general.drift or config.general.confidence_noise) and not self.attributes:
            raise TracemarkError("drift= and confidence_noise= belong to experiment=attribution and its studies")
        if (idle := {"data": "task", "task": "data"}[self.prompts_from]) in keys_of(config.overrides):
            raise TracemarkError(
                f"experiment={self.name} takes its prompts from {self.prompts_from}=. Leave out {idle}="
            )

    def check_machine(self, config: RunConfig) -> None:
        """Refuse a point for what this machine lacks. `tracemark download` runs on another, and never asks."""

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        """The models and data that the job reads, and no others. `tracemark download` fetches these."""
        return [each for point in points for each in (point.model, point.data)]

    @abstractmethod
    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        """Ask `job.plan` for each costly stage, and return the work that uses them. A dry run never calls that."""


class Study(Experiment):
    """An experiment that runs at each point of a grid."""

    grid: dict[str, list[str]] = Field(default_factory=dict)
    """Axes of overrides, whose product gives the points. A key that the user sets is not swept.

    An entry holds overrides that go together; `key=a,b` stands for one entry per value.
    An option that the user chooses keeps its own entries, or borrows those of another.
    """
    watermarks: str | None = None
    """Presets, between commas, for a grid that compares watermarks to name as `watermark=${experiment.watermarks}`."""
    temperatures: tuple[PositiveFloat, ...] = ()
    """One more axis, unless the user has chosen the sampling, or the sampler has its own temperature."""

    def points(self, config: RunConfig) -> list[RunConfig]:
        """The job's own config comes first. With no grid it is the only one."""
        points = points_of(config, [self._temperature_axis(config), *self.grid.values()])
        return without_refused(points) if self.watermarks else points

    def _temperature_axis(self, config: RunConfig) -> list[str]:
        if not self.temperatures:
            return [""]
        given, own = set(keys_of(config.overrides)), config.asked_decoding
        if given & {"sampling", "sampling.temperature", "decoding.temperature"} or own.redrafts:
            if "experiment.temperatures" in given:
                raise TracemarkError(
                    "experiment.temperatures cannot be joined with sampling=, another temperature, or "
                    "DiffusionGemma's sampler. Leave one out"
                )
            return [""]
        own_first = sorted(self.temperatures, key=lambda each: each != own.temperature)
        return ["" if each == own.temperature else f"sampling.temperature={each}" for each in own_first]
