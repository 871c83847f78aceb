"""One method under one set of conditions, averaged over its seeds and keys."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tracemark.evaluators.report.load.rows import Result, Values, replicates
from tracemark.evaluators.results.catalogue import Catalogue, fields_of
from tracemark.evaluators.results.wording import value_word
from tracemark.evaluators.stats.intervals import Estimate, between

UNCORRECTED, UNWATERMARKED = " †", "unwatermarked"
TOO_COSTLY, TOO_WEAK = "none within budget", ("strongest tried", "repeats beyond")
"""The `choice` of a row whose curve does not reach its budget, on either side."""
SHARES = ("auc", "accuracy", "tpr", "fpr", "distinct_bigrams", "_kept", "recovery", "accepted")


@dataclass(eq=False)
class LeaderboardEntry:
    """One method under one set of conditions, with a result for each seed."""

    results: list[Result]
    dependent: int = 0
    """Further seeds, which are left out since they share texts or models with these."""
    every_result: list[Result] = field(default_factory=list)
    """With reruns, and with seeds that are not independent."""
    name: str = ""
    standing: Values = field(default_factory=dict)
    """Its rank on its leaderboard, and its margin over the next."""
    secondary: bool = False
    """Another entry stands for its method, so it has figures but no rank, and enters no comparison."""

    @property
    def catalogue(self) -> Catalogue:
        return self.first.run.catalogue

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def competes(self) -> bool:
        """It is a method under test, and no control."""
        return self.first.competes

    @property
    def represents_method(self) -> bool:
        """It is the one entry by which its method is ranked."""
        return self.competes and not self.secondary

    @property
    def is_on_curve(self) -> bool:
        return self.first.is_on_curve

    @property
    def short_name(self) -> str:
        """Its name without its settings."""
        return self.name.removesuffix(UNCORRECTED).partition(" (")[0]

    @property
    def text_only(self) -> bool:
        """It is attribution's text-only baseline, which needs no trajectory."""
        return self.first.values.get("attribution") == "bag_of_tokens" and self.first.values["control"] != "self"

    @property
    def method_name(self) -> str:
        """Its method, whatever the detector and the settings."""
        values = self.first.values
        if values["experiment"] == "attribution":
            return " × ".join(filter(None, (values.get("feature"), values.get("attribution"))))
        name = values.get("watermark") or values["experiment"]
        if name == "none":
            name = UNWATERMARKED
        return f"{name}, from {values['source']}" if values.get("source") else name

    @property
    def detectors(self) -> str:
        """Its detector's name, or those that its seeds chose."""
        return " or ".join(sorted({value_word("detector", result.values.get("detector")) for result in self.results}))

    @property
    def dagger(self) -> str:
        """What follows its name if its rows predate a correction."""
        return UNCORRECTED if self.first.uncorrected else ""

    @property
    def best(self) -> bool:
        """It is first of several on its leaderboard, or is not significantly behind the first."""
        standing = self.standing
        return standing.get("separated_from_best") is False or (standing.get("rank") == 1 and "lead" in standing)

    @property
    def aliases(self) -> set[str]:
        """What a user may call it: its name without settings, and its method alone."""
        values = self.first.values
        return {self.short_name, *filter(None, [values.get("attribution") or values.get("watermark")])}

    def having(self, metric: str) -> list[Result]:
        """The replicates behind a figure. An added metric may be in only some seeds, or only in a rerun."""
        return self._having_added.get(metric, self.results)

    @property
    def sources(self) -> list[Result]:
        """Those behind any of its figures."""
        behind = (result for own in (self.results, *self._having_added.values()) for result in own)
        return list({(result.run.name, result.index): result for result in behind}.values())

    @cached_property
    def _having_added(self) -> dict[str, list[Result]]:
        found = {}
        for metric in self.catalogue.added:
            if own := [result for result in self.every_result if result.values.get(metric) is not None]:
                found[metric] = replicates(own)[0]
        return found

    @cached_property
    def _metric_of_field(self) -> dict[str, str]:
        """Of the added metrics that it has."""
        return {name: metric for metric in self._having_added for name in fields_of(metric)}

    @cached_property
    def means(self) -> Values:
        """Means over the seeds, of the bounds too: seeds share prompts, so averaging need not narrow an interval."""
        values = {name: _mean(self.results, name) for name in self.first.values}
        for metric, own in self._having_added.items():
            values |= {name: _mean(own, name) for name in fields_of(metric) if name in own[0].values}
            values[f"n_seeds_{metric}"] = len(own)
        choices = {result.values.get("choice") for result in self.results}
        if self.is_on_curve and (unreached := [each for each in (TOO_COSTLY, *TOO_WEAK) if each in choices]):
            values["choice"] = unreached[0]  # a mean reaches its budget only if every seed does
        return values | {"n_seeds": len(self.results), "n_dependent_seeds": self.dependent}

    @cached_property
    def values(self) -> Values:
        """`means`, with bounds that gain Student's error over keys or trained models, where those vary."""
        values, usual_clusters = dict(self.means), _clusters(self.results)
        for name in (name.removesuffix("_lo") for name in self.means if name.endswith("_lo")):
            if added := self._metric_of_field.get(name):
                results, (least, most) = self.having(added), self.catalogue.limits(added)
            else:
                results, (least, most) = self.results, _limits(name)
            clusters = _clusters(results) if added else usual_clusters
            bounds = [values.get(name + end) for end in ("", "_lo", "_hi")]
            if clusters.any() and None not in bounds:
                stated = Estimate(*np.array(bounds).tolist())
                reach = _error_between(results, name, clusters)
                values[f"{name}_lo"] = max(stated.value - math.hypot(stated.down, reach), least)
                values[f"{name}_hi"] = min(stated.value + math.hypot(stated.up, reach), most)
        if self.keys:
            values["n_keys"] = len(self.keys)
        return values

    @cached_property
    def keys(self) -> set[tuple[str | None, int]]:
        return {key for result in self.results for key in result.keys}

    def error_over_clusters(self, metric: str) -> float:
        """Half of Student's interval over keys or trained models, where its seeds' own bounds lack that."""
        return _error_between(self.results, metric, _clusters(self.results))

    def spread(self, metric: str) -> float | None:
        """The standard deviation over seeds."""
        column = [result.values.get(metric) for result in self.having(metric)]
        return None if len(column) < 2 or None in column else float(np.std(np.array(column), ddof=1))


def _mean(results: list[Result], name: str) -> Any:
    """None if any lacks it. Of counts it is the least, and of words the first."""
    column: list[Any] = [result.values.get(name) for result in results]
    if None in column:
        return None
    if all(each == column[0] for each in column) or isinstance(column[0], str):
        return column[0]
    return min(column) if name.startswith(("n_", "val/n_")) else float(np.mean(column))


def _error_between(results: list[Result], name: str, clusters: np.ndarray) -> float:
    figures = np.array([result.values[name] for result in results])
    return between(0.0, (figures - figures.mean()) / len(figures), clusters).up


def _clusters(results: list[Result]) -> np.ndarray:
    """Equal numbers for those that share their luck, unless their own bounds allow for it."""
    bounds_cover_keys = all(result.values.get("n_keys") for result in results)
    labels = [result.models if bounds_cover_keys else result.cluster for result in results]
    return np.array([labels.index(each) for each in labels])


def _limits(name: str) -> tuple[float, float]:
    if name.endswith(("change", "over_tokens")):
        return -1, 1
    return 0, 1 if any(part in name for part in SHARES) else math.inf
