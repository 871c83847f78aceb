"""`experiment=tasks`: accuracy with a watermark and without, and how well those same answers are detected."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np

from tracemark.bench.data.base import Example, PromptSet, SplitPart, describe
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.generation import Generation
from tracemark.bench.hashing import digest
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.detectors import Detector
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.views.base import RowView
from tracemark.evaluators.experiments.watermark.detection import detection_metrics
from tracemark.evaluators.experiments.watermark.other_answers import Decoded
from tracemark.evaluators.experiments.watermark.passages import Passage, passages_of, scored, scores_of, tokenised
from tracemark.evaluators.experiments.watermark.sample_metrics import Measurer
from tracemark.evaluators.quality.notices import announced, findings
from tracemark.evaluators.quality.step_costs import with_step_costs
from tracemark.evaluators.quality.text_metrics import decoding_statistics, key_indices
from tracemark.evaluators.results.catalogue import Declared
from tracemark.evaluators.results.rows import UNWATERMARKED, Outcome, Row
from tracemark.evaluators.results.samples import sample_lines
from tracemark.evaluators.runtime.conditions import row_key, solving, watermarking
from tracemark.evaluators.runtime.experiment import Job, Study, Work
from tracemark.evaluators.runtime.inputs import Input, Problems
from tracemark.evaluators.runtime.plan import Deferred, Plan
from tracemark.evaluators.stats.intervals import Estimate, Metrics, fields, over_keys, paired, rate
from tracemark.evaluators.tasks.base import CORRECT, TOO_LONG, Task, within_context


@dataclass(frozen=True)
class Graded:
    generation: Generation
    verdicts: dict[str | int, str]
    """For every problem, those too long to be asked among them."""

    @property
    def correct(self) -> np.ndarray:
        return np.array([verdict == CORRECT for verdict in self.verdicts.values()], float)

    def accuracy(self, name: str) -> Metrics:
        return fields(name, self.over_keys(rate(self.correct), self.correct))

    def over_keys(self, found: Estimate, values: np.ndarray, least: float = 0) -> Estimate:
        """For the mean of a value for each problem. One that was too long to be asked has no key."""
        asked = values[[verdict != TOO_LONG for verdict in self.verdicts.values()]]
        return over_keys(found, (asked - asked.mean()) / len(values), key_indices(self.generation), (least, 1))


@cache
def _test_set(task: Task) -> PromptSet:
    return task.test()


class TaskEval:
    """One grid point's problems, answered with the watermark and without."""

    def __init__(self, config: RunConfig, plan: Plan) -> None:
        self.config, self.workspace, self.task = config, plan.workspace, config.task
        self.corpus, data = _test_set(self.task), config.data
        self.problems: dict[SplitPart, list[Example]] = {"test": self._some(self.corpus.examples, data.limit)}
        if data.calibration_limit and (others := self.task.validation()):
            self.problems["calibration"] = self._some(others, data.calibration_limit)
        self.asked = {part: self._fitting(problems) for part, problems in self.problems.items()}
        variant = None
        if pairs := self.task.training():
            tuned = plan.training(config, config.model, pairs, config.recipe.seed)
            variant = Deferred(tuned.key, lambda: tuned.get().final.model)
        self._answers = {
            (bool(watermark), part): plan.decoding(
                config, self._label(watermark, part), problems, watermark, variant=variant
            )
            for watermark in (config.watermark, None)
            for part, problems in self.asked.items()
            if part == "test" or not watermark or config.general.validate_marks
        }
        self.measurer = Measurer(config, plan.workspace)
        for (watermarked, part), answers in self._answers.items():
            watermark = config.watermark if watermarked else None
            made = Decoded(answers, config, self._label(watermark, part), self.asked[part], watermark, variant)
            self.measurer.plan_answers(plan, "marked" if watermarked else "unmarked", part, made)

    def outcome(self) -> Outcome:
        """The marked row first, if there is a watermark, then its control's."""
        config, watermark = self.config, self.config.watermark
        watermarked = {part: self._grade(True, part) for part in self.asked if (True, part) in self._answers}
        control = {part: self._grade(False, part) for part in self.asked}
        about = describe(self.corpus, {"rows": len(self.corpus.examples)})
        key = partial(row_key, config, None, solving(config, about["fingerprint"]))
        self.measurer.decode_others()
        plain = [each for part in control for each in passages_of(control[part].generation, "unmarked", part)]
        row = Row(self._values(control) | UNWATERMARKED, key=key(watermarking(config, watermarked=False)))
        rows = [self.measurer.unwatermarked(plain).added_to(row)]
        detector = watermark.detector(config.general.detector, config.model.codec) if watermark else None
        if watermarked and detector:
            tested = {part: self._scored(detector, part, watermarked.get(part), control[part]) for part in self.asked}
            scores = {part: scores_of(passages) for part, passages in tested.items()}
            changes = watermarked["test"].correct - control["test"].correct
            change = fields("task_accuracy_change", watermarked["test"].over_keys(paired(changes), changes, -1))
            values = self._values(watermarked, control["test"].generation) | change
            values |= {"detector": detector.name, "negatives": "unmarked"} | detection_metrics(detector, scores)
            figures = self.measurer.watermarked([each for passages in tested.values() for each in passages], detector)
            rows.insert(0, figures.added_to(Row(values, scores["test"], key(watermarking(config)))))
            rows[0] = with_step_costs(rows[0], config, control["test"].generation, watermarked["test"].generation)
        rows[-1] = with_step_costs(rows[-1], config, control["test"].generation)
        samples = []
        for graded in [watermarked["test"], control["test"]] if watermarked else [control["test"]]:
            lines = sample_lines(graded.generation, detector, watermark.name if watermark else None)
            samples += [line | {"task": self.task.name, "verdict": graded.verdicts[line["id"]]} for line in lines]
        return Outcome(rows, samples, {"data": {self.task.name: about}, **config.watermarking()})

    def _scored(
        self, detector: Detector, part: SplitPart, watermarked: Graded | None, control: Graded
    ) -> list[Passage]:
        asked = self.asked[part]
        keys = dict(zip((each.id for each in asked), self.config.keys_for(asked), strict=True))
        passages = passages_of(watermarked.generation, "marked", part, keys) if watermarked else []
        passages += passages_of(control.generation, "unmarked", part, keys)
        return scored(detector, tokenised(passages, self.config.model.codec))

    def _some(self, problems: Sequence[Example], limit: int | None) -> list[Example]:
        """A hashed order, since MMLU's own goes subject by subject. A larger limit keeps the smaller one's."""
        if limit is None:
            return list(problems)
        if limit > len(problems):
            raise TracemarkError(
                f"task={self.task.name} has {len(problems)} problems, fewer than {limit}. Ask for fewer"
            )
        return sorted(problems, key=lambda problem: digest([self.config.data.seed, problem.id]))[:limit]

    def _fitting(self, problems: list[Example]) -> list[Example]:
        model, tokens = self.config.model, self.config.length.tokens
        asked = [each for problem in problems if (each := within_context(problem, model.codec, tokens))]
        cause = f"no room for {tokens} answer tokens in {model.name}'s context of {model.codec.context}"
        if not asked:
            raise TracemarkError(f"task={self.task.name}'s prompts leave {cause}. Lower length.tokens")
        if len(asked) < len(problems):
            notice(f"{len(problems) - len(asked)} of task={self.task.name}'s prompts leave {cause}, and count as wrong")
        return asked

    def _label(self, watermark: Watermark | None, part: SplitPart) -> str:
        return f"{self.task.name}, {watermark.name if watermark else 'unwatermarked'}, {part}"

    def _grade(self, watermarked: bool, part: SplitPart) -> Graded:
        generation = self._answers[watermarked, part].get()
        verdicts = self.task.grade(self.workspace, generation.examples, generation.texts)
        given = {problem.id: verdict for problem, verdict in zip(generation.examples, verdicts, strict=True)}
        return Graded(generation, {problem.id: given.get(problem.id, TOO_LONG) for problem in self.problems[part]})

    def _values(self, parts: dict[SplitPart, Graded], control: Generation | None = None) -> dict[str, Any]:
        test, name = parts["test"], self.task.name
        shots = {problem.id: problem.shots for problem in self.problems["test"]}
        validated, label = parts.get("calibration"), self._label(self.config.watermark if control else None, "test")
        return {
            "experiment": "tasks",
            **self.config.labels(),
            **self.config.tuning(),
            "data": name,
            "task": name,
            "generation": test.generation.name,
            "notice": announced(label, findings(test.generation, control)),
            "n_problems": len(test.verdicts),
            "n_too_long": len(test.verdicts) - len(self.asked["test"]),
            "n_fewer_shots": sum(problem.shots != shots[problem.id] for problem in self.asked["test"]),
            **test.accuracy("task_accuracy"),
            **(validated.accuracy("val/task_accuracy") if validated else fields("val/task_accuracy")),
            **decoding_statistics(test.generation),
        }


class TaskExperiment(Study):
    """Measures a task's accuracy with a watermark and without, and how well those same answers are detected."""

    prompts_from = "task"
    measures_texts: ClassVar[bool] = True
    views: tuple[RowView, ...] = ()
    """The tables and figures to make. See Views, below."""

    def check(self, config: RunConfig) -> None:
        super().check(config)
        config.check_cache()  # here it would otherwise show only after fine-tuning

    def check_machine(self, config: RunConfig) -> None:
        config.task.check()

    def check_views(self, metrics: Declared) -> None:
        for view in self.views:
            view.check_metrics(metrics)

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        problems = [Problems(point.task, validation=bool(point.data.calibration_limit)) for point in points]
        return [*(point.model for point in points), *problems]

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        return partial(self._run, [TaskEval(point, job.plan) for point in points], job)

    def _run(self, evals: list[TaskEval], job: Job) -> Outcome:
        job.fetch(self.inputs([each.config for each in evals]))
        outcome = Outcome()
        for each in evals:
            outcome.extend(each.outcome())
        outcome.drop_repeats()
        for view in self.views:
            view.show(outcome.table, job, outcome.metrics)
        return outcome
