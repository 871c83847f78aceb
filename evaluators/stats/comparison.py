"""Whether one method beats another, allowing for prompts and for clusters: keys, or trained models."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import optimize, special

from tracemark.evaluators.stats.auc import Auc, auc_difference
from tracemark.evaluators.stats.intervals import TAIL, Estimate, Z
from tracemark.evaluators.stats.mean_difference import Mean, mean_difference, prompts_that_differ
from tracemark.evaluators.stats.rate_difference import Outcomes, rate_difference

LEVEL, LEAST_P = 2 * TAIL, 1e-15
ROUNDING = 1e-12  # of the figures compared; a smaller difference is none
Prompts = Auc | Outcomes | Mean


@dataclass(frozen=True)
class ComparedMethod:
    """One of the two methods in a comparison: its figure, by prompt and by cluster."""

    prompts: Prompts
    clusters: dict[Hashable, float] = field(default_factory=dict)
    """Each one's part in the error, as `Pulls` are for prompts."""
    crossed: bool = False
    """The clusters answered the same prompts, so their spread holds none of the prompts' own."""


@dataclass(frozen=True)
class Difference(Estimate):
    """The first method's figure less the second's."""

    p_value: float
    """Two-sided: the level at which the interval would reach 0, and no less than a sign test could give."""

    @property
    def separated(self) -> bool:
        return self.value > 0 and self.p_value < LEVEL


def lead(first: ComparedMethod, second: ComparedMethod) -> Difference:
    """The interval over prompts, joined with Student's over clusters. Clusters that both have are paired."""
    over_prompts, differing = _over_prompts(first.prompts, second.prompts)
    sums = [np.array([*side.clusters.values()]) for side in (first, second)]
    if first.clusters.keys() == second.clusters.keys():
        sums = [np.array([pull - second.clusters[name] for name, pull in first.clusters.items()])]
    errors = [(_error(each), len(each) - 1) for each in sums if len(each) > 1]
    join = math.hypot if first.crossed or second.crossed else max

    def reach(side: float, level: float) -> float:
        clusters = math.hypot(*(error * special.stdtrit(freedom, level / 2) for error, freedom in errors))
        return join(-side / Z * special.ndtri(level / 2), clusters)

    value, size = over_prompts.value, abs(over_prompts.value)
    inward = over_prompts.down if value > 0 else over_prompts.up
    means = [side.prompts for side in (first, second) if isinstance(side.prompts, Mean)]
    scale = max((abs(each.value) for each in means), default=1)
    most = 1 if all(each.is_rate for each in means) else math.inf
    p_value = 1.0 if size <= ROUNDING * scale or math.isinf(inward) else LEAST_P
    if p_value < 1 and reach(inward, LEAST_P) > size:
        p_value = math.exp(optimize.brentq(lambda log: reach(inward, math.exp(log)) - size, math.log(LEAST_P), 0))
    low, high = value - reach(over_prompts.down, LEVEL), value + reach(over_prompts.up, LEVEL)
    return Difference(value, max(low, -most), min(high, most), min(max(p_value, 2.0 ** (1 - differing)), 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted, so that the chance of any false finding among them is at most the level."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[order.argsort()].tolist()


def _error(sums: np.ndarray) -> float:
    """The standard error that the clusters' parts add up to."""
    return math.hypot(*sums) * math.sqrt(len(sums) / (len(sums) - 1))


def _over_prompts(first: Prompts, second: Prompts) -> tuple[Estimate, int]:
    """The difference, and the number of prompts that tell the two apart."""
    if isinstance(first, Auc) and isinstance(second, Auc):
        return auc_difference(first, second), min(len(first.influences), len(second.influences))
    if isinstance(first, Mean) and isinstance(second, Mean):
        return mean_difference(first, second), prompts_that_differ(first, second)
    assert isinstance(first, Outcomes) and isinstance(second, Outcomes)
    differing = sum(first.hits.get(name) != second.hits.get(name) for name in first.hits | second.hits)
    return rate_difference(first, second), differing
