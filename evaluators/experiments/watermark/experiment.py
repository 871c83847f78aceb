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
from tracemark.evaluators.experiments.watermark.shown_answers import ShownAnswers
from tracemark.evaluators.figures.coloured_text import side_by_side
from tracemark.evaluators.figures.curves import roc_curves
from tracemark.evaluators.results.catalogue import Declared
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.results.wording import value_word
from tracemark.evaluators.runtime.experiment import Job, Study, Work
from tracemark.evaluators.runtime.inputs import Input


class WatermarkExperiment(Study):
    """Decodes with a watermark and without, attacks the texts, and measures detection and text quality."""

    attacks: ClassVar[bool] = True
    measures_texts: ClassVar[bool] = True
    views: tuple[RowView, ...] = ()
    """The tables and figures to make. See Views, below."""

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
        shown, controls = ShownAnswers(), set()
        for each in evals:
            outcome.extend(Outcome(provenance=each.config.watermarking()))
            watermark, detectors = each.config.watermark, []
            if watermark:
                rows = self._detection_rows(each, watermark)
                outcome.rows += rows
                detectors = each.detectors(watermark)
            for side in SIDES:
                shown.add(each, side, detectors)
            if (control := each.tested("unmarked").name) not in controls:
                controls.add(control)
                outcome.rows.append(each.control_row())
        outcome.samples += shown.lines
        if draw and watermark:
            curves = {_curve_name(row): row.scores for row in rows if row.scores}
            title = f"{watermark.name} on {each.config.model.name}"
            job.draw("watermark_roc.png", partial(roc_curves, curves, title))
            watermarked, unwatermarked = map(each.tested, SIDES)
            job.draw("marked_text.html", partial(side_by_side, watermarked, unwatermarked, detectors[0]))
        save_texts(job, (each.split for each in evals), evals)
        outcome.drop_repeats()
        for view in self.views:
            view.show(outcome.table, job, outcome.metrics)
        return outcome


def _curve_name(row: Row) -> str:
    detector, negatives = (value_word(name, row.values[name]) for name in ("detector", "negatives"))
    return f"{detector}, against {negatives} texts"
