"""`experiment=quickstart`: both halves in one run, small enough for a laptop."""

import shlex

from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.experiment import AttributionExperiment
from tracemark.evaluators.experiments.watermark.experiment import WatermarkExperiment
from tracemark.evaluators.results.rows import Outcome
from tracemark.evaluators.runtime.experiment import Experiment, Job, Work


class QuickstartExperiment(Experiment):
    watermark_half: str
    """The job's own config is the attribution half. These overrides turn it into the other."""
    beside: str = ""
    """Overrides for a second mark, which samples. It is left out if the user sets a mark, a detector or no sampling."""

    def check(self, config: RunConfig) -> None:
        config.check()
        config.sampler.check(record=True)
        self._second(config).check()

    def prepare(self, config: RunConfig, job: Job) -> Work:
        second = self._second(config)
        attribute = AttributionExperiment(name="attribution").prepare(self._first(config), job)
        detect = WatermarkExperiment(name="watermark").prepare_points(
            second, [*self._rivals(config), second], job, draw=True
        )

        def both() -> Outcome:
            outcome = attribute()
            outcome.extend(detect())
            outcome.provenance["watermark_config"] = second.values
            return outcome

        return both

    def _first(self, config: RunConfig) -> RunConfig:
        pairs = zip(config.overrides, keys_of(config.overrides), strict=True)
        return config.recomposed(
            [each for each, key in pairs if not key.startswith(("watermark", "detector", "attack"))]
        )

    def _rivals(self, config: RunConfig) -> list[RunConfig]:
        chosen = any(key.startswith(("watermark", "detector")) for key in keys_of(config.overrides))
        if chosen or not self.beside or not self._second(config).decoding.temperature:
            return []
        half = [each for each in shlex.split(self.watermark_half) if not each.startswith(("watermark", "detector"))]
        return [config.point([*half, *shlex.split(self.beside)])]

    def _second(self, config: RunConfig) -> RunConfig:
        return config.point(shlex.split(self.watermark_half))
