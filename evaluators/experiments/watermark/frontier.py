"""`experiment=watermark_frontier`: watermarks compared at equal quality."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, PositiveFloat

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log, notice
from tracemark.bench.hashing import digest
from tracemark.bench.store.collection import Pending
from tracemark.bench.watermarks.detectors import Detector
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.search_path import CONF, user_folders
from tracemark.evaluators.config.strength import at_each_strength
from tracemark.evaluators.experiments.watermark.answers import AnswerPlan
from tracemark.evaluators.experiments.watermark.decoded import DecodedEval, decoded_inputs
from tracemark.evaluators.experiments.watermark.exports import save_texts
from tracemark.evaluators.experiments.watermark.passages import Kind
from tracemark.evaluators.experiments.watermark.strength_trial import StrengthTrial
from tracemark.evaluators.experiments.watermark.tokens_needed import tokens_needed
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.results.samples import sample_lines
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.runtime.experiment import Job, Study, Work
from tracemark.evaluators.runtime.inputs import Input
from tracemark.evaluators.runtime.plan import Plan
from tracemark.evaluators.stats.score_metrics import validation

Budgets = Annotated[
    tuple[PositiveFloat, ...],
    Field(min_length=1),
    BeforeValidator(lambda given: [given] if isinstance(given, int | float) else given),
]
Strengths = Annotated[tuple[PositiveFloat | None, ...], Field(min_length=1)]


@dataclass
class StrengthSweep:
    """One watermark's points, one for each attack, and the strengths that are tried for it."""

    points: list[RunConfig]
    reference: RunConfig
    trials: list[StrengthTrial]
    """Weakest first."""

    def at(self, trial: StrengthTrial, plan: Plan) -> list[DecodedEval]:
        strength = {"strength": trial.config.values["watermark"]["strength"]}
        return [DecodedEval(point.updated("watermark", strength), plan, self.reference) for point in self.points]


class FrontierExperiment(Study):
    """Strengths and detectors are chosen on calibration prompts. Only the chosen ones see the test prompts."""

    attacks: ClassVar[bool] = True
    measures_texts: ClassVar[bool] = True
    budgets: Budgets = (1.1, 1.25, 1.5)
    """Perplexities, as multiples of the unmarked reference's."""
    bigram_drop: Annotated[float, Field(ge=0, le=1)] = 0.03
    """How far the share of distinct bigrams may fall below the reference's."""
    strengths: dict[str, Strengths] = Field(default_factory=dict)
    """To try, by a watermark's name; or by its channel's kind, if its preset lists none. None is no limit."""

    def check(self, config: RunConfig) -> None:
        super().check(config)
        config.check_cache()
        _check_needs(config)

    def resolve(self, config: RunConfig) -> list[RunConfig]:
        points = super().resolve(config)
        for own in _by_watermark(points):
            for each in at_each_strength(own[0], self.strengths):
                each.check()
        known = {name for p in points if p.watermark for name in (p.watermark.name, p.watermark.channel.kind)}
        known |= _watermarks() | {"order", "bias"}  # another job of the sweep may be the one that reads it
        for key in keys_of(config.overrides):
            if key.startswith("experiment.strengths.") and key.removeprefix("experiment.strengths.") not in known:
                raise TracemarkError(f"{key} names no watermark or channel. Choose from {', '.join(sorted(known))}")
        return points

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        return decoded_inputs(points)

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        sweeps = []
        for own in _by_watermark(points):
            reference = own[0].updated("watermark", {"order": None})  # so that a forced order counts as a cost
            trials = [StrengthTrial(each, reference, job.plan) for each in at_each_strength(own[0], self.strengths)]
            sweeps.append(StrengthSweep(own, reference, trials))
        if job.workspace.store.dry:
            for each in sweeps:
                for trial in self._to_estimate(each):
                    each.at(trial, job.plan)
        return partial(self._run, sweeps, job)

    def _to_estimate(self, sweep: StrengthSweep) -> list[StrengthTrial]:
        """The strengths whose test prompts a dry run lists."""
        try:
            return [trial for trial in self._choices(sweep).values() if trial]
        except Pending:
            notice("the strengths for the test prompts are not chosen yet, so this lists the most that they can cost")
            return sweep.trials[-len(self.budgets) :]

    def _choices(self, sweep: StrengthSweep) -> dict[float, StrengthTrial | None]:
        strongest = sweep.trials[::-1]
        return {b: next((each for each in strongest if each.fits(b, self.bigram_drop)), None) for b in self.budgets}

    def _run(self, sweeps: list[StrengthSweep], job: Job) -> Outcome:
        job.fetch(self.inputs([point for each in sweeps for point in each.points]))
        for trial in (trial for each in sweeps for trial in each.trials):  # so that the models change places seldom
            for answers in trial.decoded:
                answers.get()
        choices = [self._choices(each) for each in sweeps]
        tested = {
            trial: each.at(trial, job.plan)
            for each, own in zip(sweeps, choices, strict=True)
            for trial in dict.fromkeys(filter(None, own.values()))
        }
        for evals in tested.values():
            evals[0].decode()
        outcome, tried = Outcome(), []
        for each, own in zip(sweeps, choices, strict=True):
            measured = {trial: _measured(tested[trial]) for trial in each.trials if trial in tested}
            for budget, best in own.items():
                labels = {"budget": budget, "bigram_drop": self.bigram_drop, "choice": _choice(each, best)}
                rows = measured[best].rows if best else _absent(each, job.plan)
                outcome.rows += [replace(row, values=row.values | labels) for row in rows]
            for trial, found in measured.items():
                outcome.extend(Outcome([tested[trial][0].control_row()], found.samples))
            for trial in each.trials:
                within = [budget for budget in own if trial.fits(budget, self.bigram_drop)]
                tried.append(trial.row(within, [budget for budget in own if own[budget] is trial]))
            split = each.trials[0].answers.split
            outcome.extend(Outcome(provenance={"data": {split.label: split.provenance()}, **each.points[0].marking()}))
        save_texts(job, (each.trials[0].answers.split for each in sweeps), chain(*tested.values()))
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


