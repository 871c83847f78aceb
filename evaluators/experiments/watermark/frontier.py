"""`experiment=watermark_frontier`: marks compared at equal quality."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, PositiveFloat

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log, notice
from tracemark.bench.hashing import digest
from tracemark.bench.store.stages import Pending
from tracemark.bench.watermarks.detectors import Detector
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.search_path import CONF, user_folders
from tracemark.evaluators.experiments.watermark.answers import Answers
from tracemark.evaluators.experiments.watermark.budgets import Trial
from tracemark.evaluators.experiments.watermark.detection import DetectionEval
from tracemark.evaluators.experiments.watermark.saved import save_texts
from tracemark.evaluators.experiments.watermark.sizes import size
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.results.samples import sample_lines
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.runtime.experiment import Job, Study, Work
from tracemark.evaluators.runtime.plan import Plan
from tracemark.evaluators.stats.metrics import validation

Budgets = Annotated[
    tuple[PositiveFloat, ...],
    Field(min_length=1),
    BeforeValidator(lambda given: [given] if isinstance(given, int | float) else given),
]
Ladder = Annotated[tuple[PositiveFloat | None, ...], Field(min_length=1)]
SCALED = (0.125, 0.25, 0.5, 1, 2)  # of its own strength, for a channel whose units are unknown
UNLIMITED = (0.25, 0.5, 1, 2, None)


@dataclass
class Contender:
    """One mark, under each attack."""

    points: list[RunConfig]
    reference: RunConfig
    trials: list[Trial]
    """Weakest first."""

    def at(self, trial: Trial, plan: Plan) -> list[DetectionEval]:
        strength = {"strength": trial.config.values["watermark"]["strength"]}
        return [DetectionEval(point.updated("watermark", strength), plan, self.reference) for point in self.points]


class FrontierExperiment(Study):
    """Strengths and detectors are chosen on calibration prompts. Only the chosen ones see the test prompts."""

    attacks: ClassVar[bool] = True
    budgets: Budgets = (1.1, 1.25, 1.5)
    """Perplexities, as multiples of the unmarked reference's."""
    bigram_drop: Annotated[float, Field(ge=0, le=1)] = 0.03
    """How far the share of distinct bigrams may fall below the reference's."""
    strengths: dict[str, Ladder] = Field(default_factory=dict)
    """To try, by a mark's name, or else by its channel's kind. None is no limit."""

    def check(self, config: RunConfig) -> None:
        super().check(config)
        config.check_cache()
        _check_needs(config)

    def resolve(self, config: RunConfig) -> list[RunConfig]:
        points = super().resolve(config)
        for own in _by_mark(points):
            for each in self._ladder(own[0]):
                each.check()
        known = {name for p in points if p.watermark for name in (p.watermark.name, p.watermark.channel.kind)}
        known |= _watermarks() | {"order", "bias"}  # another job of the sweep may be the one that reads it
        for key in keys_of(config.overrides):
            if (name := key.removeprefix("experiment.strengths.")) != key and name not in known:
                raise TracemarkError(f"{key} names no watermark or channel. Choose from {', '.join(sorted(known))}")
        return points

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        contenders = []
        for own in _by_mark(points):
            reference = own[0].updated("watermark", {"order": None})  # so that a forced order counts as a cost
            trials = [Trial(each, reference, job.plan) for each in self._ladder(own[0])]
            contenders.append(Contender(own, reference, trials))
            job.downloads += [fetch for p in own for fetch in (p.judge.fetch, p.attack.fetch, p.similarity.fetch)]
        for each in contenders if job.workspace.store.dry else ():
            try:
                chosen = [trial for trial in self._choices(each).values() if trial]
            except Pending:
                notice(
                    "the strengths for the test prompts are not chosen yet, so this lists the most that they can cost"
                )
                chosen = each.trials[-len(self.budgets) :]
            for trial in chosen:
                each.at(trial, job.plan)
        return partial(self._run, contenders, job)

    def _ladder(self, point: RunConfig) -> list[RunConfig]:
        """The mark at each strength, weakest first. One that reads none, or whose user fixed it, has its own alone."""
        assert point.watermark
        own = point.values["watermark"].get("strength")
        listed = self.strengths.get(point.watermark.name) or self.strengths.get(point.watermark.channel.kind)
        strengths = sorted(
            {*(listed or ([own * f for f in SCALED] if own else UNLIMITED))}, key=lambda s: s or math.inf
        )
        if "watermark.strength" in keys_of(point.overrides) or not point.reads_strength:
            return [point]
        return [point.updated("watermark", {"strength": strength}) for strength in strengths]

    def _choices(self, contender: Contender) -> dict[float, Trial | None]:
        strongest = contender.trials[::-1]
        return {b: next((each for each in strongest if each.fits(b, self.bigram_drop)), None) for b in self.budgets}

    def _run(self, contenders: list[Contender], job: Job) -> Outcome:
        job.fetch()
        for trial in (trial for each in contenders for trial in each.trials):  # so that the models change places seldom
            for answers in trial.decoded:
                answers.get()
        choices = [self._choices(each) for each in contenders]
        tested = {
            trial: each.at(trial, job.plan)
            for each, own in zip(contenders, choices, strict=True)
            for trial in dict.fromkeys(filter(None, own.values()))
        }
        for evals in tested.values():
            evals[0].decode()
        outcome, tried = Outcome(), []
        for each, own in zip(contenders, choices, strict=True):
            measured = {trial: _measured(tested[trial]) for trial in each.trials if trial in tested}
            for budget, best in own.items():
                labels = {"budget": budget, "bigram_drop": self.bigram_drop, "choice": _choice(each, best)}
                rows = measured[best].rows if best else _absent(each, job.plan)
                outcome.rows += [Row(row.values | labels, row.scores, row.key) for row in rows]
            for trial, found in measured.items():
                outcome.extend(Outcome([tested[trial][0].control_row()], found.samples))
            for trial in each.trials:
                within = [budget for budget in own if trial.fits(budget, self.bigram_drop)]
                tried.append(trial.row(within, [budget for budget in own if own[budget] is trial]))
            split = each.trials[0].answers.split
            outcome.extend(Outcome(provenance={"data": {split.label: split.provenance()}, **each.points[0].marking()}))
        save_texts(job, (each.trials[0].answers.split for each in contenders), chain(*tested.values()))
        outcome.drop_repeats()
        outcome.rows += tried
        log.info("For a table of each budget: tracemark report %s --baseline METHOD", job.home)
        return outcome


