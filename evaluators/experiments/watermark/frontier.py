"""`experiment=watermark_frontier`: each watermark's curve of TPR against quality cost, read at equal budgets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log, notice
from tracemark.bench.hashing import digest
from tracemark.bench.store.collection import Pending
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.search_path import CONF, user_folders
from tracemark.evaluators.config.strength import at_each_strength, is_tunable
from tracemark.evaluators.experiments.watermark.curves.budget_rows import AttackCurve
from tracemark.evaluators.experiments.watermark.curves.costs import Cost
from tracemark.evaluators.experiments.watermark.curves.detector_choice import choose_detector
from tracemark.evaluators.experiments.watermark.curves.sweep import StrengthSweep
from tracemark.evaluators.experiments.watermark.decoded import decoded_inputs
from tracemark.evaluators.experiments.watermark.detection import SIDES
from tracemark.evaluators.experiments.watermark.exports import save_texts
from tracemark.evaluators.experiments.watermark.paper_protocol import beside_the_paper
from tracemark.evaluators.experiments.watermark.passages import Passage
from tracemark.evaluators.experiments.watermark.shown_answers import ShownAnswers
from tracemark.evaluators.experiments.watermark.tokens_needed import tokens_needed
from tracemark.evaluators.quality.step_costs import why_null
from tracemark.evaluators.report.job import write_job_report
from tracemark.evaluators.results.curves import CURVES, KL, PERPLEXITY, StoredCurve, write_curves
from tracemark.evaluators.results.rows import Outcome
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.runtime.experiment import Job, Study, Work
from tracemark.evaluators.runtime.inputs import Input

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Budgets = Annotated[
    tuple[Amount, ...],
    Field(min_length=1),
    BeforeValidator(lambda given: [given] if isinstance(given, int | float) else given),
]
Strengths = Annotated[tuple[Amount | None, ...], Field(min_length=1)]
USUAL_BUDGETS = {PERPLEXITY: (1.1, 1.25, 1.5), KL: (0.1, 0.25, 0.5)}
MOST_ADDED = 8
REPORT = "curves"  # apart from report/, which `tracemark report` writes


class FrontierExperiment(Study):
    """Every strength answers the same test prompts, and every answer is reported on."""

    attacks: ClassVar[bool] = True
    measures_texts: ClassVar[bool] = True
    cost: str = PERPLEXITY
    """What the budgets are on: `ppl_ratio`, `kl`, or the name of a metric that has a direction."""
    budgets: Budgets | None = None
    """The costs at which the curves are read: multiples of the unwatermarked perplexity, nats a token for `kl`, or how
    much worse than without a watermark a metric may be.

    None is [1.1, 1.25, 1.5], and for `kl` [0.1, 0.25, 0.5].
    """
    bigram_drop: Annotated[float, Field(ge=0, le=1)] = 0.03
    """How far the share of distinct bigrams may fall below the reference's before a curve ends."""
    strengths: dict[str, Strengths] = Field(default_factory=dict)
    """The strengths to try, by a watermark's name; or by its channel's kind, if its preset lists none."""
    added_strengths: Annotated[int, Field(ge=0, le=MOST_ADDED)] = 2
    """The most that a watermark is given besides, where a budget lies outside its curve."""

    @property
    def read_at(self) -> list[float]:
        budgets = self.budgets or USUAL_BUDGETS.get(self.cost)
        if not budgets:
            raise TracemarkError(
                f"experiment.cost={self.cost} needs budgets in its own units. "
                f"Give experiment.budgets=[…], each how much worse than the unwatermarked {self.cost} it may be"
            )
        if self.cost == PERPLEXITY and 0 in budgets:
            raise TracemarkError("experiment.budgets are multiples of the unwatermarked perplexity. Give 1 for no rise")
        return list(dict.fromkeys(budgets))

    def points(self, config: RunConfig) -> list[RunConfig]:
        points = super().points(config)
        return _with_kl(points) if self.cost == KL else points

    def check(self, config: RunConfig) -> None:
        super().check(config)
        config.check_cache()
        if not config.watermark:
            raise TracemarkError(
                "this study compares watermarks, so it cannot take watermark=none. Name one, or leave it out"
            )
        Cost(self.cost).check(config)
        _ = self.read_at

    def resolve(self, config: RunConfig) -> list[RunConfig]:
        points = super().resolve(config)
        for own in _by_watermark(points):
            for each in at_each_strength(own[0], self.strengths):
                each.check()
        for key in keys_of(config.overrides):
            if key.startswith("experiment.strengths."):
                _require_read(key, points)
        return points

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        return decoded_inputs(points)

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        sweeps = [
            StrengthSweep(own, at_each_strength(own[0], self.strengths), Cost(self.cost), self.bigram_drop, job.plan)
            for own in _by_watermark(points)
        ]
        if job.workspace.store.dry and sum(self._plan_additions(sweep) for sweep in sweeps) > 0:
            notice("the strengths to add are not known yet, so this lists the most that they can cost")
        return partial(self._run, sweeps, job)

    def _plan_additions(self, sweep: StrengthSweep) -> int:
        """As far as the store holds the search, and from there on as many guesses as it can add. Counts those."""
        guesses = 0
        for _ in range(self.added_strengths):
            try:
                sweep.extend(sweep.places_wanted(self.read_at))
            except Pending:
                guesses += any(sweep.extend([place]) for place in range(len(sweep.rungs), -1, -1))
        return guesses

    def _decode(self, sweeps: list[StrengthSweep]) -> None:
        """In rounds, so that the model and the perplexity model change places seldom."""
        for _ in range(self.added_strengths + 1):
            for sweep in sweeps:
                sweep.decode()
            open_ended = [sweep for sweep in sweeps if sweep.added < self.added_strengths]
            sweeps = [sweep for sweep in open_ended if sweep.extend(sweep.places_wanted(self.read_at))]

    def _run(self, sweeps: list[StrengthSweep], job: Job) -> Outcome:
        job.fetch(self.inputs([point for each in sweeps for point in each.points]))
        self._decode(sweeps)
        outcome, measured, stored = Outcome(), Outcome(), dict[str, StoredCurve]()
        shown = ShownAnswers()
        for sweep in sweeps:
            curves = _curves(sweep, measured, shown)
            outcome.rows += [curve.budget_row(budget) for budget in self.read_at for curve in curves]
            stored |= {curve.labels["curve"]: curve.stored(self.read_at) for curve in curves}
            sweep.shared.forget_scores()
        outcome.extend(measured)
        outcome.samples += shown.lines
        outcome.drop_repeats()
        save_texts(job, (each.evals[0].split for each in sweeps), (one for each in sweeps for one in each.evals))
        beside_the_paper(outcome.table, job, sweeps[0].points[0].judge.path)
        write_curves(job.file(CURVES), stored)
        job.reserve(job.folder / REPORT)
        job.drawings.append((job.folder / REPORT, partial(write_job_report, job.folder)))
        log.info("To test the differences from a baseline: tracemark report %s --baseline METHOD", job.home)
        return outcome


