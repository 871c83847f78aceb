"""`experiment=quickstart`: attribution and watermarks in one run, small enough for a laptop."""

import shlex
from functools import partial
from pathlib import Path
from typing import ClassVar

from tracemark.bench.execution.progress import log, notice, warnings_hidden
from tracemark.bench.models import tiny
from tracemark.bench.models.base import Model
from tracemark.bench.models.masked_lm import MaskedLM
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.points import PointComposer
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.experiment import AttributionExperiment
from tracemark.evaluators.experiments.quickstart.conclusions import conclusions
from tracemark.evaluators.experiments.quickstart.openings import WATERMARK_OPENING, attribution_opening
from tracemark.evaluators.experiments.watermark.experiment import WatermarkExperiment
from tracemark.evaluators.report.load.runs import find_runs
from tracemark.evaluators.report.write import write_report
from tracemark.evaluators.results.rows import Outcome
from tracemark.evaluators.runtime.experiment import Experiment, Job, Work
from tracemark.evaluators.runtime.folders import home_of
from tracemark.evaluators.runtime.inputs import Input

WATERMARK_KEYS = ("watermark", "detector")
REPORT = "report"


class QuickstartExperiment(Experiment):
    """The first run. It prints its conclusions in sentences, and writes its own report.

    Each setting is a string of overrides, and gives way to those on the command line.
    """

    measures_texts: ClassVar[bool] = True
    attribution_half: str = ""
    """Turns the job's own config into the attribution half."""
    second_scorer: str = ""
    """A scorer to run beside the job's own, on the same trajectories."""
    watermark_half: str
    """Turns the job's own config into the watermark half."""
    for_its_model: str = ""
    """Decoding that suits the watermark half's own model. Setting `model=` or any of its keys drops it."""
    beside: str = ""
    """A second watermark. Setting a watermark, one of its keys or a detector drops it."""
    edit: str = ""
    """The attack that each watermark faces, besides none. Setting `attack=` drops it."""

    def points(self, config: RunConfig) -> list[RunConfig]:
        """The attribution half comes first, and the watermark half's own point, with no attack, last."""
        return [*self._attribution_points(config), *self._watermark_points(config)]

    def _attribution_points(self, config: RunConfig) -> list[RunConfig]:
        """Always two. Equal ones give one row."""
        composer = PointComposer(_leaving_out(config, (*WATERMARK_KEYS, "attack")))
        half = shlex.split(self.attribution_half)
        own, second = composer.point(half), composer.point([*half, *shlex.split(self.second_scorer)])
        references = own.data.reference_limit or own.data.limit
        if references and references < (needed := second.scorer.min_references):
            notice(f"{second.scorer.kind} is left out, since it needs {needed} references. Raise data.limit")
            return [own, own]
        return [own, second]

    def _watermark_points(self, config: RunConfig) -> list[RunConfig]:
        half = shlex.split(self.watermark_half)
        if not _sets(config, ("model",)):
            half += shlex.split(self.for_its_model)
        watermarks = [half]
        if self.beside and not _sets(config, WATERMARK_KEYS):
            watermarks.insert(0, [*_without(half, WATERMARK_KEYS), *shlex.split(self.beside)])
        attacked, unattacked = PointComposer(config), PointComposer(_leaving_out(config, ("attack",)))
        edit = [] if "attack" in keys_of(config.overrides) else shlex.split(self.edit)
        points = []
        for overrides in watermarks:
            points += [attacked.point([*overrides, *edit]), unattacked.point(overrides)]
        return list({point.digest: point for point in points}.values())

    def resolve(self, config: RunConfig) -> list[RunConfig]:
        config.sampler.check(record=True)
        return super().resolve(config)

    def check(self, config: RunConfig) -> None:
        config.check()

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        attributed, watermarked = points[:2], points[2:]
        found = AttributionExperiment(name="attribution").inputs(attributed)
        return found + WatermarkExperiment(name="watermark").inputs(watermarked)

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        attributed, watermarked = points[:2], points[2:]
        attribute = AttributionExperiment(name="attribution").prepare(attributed, job)
        detect = WatermarkExperiment(name="watermark").prepare_points(watermarked, job, draw=True)

        def both() -> Outcome:
            job.fetch(self.inputs(points))
            job.reserve(job.folder / REPORT)
            log.info("%s", attribution_opening(attributed[0].scenario))
            outcome = attribute()
            log.info("%s", WATERMARK_OPENING)
            outcome.extend(detect())
            outcome.provenance["watermark_config"] = watermarked[-1].values
            models = [*attributed[0].scenario_models, watermarked[-1].model]
            job.conclusions = [*conclusions(outcome.rows), *_limits(models)]
            job.drawings.append((job.folder / REPORT, partial(_write_report, job.folder)))
            job.report = job.home / REPORT / "report.html"
            return outcome

        return both


def _limits(models: list[Model]) -> list[str]:
    """What these models' figures cannot show."""
    said = []
    if random := _names([model for model in models if getattr(model, "path", None) == tiny.PATH]):
        said.append(f"These figures mean nothing, since they come from random weights ({random}).")
    if proxies := _names([model for model in models if type(model) is MaskedLM]):
        said.append(
            f"These figures come from small proxy models ({proxies}): masked language models that are decoded as "
            "diffusion models are. A large diffusion model may give other results."
        )
    return said


def _names(models: list[Model]) -> str:
    return " and ".join(dict.fromkeys(model.name for model in models))


def _write_report(folder: Path, out: Path) -> None:
    """The job's results are written, though it has not finished, and its folder may yet move."""
    (run,) = (each for each in find_runs(folder)[0] if each.folder == folder)
    run.name = run.secrets.hide(str(home_of(folder)))
    with warnings_hidden():  # its advice is for a study, and the page has the same notes
        write_report(out, [run], [], rank_by=None, figures=False)


def _sets(config: RunConfig, prefixes: tuple[str, ...]) -> bool:
    return _without(config.overrides, prefixes) != config.overrides


def _leaving_out(config: RunConfig, prefixes: tuple[str, ...]) -> RunConfig:
    return config.recomposed(_without(config.overrides, prefixes)) if _sets(config, prefixes) else config


def _without(overrides: list[str], prefixes: tuple[str, ...]) -> list[str]:
    pairs = zip(overrides, keys_of(overrides), strict=True)
    return [override for override, key in pairs if not key.startswith(prefixes)]
