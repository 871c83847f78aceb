"""What one strength of a watermark costs against the unwatermarked reference, and which budgets allow it."""

from collections.abc import Sequence
from typing import Any

from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.answers import AnswerPlan
from tracemark.evaluators.experiments.watermark.passages import passages_of, scored, scores_of, tokenised
from tracemark.evaluators.experiments.watermark.sample_metrics import Measurer
from tracemark.evaluators.quality.text_metrics import cost
from tracemark.evaluators.results.rows import Row
from tracemark.evaluators.runtime.plan import Deferred, Plan
from tracemark.evaluators.stats.score_metrics import ThresholdSource, validation


class StrengthTrial:
    """One strength of one watermark, on the calibration prompts."""

    def __init__(self, config: RunConfig, reference: RunConfig, plan: Plan) -> None:
        self.config, self.plan, self.answers = config, plan, AnswerPlan(config, plan, reference)
        self.decoded = [self.answers.to("calibration", marked) for marked in (True, False)]
        judged = Deferred(
            self.decoded[0].key, lambda: cost(plan.workspace, config.judge, *(e.get() for e in self.decoded))
        )
        count = len(self.answers.split.take("calibration"))
        self.cost = plan.judging(config, self.answers.label(True, "calibration"), count, judged.once())

    def fits(self, budget: float, bigram_drop: float) -> bool:
        ratio, change = (self.cost.get()[name] for name in ("ppl_ratio", "bigram_change"))
        return ratio is not None and change is not None and ratio <= budget and change >= -bigram_drop

    def row(self, within: Sequence[float], chosen: Sequence[float]) -> Row:
        """It has no key, since nothing measured on calibration prompts is ranked."""
        config, (marked, unmarked) = self.config, (each.get() for each in self.decoded)
        assert config.watermark
        detector = config.watermark.detector(config.general.detector, marked.codec)
        passages = passages_of(marked, "marked", "calibration") + passages_of(unmarked, "unmarked", "calibration")
        found = scored(detector, tokenised(passages, marked.codec))
        values: dict[str, Any] = {
            **self.answers.labels(),
            **{"experiment": "strengths", "attack": None, "amount": None, "detector": detector.name},
            **{"n_texts": len(marked.examples), "within": _listed(within), "chosen_for": _listed(chosen)},
            **{f"val/{name}": value for name, value in self.cost.get().items()},
        }
        source: ThresholdSource = "exact" if detector.exact else "calibration"
        row = Row(values | validation(scores_of(found), source, detector.threshold))
        return Measurer(config, self.plan.workspace).validated(row, found)


def _listed(budgets: Sequence[float]) -> str:
    return ", ".join(f"{budget:g}" for budget in budgets) or "none"
