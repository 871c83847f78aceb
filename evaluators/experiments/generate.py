"""`experiment=generate`: decode one arm, and keep its texts."""

from bench.attribution.trajectories import Trajectories
from bench.decoding.generate import generate
from evaluators.job import Experiment, Job
from evaluators.quality import text_statistics
from evaluators.results import Outcome, Row
from evaluators.setup import Setup


class Generate(Experiment):
    record: bool = True
    """Also write trajectories.npz. It costs the output head at every position of every step."""

    def run(self, setup: Setup, job: Job) -> Outcome:
        examples, source = setup.data.prompts(setup.model.codec)
        how = setup.length, setup.decoding, setup.general.seed, setup.watermark
        generation = generate(job.workspace, setup.model, examples, *how, record=self.record)
        if self.record:
            Trajectories.of(generation, setup.model.name).save(job.file("trajectories.npz"))
        row = Row({"experiment": "generate", **setup.labels(), **text_statistics(generation)})
        return Outcome([row], generation.samples(), {"data": {setup.data.name: source}, **setup.marking()})
