"""What a budget is on: perplexity, KL divergence or a metric, always of the answers before any attack."""

import math
from dataclasses import dataclass

import numpy as np

from tracemark.bench.data.base import SplitPart
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.config.chosen_metrics import chosen_metrics
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.curves.strength_eval import StrengthEval
from tracemark.evaluators.experiments.watermark.passages import Kind
from tracemark.evaluators.quality.metric import Metric
from tracemark.evaluators.quality.step_costs import required_kl
from tracemark.evaluators.quality.text_metrics import OF_TEXTS
from tracemark.evaluators.results.curves import KL, PERPLEXITY
from tracemark.evaluators.stats.curve_draws import Costs


@dataclass(frozen=True)
class Cost:
    name: str

    def check(self, config: RunConfig) -> None:
        if self.name == PERPLEXITY and not config.judge.path:
            raise TracemarkError(
                "the budgets are on perplexity, and judge.path names no model to measure it. "
                "Give judge.path=openai-community/gpt2, or another causal language model"
            )
        if self.name in (PERPLEXITY, KL):
            return
        if self.name not in (metrics := _metrics(config)):
            directed = [name for name, each in metrics.items() if each.higher_is_better is not None]
            raise TracemarkError(
                f"experiment.cost={self.name} is not measured. Choose from {', '.join([PERPLEXITY, KL, *directed])}; "
                f"or if it is a metric, add metrics=[{self.name}]"
            )
        if metrics[self.name].higher_is_better is None:
            raise TracemarkError(
                f"experiment.cost={self.name} has no direction. Choose a metric whose higher_is_better is True or False"
            )

    def is_nil(self, config: RunConfig, reference: RunConfig) -> bool:
        """Whether the watermark is declared distortion-free, and this cost then has a mean of 0 over keys.

        Answers that share a key are still more alike than others, so a metric of several answers is always measured.
        """
        if not (config.watermark and config.watermark.channel.keeps_law and config.decoding == reference.decoding):
            return False
        return self.name in (PERPLEXITY, KL) or _metrics(config)[self.name].answers_per_prompt() == 1

    def to_fit(self, budget: float) -> float:
        """A ratio of perplexities is fitted as a difference of losses."""
        return math.log(budget) if self.name == PERPLEXITY else budget

    def from_fit(self, cost: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(cost)) if self.name == PERPLEXITY else cost

    def of_reference(self, evaluation: StrengthEval, part: SplitPart) -> Costs | None:
        """A KL divergence is measured from the unwatermarked step already."""
        return None if self.name == KL else self.of(evaluation, "unmarked", part)

    def of(self, evaluation: StrengthEval, side: Kind, part: SplitPart) -> Costs:
        """Of each text. More is worse."""
        if self.name not in (PERPLEXITY, KL):
            return self._of_metric(evaluation, side, part)
        passages = evaluation.written(side, part)
        prompts = [each.group for each in passages]
        if self.name == KL:
            found = required_kl(evaluation.generation(side, part))
            return Costs(prompts, found.totals, found.weights, (0, math.inf))
        texts = [each.prompt for each in passages], [each.text for each in passages]
        losses = evaluation.config.judge.losses(evaluation.plan.workspace, *texts)
        if not losses["tokens"].any():
            raise TracemarkError(_no_value("perplexity", evaluation, side, part))
        return Costs(prompts, losses["loss"].astype(float), losses["tokens"].astype(float))

    def _of_metric(self, evaluation: StrengthEval, side: Kind, part: SplitPart) -> Costs:
        """A text without a value is kept as NaN, so that the interval allows for it."""
        config, passages = evaluation.config, evaluation.written(side, part)
        metric = _metrics(config)[self.name]
        found = evaluation.measurer.values(self.name, metric, passages)
        if not found.weights.any():
            raise TracemarkError(_no_value(self.name, evaluation, side, part))
        measured = set(found.ids)
        lacking = [each.group for each in passages if each.id not in measured]
        totals = np.append(found.totals, np.full(len(lacking), np.nan))
        sizes = np.append(found.weights, np.full(len(lacking), found.weights.mean()))
        prompts, (low, high) = [*(found.prompts or found.ids), *lacking], metric.limits
        if metric.higher_is_better:
            return Costs(prompts, -totals, sizes, (-high, -low))
        return Costs(prompts, totals, sizes, (low, high))


def _metrics(config: RunConfig) -> dict[str, Metric]:
    return OF_TEXTS | chosen_metrics(config)


def _no_value(name: str, evaluation: StrengthEval, side: Kind, part: SplitPart) -> str:
    label = evaluation.answers.label(side == "marked", part)
    return (
        f"the budgets are on {name}, which has no value for any answer ({label}) before detection. "
        "Choose another experiment.cost; no text is decoded twice"
    )
