"""TPR against quality cost, from a watermark's answers at several strengths.

Cost and TPR are each fitted as rising with the strength (isotonic regression). Between two strengths, the cost is
taken to grow with the strength's square, and the TPR's probit with the cost's logarithm, as it does in the LLaDA table
of arXiv 2610.32205. The interval assumes less: each resample gives a lower and an upper TPR, from its own unfitted
costs and TPRs, joined by a straighter and a more bent line.

A distortion-free strength costs nothing on average over keys, so its cost is neither fitted nor resampled.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

import numpy as np
from scipy import special

from tracemark.evaluators.stats.curve_draws import (
    LOWER,
    UPPER,
    Answers,
    Costs,
    Drawn,
    bounds,
    draw_cost,
    draw_tpr,
    probit,
)
from tracemark.evaluators.stats.intervals import Bounds, Estimate

Status = Literal["reached", "within", "too_costly", "too_weak"]
WIDEST_STEP = 4  # a wider one between strengths, as from 0 or to no limit, bends the curve no further
FITTED, STRAIGHT, BENT = 0.0, 1.0, -0.5  # the power of the cost in which the probit is linear; 0 is its logarithm
REFUTED = 1.5  # times its interval's lower side, so 3 standard errors: a cost this high refutes a claim to have none


@dataclass(frozen=True)
class Point:
    strength: float | None
    cost: Estimate
    tpr: Estimate
    fitted_cost: float
    fitted_tpr: float
    costs_nothing: bool
    """The fit takes its cost to be 0. `cost` is still as measured."""


@dataclass(frozen=True)
class Reading:
    """A curve at one budget."""

    status: Status
    """`reached` between two strengths; `within` it, where nothing stronger exists; or not reached, as even the
    weakest is `too_costly` or the strongest tried is `too_weak`. Those say on which side to add a strength."""
    tpr: Estimate | None
    """None where the budget was not reached."""
    bounds: Bounds
    """On the TPR, reached or not."""
    strength: float | None
    """At which the budget is met, where that is a number."""
    draws: np.ndarray = field(repr=False, compare=False)


@dataclass(frozen=True)
class Curve:
    points: tuple[Point, ...]
    """The weakest first."""
    cost_draws: np.ndarray = field(repr=False, compare=False)
    """[scheme, side, resample, strength]"""
    tpr_draws: np.ndarray = field(repr=False, compare=False)

    def at(self, budget: float) -> Reading:
        first, last = self.points[0], self.points[-1]
        draws = self.tpr_draws[..., 0] if len(self.points) == 1 else self._draws_at(budget)
        low, high = bounds(draws)
        if budget < first.fitted_cost:
            return Reading("too_costly", None, (low, high), None, draws)
        if budget > last.fitted_cost and not self._complete:
            return Reading("too_weak", None, (low, high), None, draws)

        status: Status = "within" if budget >= last.fitted_cost and self._complete else "reached"
        value, strength = self._fitted_at(budget)
        tpr = Estimate(value, value, value).spanning(low, high)
        return Reading(status, tpr, (tpr.low, tpr.high), strength, draws)

    def band(self, count: int = 41) -> list[tuple[float, Estimate]]:
        """The TPR at evenly spaced costs, from the weakest strength's to the strongest's. Intervals are pointwise."""
        first, last = self.points[0].fitted_cost, self.points[-1].fitted_cost
        costs = np.linspace(first, last, count).tolist() if first < last else []
        return [(cost, tpr) for cost in costs if (tpr := self.at(cost).tpr)]

    @property
    def _complete(self) -> bool:
        """Whether nothing is stronger than the last point."""
        return len(self.points) == 1 or self.points[-1].strength == math.inf

    @property
    def _steps(self) -> np.ndarray:
        """The factor between each strength and the next."""
        strengths = np.array([point.strength for point in self.points], float)
        with np.errstate(divide="ignore", invalid="ignore"):
            factors = np.abs(strengths[1:] / strengths[:-1])
        return np.where((factors > 1) & (factors < WIDEST_STEP), factors, WIDEST_STEP)

    def _fitted_at(self, budget: float) -> tuple[float, float | None]:
        """The TPR and the strength."""
        place = sum(point.fitted_cost <= budget for point in self.points) - 1
        left = self.points[place]
        if left is self.points[-1] or left.fitted_cost == budget:
            return left.fitted_tpr, left.strength if left.strength != math.inf else None
        right = self.points[place + 1]
        share = (budget - left.fitted_cost) / (right.fitted_cost - left.fitted_cost)
        tpr = float(_between(left.fitted_tpr, right.fitted_tpr, _bend(share, self._steps[place], FITTED)))
        way = float(_bend(share, self._steps[place], 0.5))  # between the two strengths
        ends = np.array([left.strength, right.strength], float)
        strength = float(ends @ [1 - way, way]) if np.isfinite(ends).all() else None
        return tpr, strength

    def _draws_at(self, budget: float) -> np.ndarray:
        """Lower: where the costs first pass the budget. Upper: where they last do.

        A resample whose costs all lie on one side of the budget is not extrapolated. Its TPR is anywhere from 0 to the
        weakest strength's, or from the strongest's to 1.
        """
        count = len(self.points)
        costs, tprs = self.cost_draws[:, UPPER], self.tpr_draws[:, LOWER]
        affordable = np.logical_and.accumulate(costs <= budget, -1).sum(-1)
        lower = self._crossing(costs, tprs, affordable, budget, STRAIGHT)
        peaked = _pick(costs, affordable + 1) < _pick(costs, affordable)  # no shape can be assumed before a peak
        lower = np.where(peaked, np.minimum(lower, _pick(tprs, affordable - 1)), lower)
        lower = np.where(affordable == 0, 0, lower)

        costs, tprs = self.cost_draws[:, LOWER], self.tpr_draws[:, UPPER]
        affordable = count - np.logical_and.accumulate(costs[..., ::-1] > budget, -1).sum(-1)
        upper = self._crossing(costs, tprs, affordable, budget, BENT)
        if not self._complete:
            upper = np.where(affordable == count, 1, upper)
        return np.stack([lower, upper], 1)

    def _crossing(
        self, costs: np.ndarray, tprs: np.ndarray, affordable: np.ndarray, budget: float, power: float
    ) -> np.ndarray:
        """Each resample's TPR after its first `affordable` strengths, or at the nearer end."""
        count = len(self.points)
        left = (affordable - 1).clip(0, count - 2)
        below, above = _pick(costs, left), _pick(costs, left + 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.select([affordable == 0, affordable == count], [0, 1], (budget - below) / (above - below))
        way = _bend(np.nan_to_num(share, nan=1), self._steps[left], power)
        return _between(_pick(tprs, left), _pick(tprs, left + 1), way)


def fit_curve(ladder: Sequence[Answers], reference: Costs | None, rate: float = 0.01) -> Curve:
    """A cost is a strength's figure less the reference's, if there is one. `rate` is the FPR of the thresholds."""
    from scipy.optimize import isotonic_regression  # slow to import, and most commands never get here

    ladder = _weakest_first(ladder)
    measured = [draw_cost(answers, reference) for answers in ladder]
    tprs = [draw_tpr(answers, rate) for answers in ladder]
    free = len(list(takewhile(bool, map(_costs_nothing, ladder, measured))))
    costs = [Drawn(0.0, np.zeros_like(each.draws)) for each in measured[:free]] + measured[free:]
    counts = np.array([answers.scores.positives for answers in ladder], float)
    charged = _without_clear_falls(costs)
    fitted_costs = np.zeros(len(ladder))
    if free < len(ladder):
        fitted_costs[free:] = isotonic_regression(charged[free:], weights=counts[free:]).x
    if free:  # the fit rises from there
        fitted_costs = fitted_costs.clip(0)
    fitted_tprs = isotonic_regression([tpr.value for tpr in tprs], weights=counts).x
    fitted = zip(fitted_costs.tolist(), fitted_tprs.tolist(), strict=True)
    points = tuple(
        Point(ladder[place].strength, measured[place].estimate, tprs[place].estimate, cost, tpr, place < free)
        for place, (cost, tpr) in enumerate(fitted)
    )
    return Curve(points, np.stack([cost.draws for cost in costs], -1), np.stack([tpr.draws for tpr in tprs], -1))


def _costs_nothing(answers: Answers, measured: Drawn) -> bool:
    """Under one key a curve is that key's own, and one key can have a cost."""
    cost = measured.estimate
    return answers.distortion_free and len(set(answers.keys)) > 1 and cost.value <= REFUTED * cost.down


def _weakest_first(ladder: Sequence[Answers]) -> list[Answers]:
    if not ladder or not all(answers.scores.positives for answers in ladder):
        raise ValueError("a curve needs watermarked texts at each of its strengths")
    if len(ladder) == 1:
        return list(ladder)
    if len({answers.strength for answers in ladder} - {None}) < len(ladder):
        raise ValueError("each point of a curve needs a strength of its own")
    return sorted(ladder, key=lambda answers: answers.strength or 0)


def _without_clear_falls(costs: list[Drawn]) -> list[float]:
    """Loops lower perplexity. So a strength that clearly costs less than a weaker one is charged the weaker's cost."""
    charged = []
    for place, cost in enumerate(costs):
        dearer = [weaker.value for weaker in costs[:place] if bounds(cost.draws - weaker.draws[:, ::-1])[1] < 0]
        charged.append(max([cost.value, *dearer]))
    return charged


def _pick(draws: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each resample's draw at one strength, or at the nearer end."""
    return np.take_along_axis(draws, places.clip(0, draws.shape[-1] - 1)[..., None], -1)[..., 0]


def _bend(share: np.ndarray | float, step: np.ndarray, power: float) -> np.ndarray:
    """The share of the way between two probits, at that share of the way between two costs."""
    growth = step**2 - 1
    return special.boxcox1p(share * growth, power) / special.boxcox1p(growth, power)


def _between(weaker: np.ndarray | float, stronger: np.ndarray | float, way: np.ndarray) -> np.ndarray:
    found = special.ndtr(probit(weaker) * (1 - way) + probit(stronger) * way)
    return np.clip(found, np.minimum(weaker, stronger), np.maximum(weaker, stronger))