def _by_watermark(points: Sequence[RunConfig]) -> list[list[RunConfig]]:
    """Points that differ only in their attack."""

    def rest(point: RunConfig) -> str:
        return digest({key: value for key, value in point.values.items() if key not in ("attack", "human_texts")})

    return list(grouped(points, rest).values())


def _choice(sweep: StrengthSweep, trial: StrengthTrial | None) -> str:
    if trial is None:
        return "none within budget"
    if len(sweep.trials) == 1:
        return "fixed" if trial.config.reads_strength else "no strength"
    return "strongest tried" if trial is sweep.trials[-1] and trial.config.tuning()["strength"] else "chosen"


def _negatives(point: RunConfig, answers: AnswerPlan) -> Kind:
    """Human texts where there are any: they are many, so they resolve low rates."""
    return "human" if answers.split.corpus.authors == "human" and point.general.human_texts else "unmarked"


def _best_detector(evals: Sequence[DecodedEval], negatives: Kind) -> Detector:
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


def _measured(evals: Sequence[DecodedEval]) -> Outcome:
    """A chosen strength on the test prompts, with a row for each attack."""
    first, watermark = evals[0], evals[0].config.watermark
    assert watermark
    negatives = _negatives(first.config, first.answers)
    detector, sides = _best_detector(evals, negatives), (first.tested("marked"), first.tested("unmarked"))
    shared = tokens_needed(first, detector, negatives)
    rows = [row for each in evals for row in each.detection_rows(watermark, detector)]
    kept = [replace(row, values=row.values | shared) for row in rows if row.values["negatives"] == negatives]
    return Outcome(kept, [line for generation in sides for line in sample_lines(generation, detector)])


def _absent(sweep: StrengthSweep, plan: Plan) -> list[Row]:
    """Rows without figures, which keep a watermark on its leaderboards."""
    rows = []
    for point in sweep.points:
        answers = AnswerPlan(point, plan)
        blank: dict[str, Any] = dict.fromkeys(("strength", "detector", "threshold_source"))
        rows.append(Row(answers.labels() | blank | {"negatives": _negatives(point, answers)}, key=answers.row_key()))
    return rows
