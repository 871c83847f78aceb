"""A watermark study that also measures as dgMARK's paper does, and draws from the texts themselves."""

from pydantic import PositiveInt
from scipy.special import ndtri

from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.parity import WINDOW
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.views.base import NOMINAL
from tracemark.evaluators.experiments.watermark.decoded import DecodedEval
from tracemark.evaluators.experiments.watermark.dgmark.distributions import DistributionView
from tracemark.evaluators.experiments.watermark.dgmark.windows import parity_of, window_detector
from tracemark.evaluators.experiments.watermark.experiment import WatermarkExperiment
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.stats.score_metrics import RATES, at_rates

NORMAL_THRESHOLDS = {name: float(-ndtri(level)) for name, level in RATES.items()}


class DgmarkExperiment(WatermarkExperiment):
    """A watermark study that also measures as dgMARK's paper does, and draws figures from the texts themselves."""

    windows: tuple[PositiveInt, ...] = ()
    """Sizes of the window detector that get rows, besides its own."""
    distributions: tuple[DistributionView, ...] = ()
    """The figures to draw from the texts themselves. See Views, below."""

    def check(self, config: RunConfig) -> None:
        super().check(config)
        if self.windows:
            parity_of(config.watermark)
        for view in self.distributions:
            view.check(config)

    def _detection_rows(self, evaluation: DecodedEval, watermark: Watermark) -> list[Row]:
        """A few hundred negatives cannot set the paper's lowest rates, so `z` is also read against the normal."""
        rows = evaluation.detection_rows(watermark, further_keys=False)  # the paper has one key
        for size in sorted(set(self.windows) - {WINDOW}):
            rows += evaluation.detection_rows(
                watermark, window_detector(parity_of(watermark), size), further_keys=False
            )
        for row in rows:
            if row.values["detector"] == "z" and row.scores:
                rates = at_rates(row.scores, None, NORMAL_THRESHOLDS)
                row.values |= {
                    NOMINAL + name: value for name, value in rates.items() if name.startswith(("tpr", "fpr"))
                }
        return rows

    def _run(self, evals: list[DecodedEval], job: Job, draw: bool) -> Outcome:
        outcome = super()._run(evals, job, draw)
        for view in self.distributions:
            view.show(evals, job)
        return outcome
