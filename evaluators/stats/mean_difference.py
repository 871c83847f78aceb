"""The difference between two methods' means of any metric, on the prompts that they answered."""

import math
from dataclasses import dataclass

import numpy as np

from tracemark.evaluators.stats.intervals import Estimate, Influences, aligned, around, paired


@dataclass(frozen=True)
class Mean:
    """A method's weighted mean, and the prompts behind it."""

    value: float
    by_prompt: dict[str, float]
    influences: Influences
    is_rate: bool = False
    """Every prompt has one outcome of 0 or 1 in each seed, and all weigh the same."""


def mean_difference(first: Mean, second: Mean) -> Estimate:
    """Paired on the prompts that both have. One prompt bounds nothing."""
    value = first.value - second.value
    if min(len(first.by_prompt), len(second.by_prompt)) < 2:
        return Estimate(value, -math.inf, math.inf)
    if first.is_rate and second.is_rate and first.by_prompt.keys() == second.by_prompt.keys():
        found = paired(np.array([own - second.by_prompt[name] for name, own in first.by_prompt.items()]))
        return Estimate(value, value - found.down, value + found.up)
    influences = np.subtract(*aligned(first.influences, second.influences))
    scale = float(np.abs(influences).max()) or 1.0  # the powers of a tiny metric would round to 0
    found = around(0, influences / scale)
    return Estimate(value, value - scale * found.down, value + scale * found.up)


def prompts_that_differ(first: Mean, second: Mean) -> int:
    """No more than either has."""
    names = first.by_prompt | second.by_prompt
    alike = (math.isclose(*(each.by_prompt.get(name, math.nan) for each in (first, second))) for name in names)
    return min(len(names) - sum(alike), len(first.by_prompt), len(second.by_prompt))
