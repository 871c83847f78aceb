"""`experiment=attribution`, and the named studies, which are the same with a grid."""

from functools import partial
from typing import ClassVar

from tracemark.bench.execution.progress import notice
from tracemark.bench.hashing import digest
from tracemark.evaluators.config.points import METHOD_GROUPS
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.candidates import CandidatePlan
from tracemark.evaluators.experiments.attribution.drift import drifted
from tracemark.evaluators.experiments.attribution.rows import compare, controls, measure
from tracemark.evaluators.experiments.attribution.views import (
    AttributionView,
    HeatmapView,
    RocView,
    TrajectoryExport,
    matrices_of,
)
from tracemark.evaluators.experiments.views.base import RowView
from tracemark.evaluators.results.rows import Outcome
from tracemark.evaluators.runtime.experiment import Job, Study, Work
from tracemark.evaluators.runtime.inputs import Input, TokenizerOf


class AttributionExperiment(Study):
    """Fine-tunes a scenario's models, records their trajectories, and measures how well a scorer tells them apart."""

    attributes: ClassVar[bool] = True
    views: tuple[AttributionView | RowView, ...] = (RocView(), HeatmapView(), TrajectoryExport())
    """The tables and figures to make. See Views, below."""
    self_controls: tuple[str, ...] = ()
    """Scorers, besides the first point's, that also face a model against itself."""

    @property
    def _own_views(self) -> list[AttributionView]:
        return [view for view in self.views if isinstance(view, AttributionView)]

    def by_candidates(self, points: list[RunConfig]) -> list[list[RunConfig]]:
        """The grid's points, grouped by the trajectories that they share. The job's own config is the first."""
        grouped: dict[str, dict[str, RunConfig]] = {}
        for point in points:
            shared = {key: value for key, value in point.values.items() if key not in (*METHOD_GROUPS, "experiment")}
            method = [point.scorer.identity(), None if point.scorer.access else point.feature.identity()]
            grouped.setdefault(digest(shared), {}).setdefault(digest(method), point)
        return [list(own.values()) for own in grouped.values()]

    def check(self, config: RunConfig) -> None:
        super().check(config)
        for point in (config, drifted(config)):
            config.scorer.check_sources(config.scenario_models, point.decoding.redrafts)
        config.sampler.check(record=True)
        drifted(config).sampler.check(record=True)
        if config.decoding.blockwise and config.scenario_models != [config.model]:
            notice(f"every candidate is decoded with the sampler, thresholds and block of model={config.model.name}")
        for view in self.views:
            if isinstance(view, RowView):
                view.check_metrics({})
            else:
                view.check(config)

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        found: list[Input] = []
        for point, *_ in self.by_candidates(points):
            found += [*point.scenario_models, point.data, drifted(point).data]
        if points[0].watermark:  # the run records that tokenizer's fingerprint
            found.append(TokenizerOf(points[0].model))
        return found

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        plans = [CandidatePlan(own, job.plan) for own in self.by_candidates(points)]
        return partial(self._run, plans, job)

    def _run(self, plans: list[CandidatePlan], job: Job) -> Outcome:
        data = {plan.split.label: plan.split.provenance() for plan in plans}
        outcome, everything = Outcome(provenance={"data": data, **plans[0].points[0].watermarking()}), []
        job.fetch(stage.model for stage in job.plan.stages.values() if stage.model)
        for plan in plans:
            candidates = plan.gather()
            results = [measure(point, candidates, point.scorer, point.feature, job.workspace) for point in plan.points]
            results += controls(results, candidates, job.workspace, self.self_controls)
            compare(results)
            outcome.rows += [result.row for result in results]
            suffix = "-{scenario}-{data}-{length}".format(**results[0].row.values) if len(plans) > 1 else ""
            job.matrices += matrices_of(candidates, results)
            for own in self._own_views:
                outcome.rows += own.of_candidates(candidates, results, job, suffix)
            everything += results
            del candidates
        for view in self.views:
            if isinstance(view, RowView):
                view.show([result.row.values for result in everything], job)
            else:
                view.of_study(everything, job)
        return outcome
