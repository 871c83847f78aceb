"""What a mark costs against the unmarked reference, and which of its strengths a budget allows."""

from collections.abc import Sequence
from typing import Any

from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.answers import Answers
from tracemark.evaluators.experiments.watermark.detection import against, score_all, tokens_of
from tracemark.evaluators.quality.answers import cost
from tracemark.evaluators.results.rows import Row
from tracemark.evaluators.runtime.plan import Deferred, Plan
from tracemark.evaluators.stats.metrics import Source, validation


class Trial:
    """One strength of one mark, on the calibration prompts."""

    def __init__(self, config: RunConfig, reference: RunConfig, plan: Plan) -> None:
        self.config, self.plan, self.answers = config, plan, Answers(config, plan, reference)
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
        keys = {e.id: key for each in (marked, unmarked) for e, key in zip(each.examples, each.keys, strict=True)}
        tested = [score_all(detector, tokens_of(each), keys) for each in (marked, unmarked)]
        values: dict[str, Any] = {
            **self.answers.labels(),
            **{"experiment": "strengths", "attack": None, "amount": None, "detector": detector.name},
            **{"n_texts": len(marked.examples), "within": _listed(within), "chosen_for": _listed(chosen)},
            **{f"val/{name}": value for name, value in self.cost.get().items()},
        }
        source: Source = "exact" if detector.exact else "calibration"
        return Row(values | validation(against(tested[0], tested[1], keys), source, detector.threshold))


def _listed(budgets: Sequence[float]) -> str:
    return ", ".join(f"{budget:g}" for budget in budgets) or "none"
