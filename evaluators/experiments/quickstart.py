"""`experiment=quickstart`: both halves in one run, small enough for a laptop."""

import shlex
from typing import ClassVar

from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.points import PointComposer
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.experiment import AttributionExperiment
from tracemark.evaluators.experiments.watermark.experiment import WatermarkExperiment
from tracemark.evaluators.results.rows import Outcome
from tracemark.evaluators.runtime.experiment import Experiment, Job, Work
from tracemark.evaluators.runtime.inputs import Input

WATERMARK_KEYS = ("watermark", "detector")


class QuickstartExperiment(Experiment):
    measures_texts: ClassVar[bool] = True
    watermark_half: str
    """The job's own config is the attribution half. These overrides turn it into the other."""
    beside: str = ""
    """Overrides for a second watermark, which samples. The user's own watermark, detector or greedy choice drops it."""

    def points(self, config: RunConfig) -> list[RunConfig]:
        """The attribution half comes first, and the watermark half's own point last."""
        composer, half = PointComposer(config), shlex.split(self.watermark_half)
        watermarked = [composer.point(half)]
        users_choice = _without(config.overrides, WATERMARK_KEYS) != config.overrides
        if self.beside and watermarked[0].decoding.temperature and not users_choice:
            watermarked.insert(0, composer.point([*_without(half, WATERMARK_KEYS), *shlex.split(self.beside)]))
        return [config.recomposed(_without(config.overrides, (*WATERMARK_KEYS, "attack"))), *watermarked]

    def resolve(self, config: RunConfig) -> list[RunConfig]:
        config.sampler.check(record=True)
        return super().resolve(config)

    def check(self, config: RunConfig) -> None:
        config.check()

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        attributed = AttributionExperiment(name="attribution").inputs(points[:1])
        return attributed + WatermarkExperiment(name="watermark").inputs(points[1:])

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        attributed, *watermarked = points
        attribute = AttributionExperiment(name="attribution").prepare([attributed], job)
        detect = WatermarkExperiment(name="watermark").prepare_points(watermarked, job, draw=True)

        def both() -> Outcome:
            job.fetch(self.inputs(points))
            outcome = attribute()
            outcome.extend(detect())
            outcome.provenance["watermark_config"] = watermarked[-1].values
            return outcome

        return both


def _without(overrides: list[str], prefixes: tuple[str, ...]) -> list[str]:
    pairs = zip(overrides, keys_of(overrides), strict=True)
    return [override for override, key in pairs if not key.startswith(prefixes)]
