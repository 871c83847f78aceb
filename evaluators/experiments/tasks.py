"""`experiment=tasks`: accuracy with a watermark and without, and how well those same answers are detected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from bench.data.base import Corpus, Example, Part, describe
from bench.decoding.generate import Generation, generate
from bench.errors import TracemarkError
from bench.hashing import digest
from bench.models.base import Model
from bench.progress import notice
from bench.watermarks.base import Watermark
from bench.workspace import Workspace
from evaluators import arms
from evaluators.bootstrap import Metrics, difference_estimate, estimate, rate_estimate, ratio_draws
from evaluators.grid import Study
from evaluators.job import Job
from evaluators.plan import Planned, decoding_stage, training_stage
from evaluators.quality import text_statistics
from evaluators.results import Outcome, Row
from evaluators.samples import sample_lines
from evaluators.setup import Setup
from evaluators.studies.watermark_views import RowView
from evaluators.tasks.base import CORRECT, TOO_LONG, Task, fitted
from evaluators.trial import against, detection_row, score_all
from trainers.finetune import Listener, finetune, silent


@dataclass(frozen=True)
class Graded:
    generation: Generation
    verdicts: dict[str | int, str]
    """For every problem, those too long to be asked among them."""

    @property
    def correct(self) -> np.ndarray:
        return np.array([verdict == CORRECT for verdict in self.verdicts.values()], float)

    def accuracy(self, name: str) -> Metrics:
        count = len(self.verdicts)
        return rate_estimate(name, ratio_draws(self.correct, np.ones(count), list(self.verdicts)), count)


@cache
def _test_set(task: Task) -> Corpus:
    return task.test()


class Exam:
    """One arm's problems, answered with the watermark and without."""

    def __init__(self, setup: Setup, workspace: Workspace, listener: Listener = silent) -> None:
        self.setup, self.workspace, self.listener, self.task = setup, workspace, listener, setup.task
        self.corpus, data = _test_set(self.task), setup.data
        self.problems: dict[Part, list[Example]] = {"test": self._some(self.corpus.examples, data.limit)}
        if data.calibration_limit and (others := self.task.validation()):
            self.problems["calibration"] = self._some(others, data.calibration_limit)
        self.asked = {part: self._fitting(problems) for part, problems in self.problems.items()}

    @cached_property
    def model(self) -> Model:
        if not (pairs := self.task.training()):
            return self.setup.model
        return finetune(self.workspace, self.setup.model, pairs, self.setup.recipe, self.listener).final.model

    def stages(self) -> Iterator[Planned]:
        setup, tuned = self.setup, None
        if pairs := self.task.training():
            stage = training_stage(setup, setup.model, pairs, setup.recipe.seed, lambda: self.model)
            tuned = stage.key
            yield stage
        for watermark in (setup.watermark, None):
            for part, problems in self.asked.items():
                attempt = partial(self._answer, watermark, part)
                yield decoding_stage(setup, self._label(watermark, part), problems, watermark, attempt, tuned=tuned)

    def outcome(self) -> Outcome:
        """The marked row first, if there is a watermark, then its control's."""
        setup, watermark = self.setup, self.setup.watermark
        marked = {part: self._grade(watermark, part) for part in self.asked} if watermark else None
        control = {part: self._grade(None, part) for part in self.asked}
        about = describe(self.corpus, {"rows": len(self.corpus.examples)})
        conditions: dict[str, Any] = {
            "task": self.task.model_dump(exclude={"sandbox"}),
            "data": {"limit": setup.data.limit, "fingerprint": about["fingerprint"]},
            "trainer": arms.training(setup) if self.task.training() else {},
        }
        arm = partial(arms.describe, setup, None, conditions)
        plain = {"watermark": "none", "strength": None, "lookahead": None}
        rows = [Row(self._values(control) | plain, arm=arm(arms.marking(setup, marked=False)))]
        detector = watermark.detector(setup.general.detector) if watermark else None
        if marked and detector:
            scores = {
                part: against(*(score_all(detector, _tokens(each[part].generation)) for each in (marked, control)))
                for part in self.asked
            }
            change = difference_estimate("task_accuracy_change", marked["test"].correct, control["test"].correct)
            labels = self._values(marked) | change | {"detector": detector.name, "negatives": "unmarked"}
            rows.insert(0, detection_row(labels, detector, scores, arm(arms.marking(setup))))
        samples = []
        for graded in [marked["test"], control["test"]] if marked else [control["test"]]:
            lines = sample_lines(graded.generation, detector)
            samples += [line | {"task": self.task.name, "verdict": graded.verdicts[line["id"]]} for line in lines]
        return Outcome(rows, samples, {"data": {self.task.name: about}, **setup.marking()})

    def _some(self, problems: Sequence[Example], limit: int | None) -> list[Example]:
        """A hashed order, since MMLU's own goes subject by subject. A larger limit keeps the smaller one's."""
        if limit is None:
            return list(problems)
        if limit > len(problems):
            raise TracemarkError(
                f"task={self.task.name} has {len(problems)} problems, fewer than {limit}. Ask for fewer"
            )
        return sorted(problems, key=lambda problem: digest([self.setup.data.seed, problem.id]))[:limit]

    def _fitting(self, problems: list[Example]) -> list[Example]:
        model, tokens = self.setup.model, self.setup.length.tokens
        asked = [each for problem in problems if (each := fitted(problem, model.codec, tokens))]
        cause = f"no room for {tokens} answer tokens in {model.name}'s context of {model.codec.context}"
        if not asked:
            raise TracemarkError(f"task={self.task.name}'s prompts leave {cause}. Lower length.tokens")
        if len(asked) < len(problems):
            notice(f"{len(problems) - len(asked)} of task={self.task.name}'s prompts leave {cause}, and count as wrong")
        return asked

    def _label(self, watermark: Watermark | None, part: Part) -> str:
        return f"{self.task.name}, {watermark.name if watermark else 'unmarked'}, {part}"

    def _answer(self, watermark: Watermark | None, part: Part) -> Generation:
        how = self.setup.length, self.setup.decoding, self.setup.general.seed, watermark
        return generate(self.workspace, self.model, self.asked[part], *how, label=self._label(watermark, part))

    def _grade(self, watermark: Watermark | None, part: Part) -> Graded:
        generation = self._answer(watermark, part)
        verdicts = self.task.grade(self.workspace, generation.examples, generation.texts)
        given = {problem.id: verdict for problem, verdict in zip(generation.examples, verdicts, strict=True)}
        return Graded(generation, {problem.id: given.get(problem.id, TOO_LONG) for problem in self.problems[part]})

    def _values(self, parts: dict[Part, Graded]) -> dict[str, Any]:
        test, name = parts["test"], self.task.name
        shots = {problem.id: problem.shots for problem in self.problems["test"]}
        validated = parts.get("calibration")
        return {
            "experiment": "tasks",
            **self.setup.labels(),
            **self.setup.tuning(),
            "data": name,
            "task": name,
            "generation": test.generation.name,
            "n_problems": len(test.verdicts),
            "n_too_long": len(test.verdicts) - len(self.asked["test"]),
            "n_fewer_shots": sum(problem.shots != shots[problem.id] for problem in self.asked["test"]),
            **test.accuracy("task_accuracy"),
            **(validated.accuracy("val/task_accuracy") if validated else estimate("val/task_accuracy")),
            **text_statistics(test.generation),
        }


def _tokens(generation: Generation) -> dict[str | int, list[int]]:
    ids = [example.id for example in generation.examples]
    return dict(zip(ids, generation.codec.encode_all(generation.texts), strict=True))


class Tasks(Study):
    prompts_from = "task"
    views: tuple[RowView, ...] = ()

    def check(self, setup: Setup) -> None:
        super().check(setup)
        for arm in self.arms(setup):
            arm.task.check()
            arm.check_cache()  # here it would otherwise show only after fine-tuning

    def stages(self, setup: Setup, workspace: Workspace) -> Iterator[Planned]:
        for arm in self.arms(setup):
            yield from Exam(arm, workspace).stages()

    def run(self, setup: Setup, job: Job) -> Outcome:
        outcome = Outcome()
        for arm in self.arms(setup):
            outcome.extend(Exam(arm, job.workspace, job.tracker.curve_point).outcome())
        outcome.drop_repeats()
        for view in self.views:
            view.show(outcome.table, job)
        return outcome
