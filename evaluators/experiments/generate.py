"""`experiment=generate`: decode answers under one config, and keep them."""

from typing import ClassVar

from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.generation import Generation
from tracemark.bench.watermarks.keys import required_key
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.other_answers import Decoded
from tracemark.evaluators.experiments.watermark.passages import passages_of, scored, tokenised
from tracemark.evaluators.experiments.watermark.sample_metrics import Measurer
from tracemark.evaluators.quality.notices import announced, findings
from tracemark.evaluators.quality.text_metrics import decoding_statistics
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.results.samples import sample_lines
from tracemark.evaluators.runtime.experiment import Experiment, Job, Work


class GenerateExperiment(Experiment):
    """Answers the prompts, and writes samples.jsonl and trajectories.npz."""

    measures_texts: ClassVar[bool] = True
    record: bool | None = None
    """Also write trajectories.npz. It costs the output head at every position of every step.

    None does so under `mode=exact`, the only mode that can, unless the watermark works on finished text.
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
        measurer = Measurer(config, job.workspace)
        made = Decoded(decoded, config, config.model.name, examples, config.watermark)
        measurer.plan_answers(job.plan, "marked" if config.watermark else "unmarked", "test", made)
        return lambda: self._outcome(config, decoded.get(), source, measurer, job)

    def _outcome(
        self, config: RunConfig, generation: Generation, source: dict[str, object], measurer: Measurer, job: Job
    ) -> Outcome:
        measurer.decode_others()
        if self._records(config):
            Trajectories.of(generation, config.model.name).save(job.file("trajectories.npz"))
        row = Row({"experiment": "generate", **config.labels(), "generation": generation.name})
        found = findings(generation)
        if config.watermark and (reason := config.watermark.powerless(config.length, config.decoding)):
            found.append(f"there is no watermark: {reason}")
        row.values |= decoding_statistics(generation) | {"notice": announced(config.model.name, found)}
        detector = None
        if config.watermark:
            detector = config.watermark.detector(config.general.detector, generation.codec)
            answers = passages_of(generation, "marked", "test")
            if measurer.chosen or config.watermark.message_bits:  # nothing else here reads a detection
                answers = scored(detector, tokenised(answers, generation.codec))
            figures = measurer.watermarked(answers, detector)
        else:
            figures = measurer.unwatermarked(passages_of(generation, "unmarked", "test"))
        provenance = {"data": {config.data.name: source}, **config.watermarking()}
        return Outcome([figures.added_to(row)], sample_lines(generation, detector), provenance)

    def _records(self, config: RunConfig) -> bool:
        if self.record is not None:
            return self.record
        return config.decoding.mode == "exact" and not (config.watermark and config.watermark.on_finished_text)
