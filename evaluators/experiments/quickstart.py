"""`experiment=quickstart`: both halves in one run, small enough for a laptop."""

import shlex

from evaluators.experiments.attribution import Attribution
from evaluators.experiments.watermark import Watermarking
from evaluators.job import Experiment, Job
from evaluators.results import Outcome
from evaluators.setup import Setup


class Quickstart(Experiment):
    watermark_half: str
    """The job's own config is the attribution half. These overrides turn it into the other."""

    def check(self, setup: Setup) -> None:
        setup.check()
        self._second(setup).check()

    def run(self, setup: Setup, job: Job) -> Outcome:
        second = self._second(setup)
        first = Setup.compose(
            [each for each in setup.overrides if not each.startswith(("watermark", "detector", "attack"))]
        )
        outcome = Attribution(name="attribution").run(first, job)
        outcome.extend(Watermarking(name="watermark").run(second, job))
        outcome.provenance["watermark_config"] = second.values
        return outcome

    def _second(self, setup: Setup) -> Setup:
        return setup.arm(shlex.split(self.watermark_half))
