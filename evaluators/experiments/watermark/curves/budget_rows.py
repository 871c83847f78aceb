"""One watermark's curve under one attack, and its row for each budget."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tracemark.bench.data.base import SplitPart
from tracemark.bench.hashing import digest
from tracemark.bench.watermarks.detectors import Detector
from tracemark.evaluators.config.strength import accepts, is_tunable
from tracemark.evaluators.experiments.watermark.answers import AnswerPlan
from tracemark.evaluators.experiments.watermark.curves.sweep import Detection, StrengthSweep
from tracemark.evaluators.experiments.watermark.further_keys import LOW_RATE
from tracemark.evaluators.results.curves import KL, PERPLEXITY, StoredCurve, StoredFit, budget_key
from tracemark.evaluators.results.rows import Row, RowKey
from tracemark.evaluators.stats.curve import Curve, Reading
from tracemark.evaluators.stats.curve_difference import pack
from tracemark.evaluators.stats.intervals import Estimate, Metrics, fields
from tracemark.evaluators.stats.score_metrics import CALIBRATED, RATES, ThresholdSource, thresholds

READ_AT = ("1pct", "0p1pct")
VALIDATION = "val/"
OF_SCORES = ("auc", "accuracy", "tpr", "fpr")
RATE_STARTS = ("tpr_at_", "fpr_at_", f"{CALIBRATED}tpr_at_", f"{CALIBRATED}fpr_at_")
RATIOS = ("ppl", PERPLEXITY, "tokens_for_90", f"{CALIBRATED}tokens_for_90")  # interpolated on a log scale
SHARED = (
    "detector",
    "detector_choice",
    "negatives",
    "threshold_source",
    "unscored_negatives",
    "n_keys",
    "message_bits",
)
OF_NEGATIVES = (
    "n_negative",
    f"n_negative_at_{LOW_RATE}",
    f"keys_at_{LOW_RATE}",
    "n_unscored_negative",
    "unbounded",
    f"{CALIBRATED}unbounded",
)
REMARKS = ("note", "notice", "kl_basis", "kl_null_because")


class AttackCurve:
    def __init__(self, sweep: StrengthSweep, attack: int, detectors: Sequence[Detector], rows: Sequence[Row]) -> None:
        """`detectors` and `rows` are those of each strength, under the attack at that place."""
        self.sweep, self.attack, self.detectors, self.rows = sweep, attack, detectors, rows
        self.rungs, self.point = sweep.on_curve(), sweep.points[attack]
        self.answers = AnswerPlan(self.point, sweep.plan, sweep.reference)

    @cached_property
    def key(self) -> RowKey:
        """A method is one entry, whatever strength a budget allows it."""
        key = self.answers.row_key()
        if not is_tunable(self.point):
            return key
        return replace(key, method={name: value for name, value in key.method.items() if name != "watermark.strength"})

    @cached_property
    def labels(self) -> dict[str, Any]:
        """That all its rows have."""
        own = {"budget_on": self.sweep.cost.name, "bigram_drop": self.sweep.bigram_drop}
        return own | {"curve": digest([self.key.stored(), self.rows[0].values["watermark"], own])[:16]}

    @cached_property
    def fits(self) -> dict[str, Curve | None]:
        """By a row's name for the rate. None where the negatives are too few for its threshold."""
        exact, found = self.detectors[0].exact, dict[str, Curve | None]()
        for rate in READ_AT:
            name = f"tpr_at_{rate}"
            calibrated = self._fit("test", rate, "calibration")
            found[name] = self._fit("test", rate, "exact") if exact else calibrated
            found[CALIBRATED + name] = calibrated
            found[VALIDATION + name] = self._fit("calibration", rate, "exact" if exact else "test_roc")
        return found

    def strength_rows(self) -> list[Row]:
        repeats = [{"repeats": place >= len(self.rungs)} for place in range(len(self.rows))]
        return [
            replace(row, values=row.values | self.labels | own) for row, own in zip(self.rows, repeats, strict=True)
        ]

    def budget_row(self, budget: float) -> Row:
        values = self.answers.labels() | {"budget": budget} | self.labels
        values |= {name: self.rows[0].values[name] for name in SHARED if name in self.rows[0].values}
        values |= {"strength": None, "strength_below": None, "strength_above": None, "n_strengths": len(self.rungs)}
        reading = self._costs.at(self.sweep.cost.to_fit(budget)) if self.rungs else None
        if reading is None or reading.status == "too_costly":
            return Row(values | {"choice": "none within budget"}, key=self.key)
        values |= self._counts() | self._at_strength(budget, reading)
        values["starts_at_no_cost"] = self._costs.points[0].costs_nothing
        for name, fit in self.fits.items():
            values |= fields(name, self._reading(fit, budget).tpr if fit else None)
        return Row(values, key=self.key)

    def stored(self, budgets: Sequence[float]) -> StoredCurve:
        tested = {name: fit for name, fit in self.fits.items() if fit and not name.startswith(VALIDATION)}
        labels = self.answers.labels() | {"strength": None, "detector": self.detectors[0].name}
        return StoredCurve(self.sweep.cost.name, labels, {name: self._stored(tested[name], budgets) for name in tested})

    @cached_property
    def _costs(self) -> Curve:
        return self.sweep.cost_curve()

    def _fit(self, part: SplitPart, rate: str, source: ThresholdSource) -> Curve | None:
        detections: list[Detection] = []
        for rung, detector in zip(self.rungs, self.detectors, strict=False):
            evaluation = rung.evals[self.attack]
            scores = evaluation.scores(detector)[evaluation.negative_kind]
            basis = None if source == "exact" else scores.get("calibration")
            threshold = thresholds(basis, source).get(rate)
            is_low = rate == LOW_RATE and source == "calibration"
            if is_low and (further := evaluation.further_scores(detector, evaluation.negative_kind)):
                threshold, basis = further.threshold, further.calibration
            if threshold is None or (part == "calibration" and not evaluation.validates):
                return None
            detections.append((scores[part], threshold, basis))
        all_unscored = all(scores.unscored.all() for scores, _, _ in detections)
        return None if all_unscored else self.sweep.curve(detections, RATES[rate], part)

    def _reading(self, fit: Curve, budget: float) -> Reading:
        """Past the strongest strength that was tried, the TPR is that one's. The interval allows for any more."""
        reading = fit.at(self.sweep.cost.to_fit(budget))
        if reading.status != "too_weak":
            return reading
        value = fit.points[-1].fitted_tpr
        return replace(reading, tpr=Estimate(value, value, value).spanning(*reading.bounds))

    def _at_strength(self, budget: float, reading: Reading) -> Metrics:
        """Where the budget is met, and every figure there but the TPRs."""
        limit, points = self.sweep.cost.to_fit(budget), self._costs.points
        place = sum(point.fitted_cost <= limit for point in points) - 1
        below = self.rows[place].values
        found = {name: below[name] for name in below if name in OF_NEGATIVES + REMARKS or "fpr_at_" in name}
        found = {name: value for name, value in found.items() if not name.startswith(VALIDATION)}
        found["strength_below"] = below["strength"]
        if place == len(points) - 1:
            return found | between(below, below, 0) | {"strength": below["strength"], "choice": self._end()}
        above, (left, right) = self.rows[place + 1].values, points[place : place + 2]
        found |= between(below, above, (limit - left.fitted_cost) / (right.fitted_cost - left.fitted_cost))
        if (name := self.sweep.cost.name) in (PERPLEXITY, KL):
            low, high = found[f"{name}_lo"], found[f"{name}_hi"]
            bounds = (-math.inf, math.inf) if low is None else (low, high)
            found |= fields(name, Estimate(budget, budget, budget).spanning(*bounds))
        strength = None
        if None not in (reading.strength, below["strength"], above["strength"]):
            assert reading.strength is not None and left.strength is not None and right.strength is not None
            way = (reading.strength - left.strength) / (right.strength - left.strength)
            strength = float(f"{below['strength'] + way * (above['strength'] - below['strength']):.3g}")
            strength = strength if accepts(self.point, strength) else None  # a tournament has no half of a layer
        if limit > left.fitted_cost and above.get("kl_basis"):  # a distortion-free strength's is of another kind
            found["kl_basis"] = above["kl_basis"]
        return found | {"strength": strength, "strength_above": above["strength"], "choice": "on the curve"}

    def _end(self) -> str:
        """Why a curve ends within a budget."""
        if not is_tunable(self.point):
            return "fixed" if self.point.reads_strength else "no strength"
        if len(self.rungs) < len(self.rows):
            return "repeats beyond"
        return "no limit" if self.sweep.levels()[-1] == math.inf else "strongest tried"

    def _counts(self) -> Metrics:
        """Of the watermarked texts at all the curve's strengths."""
        rows = [row.values for row in self.rows[: len(self.rungs)]]
        names = ["n_texts", "n_positive", "n_dropped", *(f"n_{name}" for name in self.rows[0].measured)]
        counts = {name: sum(row.get(name, 0) for row in rows) for name in names if name in rows[0]}
        missed = sum(row["n_unscored"] - row["n_unscored_negative"] for row in rows)
        return counts | {"n_unscored": missed + rows[0]["n_unscored_negative"]}

    def _stored(self, fit: Curve, budgets: Sequence[float]) -> StoredFit:
        shown, points = self.sweep.cost.from_fit, []
        for rung, point in zip(self.rungs, fit.points, strict=True):
            cost = Estimate(shown(point.cost.value), shown(point.cost.low), shown(point.cost.high))
            points.append({"strength": rung.strength} | fields("cost", cost) | fields("tpr", point.tpr))
        band = [{"cost": shown(cost)} | fields("tpr", tpr) for cost, tpr in fit.band()]
        return StoredFit(points, band, {budget_key(each): pack(self._reading(fit, each)) for each in budgets})


def between(below: Metrics, above: Metrics, share: float) -> Metrics:
    """The figures of the texts, and their bounds, at that share of the way from one strength's cost to the next's."""
    names = [name for name in below if f"{name}_lo" in below and name not in OF_SCORES]
    found = Metrics()
    for name in (each for each in names if not each.startswith((VALIDATION, *RATE_STARTS))):
        for field in (name, f"{name}_lo", f"{name}_hi"):
            first, second = below[field], above.get(field)
            if first is None or second is None:
                found[field] = None
            elif first == second:
                found[field] = first
            elif name in RATIOS:
                found[field] = first * (second / first) ** share
            else:
                found[field] = first + share * (second - first)
            if name.endswith("tokens_for_90") and found[field] is not None:
                found[field] = math.ceil(found[field])
    return found
