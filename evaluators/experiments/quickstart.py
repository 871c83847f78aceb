"""`experiment=quickstart`: both halves in one run, small enough for a laptop."""

import shlex
from collections.abc import Iterator

from bench.workspace import Workspace
from evaluators.experiments.attribution import Attribution
from evaluators.experiments.watermark import Watermarking
from evaluators.job import Experiment, Job
from evaluators.plan import Planned
from evaluators.results import Outcome
from evaluators.setup import Setup


class Quickstart(Experiment):
    watermark_half: str
    """The job's own config is the attribution half. These overrides turn it into the other."""

    def check(self, setup: Setup) -> None:
        setup.check()
        setup.decoding.check(setup.length, record=True)
        self._second(setup).check()

    def stages(self, setup: Setup, workspace: Workspace) -> Iterator[Planned]:
        yield from Attribution(name="attribution").stages(self._first(setup), workspace)
        yield from Watermarking(name="watermark").stages(self._second(setup), workspace)

    def run(self, setup: Setup, job: Job) -> Outcome:
        second = self._second(setup)
        outcome = Attribution(name="attribution").run(self._first(setup), job)
        outcome.extend(Watermarking(name="watermark").run(second, job))
        outcome.provenance["watermark_config"] = second.values
        return outcome

    def _first(self, setup: Setup) -> Setup:
        return Setup.compose([o for o in setup.overrides if not o.startswith(("watermark", "detector", "attack"))])

    def _second(self, setup: Setup) -> Setup:
        return setup.arm(shlex.split(self.watermark_half))
