"""`experiment=generate`: decode answers under one config, and keep them."""

from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.generation import Generation
from tracemark.bench.watermarks.keys import required_key
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.quality.notices import announced, findings
from tracemark.evaluators.quality.text_metrics import text_statistics
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.results.samples import sample_lines
from tracemark.evaluators.runtime.experiment import Experiment, Job, Work


class GenerateExperiment(Experiment):
    record: bool | None = None
    """Also write trajectories.npz. It costs the output head at every position of every step.

    None does so in exact mode, the only one that can.
    """

    def check(self, config: RunConfig) -> None:
        super().check(config)
        config.sampler.check(record=self._records(config))

    def check_machine(self, config: RunConfig) -> None:
        if config.watermark:
            required_key()

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        [config] = points
        examples, source = config.data.prompts(config.model.codec, config.length.tokens)
        decoded = job.plan.decoding(config, config.model.name, examples, config.watermark, record=self._records(config))
        return lambda: self._outcome(config, decoded.get(), source, job)

    def _outcome(self, config: RunConfig, generation: Generation, source: dict[str, object], job: Job) -> Outcome:
        if self._records(config):
            Trajectories.of(generation, config.model.name).save(job.file("trajectories.npz"))
        row = Row({"experiment": "generate", **config.labels(), "generation": generation.name})
        found = findings(generation)
        if config.watermark and (reason := config.watermark.powerless(config.length, config.decoding)):
            found.append(f"there is no mark: {reason}")
        row.values |= text_statistics(generation) | {"notice": announced(config.model.name, found)}
        samples = sample_lines(
            generation,
            config.watermark.detector(config.general.detector, generation.codec) if config.watermark else None,
        )
        return Outcome([row], samples, {"data": {config.data.name: source}, **config.marking()})

    def _records(self, config: RunConfig) -> bool:
        return config.decoding.mode == "exact" if self.record is None else self.record