def _curves(sweep: StrengthSweep, outcome: Outcome, shown: ShownAnswers) -> list[AttackCurve]:
    """One for each attack. The strengths' rows and their control go into `outcome`, and their answers into `shown`."""
    choice = choose_detector([each for rung in sweep.on_curve() or sweep.rungs for each in rung.evals])
    detectors, rows = [choice.detector(rung.first) for rung in sweep.rungs], []
    prefixes = defaultdict[str, dict[int, list[Passage]]](dict)
    for rung, detector in zip(sweep.rungs, detectors, strict=True):
        first = rung.first
        shared = tokens_needed(first, detector, first.negative_kind, prefixes[first.rule])
        shared["detector_choice"] = choice.how
        own = (each.row(detector) for each in rung.evals)
        rows.append([replace(row, values=row.values | shared) for row in own])
        for evaluation, side in product(rung.evals, SIDES):
            shown.add(evaluation, side, [detector])
    curves = [AttackCurve(sweep, attack, detectors, own) for attack, own in enumerate(zip(*rows, strict=True))]
    first = sweep.rungs[0].first
    outcome.rows += [*(row for curve in curves for row in curve.strength_rows()), first.control_row()]
    outcome.extend(
        Outcome(provenance={"data": {first.split.label: first.split.provenance()}, **first.config.watermarking()})
    )
    return curves


def _with_kl(points: list[RunConfig]) -> list[RunConfig]:
    """A study goes on without the watermarks that have no KL divergence, unless that is all of them."""
    lacking = {point.values["watermark"]["name"]: reason for point in points if (reason := why_null(point))}
    kept = [point for point in points if not why_null(point)]
    for name, reason in lacking.items():
        if not kept:
            raise TracemarkError(f"watermark={name} has no kl: {reason}. Choose another experiment.cost")
        notice(f"this study leaves out {name}, which has no kl: {reason}")
    return kept


def _require_read(key: str, points: list[RunConfig]) -> None:
    """Refuse a list of strengths that no watermark would be tried at."""
    name, pairs = key.removeprefix("experiment.strengths."), [(each, each.watermark) for each in points]
    known = _watermarks() | {"order", "bias"}  # another job of the sweep may be the one that reads it
    known |= {watermark.name for _, watermark in pairs if watermark}
    known |= {watermark.channel.kind for point, watermark in pairs if watermark and not point.ladder}
    if name not in known:
        raise TracemarkError(
            f"{key} names no watermark, nor the channel of one without strengths of its own. "
            f"Choose from {', '.join(sorted(known))}"
        )
    named = [point for point, watermark in pairs if watermark and watermark.name == name]
    if named and not any(map(is_tunable, named)):
        why = "watermark.strength fixes its strength" if named[0].reads_strength else "it has no strength"
        raise TracemarkError(f"{key} cannot be tried, since {why}. Leave the list out")


def _watermarks() -> set[str]:
    """The options of `watermark=`, the user's own among them."""
    return {file.stem for folder in (CONF, *user_folders()) for file in folder.glob("watermark/[!_]*.yaml")} - {"none"}


def _by_watermark(points: Sequence[RunConfig]) -> list[list[RunConfig]]:
    """Points that differ only in their attack."""

    def rest(point: RunConfig) -> str:
        return digest({key: value for key, value in point.values.items() if key not in ("attack", "human_texts")})

    return list(grouped(points, rest).values())