def _check_needs(point: RunConfig) -> None:
    if not point.watermark:
        raise TracemarkError("the frontier compares watermarks, and watermark=none is none. Name one, or leave it out")
    if not point.judge.path:
        raise TracemarkError(
            "the frontier holds perplexity equal, and judge.path names no model to measure it. "
            "Give judge.path=openai-community/gpt2, or another causal language model"
        )
    chosen_on = "the frontier chooses strengths on watermarked answers to calibration prompts"
    if point.data.calibration_limit == 0:
        raise TracemarkError(f"{chosen_on}, and data.calibration_limit=0 leaves none. Raise it")
    if not point.general.validate_marks:
        raise TracemarkError(f"{chosen_on}, and validate_marks=false leaves none. Set it to true")


def _watermarks() -> set[str]:
    """The options of `watermark=`, the user's own among them."""
    return {file.stem for folder in (CONF, *user_folders()) for file in folder.glob("watermark/[!_]*.yaml")} - {"none"}


def _by_mark(points: Sequence[RunConfig]) -> list[list[RunConfig]]:
    """Points that differ only in their attack."""

    def rest(point: RunConfig) -> str:
        return digest({key: value for key, value in point.values.items() if key not in ("attack", "human_texts")})

    return list(grouped(points, rest).values())


def _choice(contender: Contender, trial: Trial | None) -> str:
    if trial is None:
        return "none within budget"
    if len(contender.trials) == 1:
        return "fixed" if trial.config.reads_strength else "no strength"
    return "strongest tried" if trial is contender.trials[-1] and trial.config.tuning()["strength"] else "chosen"


def _negatives(point: RunConfig, answers: Answers) -> str:
    """Human texts where there are any: they are many, so they resolve low rates."""
    return "human" if answers.split.corpus.authors == "human" and point.general.human_texts else "unmarked"


def _best_detector(evals: Sequence[DetectionEval], negatives: str) -> Detector:
    """By TPR at a measured 1% FPR, on average over the attacks, and then by AUC. One serves for all attacks.

    Where the negatives are too few to measure that, only an exact detector has a threshold.
    """
    config = evals[0].config
    assert config.watermark
    options = evals[0].detectors(config.watermark)
    if config.general.detector != "default":
        return options[0]
    resolved = all(each.scores(options[0])[negatives]["calibration"].counted.negatives >= 100 for each in evals)

    def merit(detector: Detector) -> list[float]:
        scores = (each.scores(detector)[negatives]["calibration"] for each in evals)
        found = [validation(each, "exact" if detector.exact and not resolved else "calibration") for each in scores]
        means = [fmean(each[name] or 0 for each in found) for name in ("val/tpr_at_1pct", "val/auc")]
        return [resolved or detector.exact, *means]

    return max(options, key=merit)


def _measured(evals: Sequence[DetectionEval]) -> Outcome:
    """A chosen strength on the test prompts, with a row for each attack."""
    first, watermark = evals[0], evals[0].config.watermark
    assert watermark
    negatives = _negatives(first.config, first.answers)
    detector, sides = _best_detector(evals, negatives), (first.tested("marked"), first.tested("unmarked"))
    shared = size(first, detector, negatives)
    rows = [row for each in evals for row in each.detection_rows(watermark, detector)]
    kept = [Row(row.values | shared, row.scores, row.key) for row in rows if row.values["negatives"] == negatives]
    return Outcome(kept, [line for generation in sides for line in sample_lines(generation, detector)])


def _absent(contender: Contender, plan: Plan) -> list[Row]:
    """Rows without figures, which keep a mark on its boards."""
    rows = []
    for point in contender.points:
        answers = Answers(point, plan)
        blank: dict[str, Any] = dict.fromkeys(("strength", "detector", "threshold_source"))
        rows.append(Row(answers.labels() | blank | {"negatives": _negatives(point, answers)}, key=answers.row_key()))
    return rows
