"""The difference between two methods' rates, on the prompts that they answered."""

import math
from dataclasses import dataclass

import numpy as np

from tracemark.evaluators.stats.intervals import Estimate, Influences, clopper_pearson, correlation, difference, paired


@dataclass(frozen=True)
class Outcomes:
    """A method's rate, such as its TPR, and the hits behind it."""

    hits: dict[str, float]
    """By prompt."""
    stated: Estimate
    """The rate as its row has it, with whatever an estimated threshold adds to its interval."""

    @property
    def fixed(self) -> Estimate:
        """The same, were its threshold known."""
        return clopper_pearson(self.stated.value, len(self.hits))

    @property
    def influences(self) -> Influences:
        return {name: (hit - self.stated.value) / len(self.hits) for name, hit in self.hits.items()}

    def threshold_error(self) -> tuple[float, float]:
        """Downward and upward."""
        stated, fixed = self.stated, self.fixed
        return math.sqrt(max(stated.down**2 - fixed.down**2, 0)), math.sqrt(max(stated.up**2 - fixed.up**2, 0))


def rate_difference(first: Outcomes, second: Outcomes) -> Estimate:
    """The paired difference, widened by each threshold's own error."""
    if first.hits.keys() == second.hits.keys():
        found = paired(np.array([hit - second.hits[name] for name, hit in first.hits.items()]))
    else:
        found = difference(first.fixed, second.fixed, correlation(first.influences, second.influences))
    (falls, rises), (other_falls, other_rises) = first.threshold_error(), second.threshold_error()
    value = first.stated.value - second.stated.value
    down, up = math.hypot(found.down, falls, other_rises), math.hypot(found.up, rises, other_falls)
    return Estimate(value, value - down, value + up).within(-1, 1)
