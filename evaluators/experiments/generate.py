"""`experiment=generate`: decode one arm, and keep its texts."""

from collections.abc import Iterator
from functools import partial

from bench.attribution.trajectories import Trajectories
from bench.data.base import Example
from bench.decoding.generate import Generation, generate
from bench.workspace import Workspace
from evaluators.job import Experiment, Job
from evaluators.plan import Planned, decoding_stage
from evaluators.quality import text_statistics
from evaluators.results import Outcome, Row
from evaluators.samples import sample_lines
from evaluators.setup import Setup


class Generate(Experiment):
    record: bool | None = None
    """Also write trajectories.npz. It costs the output head at every position of every step.

    None does so in exact mode, the only one that can.
    """

    def check(self, setup: Setup) -> None:
        super().check(setup)
        setup.decoding.check(setup.length, record=self._records(setup))

    def stages(self, setup: Setup, workspace: Workspace) -> Iterator[Planned]:
        examples = setup.data.prompts(setup.model.codec, setup.length.tokens)[0]
        attempt = partial(self._decode, setup, workspace, examples)
        yield decoding_stage(setup, setup.model.name, examples, setup.watermark, attempt, record=self._records(setup))

    def run(self, setup: Setup, job: Job) -> Outcome:
        examples, source = setup.data.prompts(setup.model.codec, setup.length.tokens)
        generation = self._decode(setup, job.workspace, examples)
        if self._records(setup):
            Trajectories.of(generation, setup.model.name).save(job.file("trajectories.npz"))
        row = Row({"experiment": "generate", **setup.labels(), "generation": generation.name})
        row.values |= text_statistics(generation)
        samples = sample_lines(
            generation, setup.watermark.detector(setup.general.detector) if setup.watermark else None
        )
        return Outcome([row], samples, {"data": {setup.data.name: source}, **setup.marking()})

    def _records(self, setup: Setup) -> bool:
        return setup.decoding.mode == "exact" if self.record is None else self.record

    def _decode(self, setup: Setup, workspace: Workspace, examples: list[Example]) -> Generation:
        how = setup.length, setup.decoding, setup.general.seed, setup.watermark
        return generate(workspace, setup.model, examples, *how, record=self._records(setup))
