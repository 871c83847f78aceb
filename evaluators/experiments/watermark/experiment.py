"""`experiment=watermark`, and the named studies, which are the same with a grid."""

from functools import partial
from typing import ClassVar

from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Watermark
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.views.base import RowView
from tracemark.evaluators.experiments.views.plot import PlotView
from tracemark.evaluators.experiments.watermark.decoded import DecodedEval, decoded_inputs
from tracemark.evaluators.experiments.watermark.detection import SIDES
from tracemark.evaluators.experiments.watermark.exports import save_texts
from tracemark.evaluators.figures.coloured_text import marked_text
from tracemark.evaluators.figures.curves import roc_curves
from tracemark.evaluators.results.catalogue import Declared
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.results.samples import sample_lines
from tracemark.evaluators.runtime.experiment import Job, Study, Work
from tracemark.evaluators.runtime.inputs import Input


class WatermarkExperiment(Study):
    attacks: ClassVar[bool] = True
    measures_texts: ClassVar[bool] = True
    views: tuple[RowView, ...] = ()

    def check(self, config: RunConfig) -> None:
        super().check(config)
        config.check_cache()
        plots_entropy = any(isinstance(view, PlotView) and "entropy" in view.x for view in self.views)
        if plots_entropy and config.asked_decoding.redrafts:
            raise TracemarkError(
                "this study plots entropy, which DiffusionGemma's sampler lacks. Use experiment=watermark"
            )

    def check_views(self, metrics: Declared) -> None:
        for view in self.views:
            view.check_metrics(metrics)

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        return decoded_inputs(points)

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        return self.prepare_points(points, job, draw=len(points) == 1)

    def prepare_points(self, points: list[RunConfig], job: Job, draw: bool) -> Work:
        """With `draw`, the last point gets its figures."""
        evals = [DecodedEval(point, job.plan) for point in points]
        return partial(self._run, evals, job, draw)

    def _detection_rows(self, evaluation: DecodedEval, watermark: Watermark) -> list[Row]:
        return evaluation.detection_rows(watermark)

    def _run(self, evals: list[DecodedEval], job: Job, draw: bool) -> Outcome:
        outcome = Outcome(provenance={"data": {each.split.label: each.split.provenance() for each in evals}})
        job.fetch(self.inputs([each.config for each in evals]))
        for each in evals:  # all decoding first, so that the model is not swapped out and back
            each.decode()
        seen = set()
        for each in evals:
            outcome.extend(Outcome(provenance=each.config.watermarking()))
            watermark, detector = each.config.watermark, None
            if watermark:
                rows = self._detection_rows(each, watermark)
                outcome.rows += rows
                detector = watermark.detector(each.config.general.detector, each.codec)
            for generation in map(each.tested, SIDES):
                if generation.name not in seen:
                    seen.add(generation.name)
                    outcome.samples += sample_lines(generation, detector)
                    if generation.watermark == "none":
                        outcome.rows.append(each.control_row())
        if draw and watermark and detector:
            curves = {
                f"{row.values['detector']}, against {row.values['negatives']}": row.scores for row in rows if row.scores
            }
            title = f"{watermark.name} on {each.config.model.name}"
            job.draw("watermark_roc.png", partial(roc_curves, curves, title))
            job.draw("marked_text.html", partial(marked_text, each.tested("marked"), each.tested("unmarked"), detector))
        save_texts(job, (each.split for each in evals), evals)
        outcome.drop_repeats()
        for view in self.views:
            view.show(outcome.table, job, outcome.metrics)
        return outcome
