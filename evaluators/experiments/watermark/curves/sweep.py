"""One watermark at several strengths, and the search for more where a budget lies outside them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tracemark.bench.data.base import SplitPart
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.strength import Strength, at_strength, inserted_at, is_tunable, levels, strength_of
from tracemark.evaluators.experiments.watermark.curves.costs import Cost
from tracemark.evaluators.experiments.watermark.curves.strength_eval import SharedTexts, StrengthEval
from tracemark.evaluators.experiments.watermark.passages import scores_of
from tracemark.evaluators.quality.text_metrics import bigram_change
from tracemark.evaluators.runtime.plan import Plan
from tracemark.evaluators.stats.curve import Curve, fit_curve
from tracemark.evaluators.stats.curve_draws import Answers, Costs
from tracemark.evaluators.stats.intervals import Estimate
from tracemark.evaluators.stats.scores import Scores

Detection = tuple[Scores, float, Scores | None]
"""A strength's scores, their threshold, and the scores that set it unless it is nominal."""


@dataclass
class Rung:
    """One strength, under each attack."""

    evals: list[StrengthEval]
    cost: Cost
    _costs: dict[SplitPart, Costs] = field(default_factory=dict)

    @property
    def first(self) -> StrengthEval:
        return self.evals[0]

    @property
    def strength(self) -> Strength:
        return self.first.config.tuning()["strength"]

    def costs(self, part: SplitPart) -> Costs:
        if part not in self._costs:
            self._costs[part] = self.cost.of(self.first, "marked", part)
        return self._costs[part]

    @cached_property
    def bigram_change(self) -> Estimate:
        """How far its share of distinct bigrams lies above the reference's."""
        sides = self.first.generation("marked", "test"), self.first.generation("unmarked", "test")
        return bigram_change(*sides) or Estimate(0, -1, 1)


class StrengthSweep:
    def __init__(
        self, points: list[RunConfig], ladder: Sequence[RunConfig], cost: Cost, bigram_drop: float, plan: Plan
    ) -> None:
        """`points` differ only in their attack. `ladder` is the first of them at each strength, weakest first."""
        self.points, self.cost, self.bigram_drop, self.plan = points, cost, bigram_drop, plan
        self.reference = points[0].updated("watermark", {"order": None})  # so that a forced order counts as a cost
        self.shared = SharedTexts()
        self.rungs = [self._rung(each) for each in ladder]
        self.added = 0
        self._reference_costs: dict[SplitPart, Costs | None] = {}

    @property
    def evals(self) -> list[StrengthEval]:
        return [each for rung in self.rungs for each in rung.evals]

    def decode(self) -> None:
        for rung in self.rungs:
            rung.first.decode()

    def on_curve(self) -> list[Rung]:
        """The strengths before the answers start to repeat themselves, which lowers perplexity.

        Chance must not end a curve. So the drop is fitted as rising with the strength, and must be significant.
        """
        from scipy.optimize import isotonic_regression  # slow to import, and most commands never get here

        drops = isotonic_regression([-rung.bigram_change.value for rung in self.rungs]).x
        for place, (rung, drop) in enumerate(zip(self.rungs, drops, strict=True)):
            if drop > self.bigram_drop and rung.bigram_change.high < 0:
                return self.rungs[:place]
        return self.rungs

    def levels(self) -> list[float]:
        return levels([rung.first.config for rung in self.rungs])

    def curve(self, detections: Sequence[Detection], rate: float = 0.01, part: SplitPart = "test") -> Curve:
        """Through the weakest strengths, with one detection for each."""
        if part not in self._reference_costs:
            self._reference_costs[part] = self.cost.of_reference(self.rungs[0].first, part)
        ladder = []
        for rung, level, (scores, threshold, basis) in zip(self.rungs, self.levels(), detections, strict=False):
            is_free = self.cost.is_nil(rung.first.config, self.reference)
            ladder.append(Answers(level, scores, rung.costs(part), threshold, basis, is_free))
        return fit_curve(ladder, self._reference_costs[part], rate)

    def cost_curve(self) -> Curve:
        """Before any text is scored. It says where each budget lies, which is the same at every threshold."""
        unscored = [scores_of(rung.first.written("marked", "test")) for rung in self.on_curve()]
        return self.curve([(each, math.inf, None) for each in unscored])

    def places_wanted(self, budgets: Sequence[float]) -> list[int]:
        """Where in the ladder another strength could reach a budget."""
        if not (rungs := self.on_curve()):
            return [0]
        points = self.cost_curve().points
        too_costly = points[0].fitted_cost > self.cost.to_fit(min(budgets))
        too_weak = points[-1].fitted_cost < self.cost.to_fit(max(budgets))
        return [0] * too_costly + [len(rungs)] * too_weak

    def extend(self, places: Sequence[int]) -> bool:
        """Add a strength at one of these places, if one has room. They take turns."""
        ladder = [rung.first.config for rung in self.rungs]
        found = [(place, config) for place in places if (config := inserted_at(place, ladder))]
        if not found:
            return False
        place, config = found[self.added % len(found)]
        self.rungs.insert(place, self._rung(config))
        self.added += 1
        return True

    def _rung(self, config: RunConfig) -> Rung:
        others = self.points[1:]
        if is_tunable(config):
            others = [at_strength(point, strength_of(config)) for point in others]
        evals = [StrengthEval(each, self.plan, self.reference, self.shared) for each in (config, *others)]
        return Rung(evals, self.cost)
