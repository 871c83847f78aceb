"""One method under one set of conditions, averaged over its seeds and keys."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from tracemark.evaluators.report.load.rows import Result, Values
from tracemark.evaluators.stats.auc import Auc, auc, mean_auc
from tracemark.evaluators.stats.comparison import ComparedMethod
from tracemark.evaluators.stats.intervals import Estimate, Influences, between
from tracemark.evaluators.stats.rate_difference import Outcomes

UNCORRECTED = " †"
SHARES = ("auc", "accuracy", "tpr", "fpr", "distinct_bigrams", "_kept", "recovery", "accepted")


@dataclass(eq=False)
class LeaderboardEntry:
    """One method under one set of conditions, with a result for each seed."""

    results: list[Result]
    dependent: int = 0
    """Further seeds, which are left out since they share texts or models with these."""
    name: str = ""
    standing: Values = field(default_factory=dict)
    """Its rank on its leaderboard, and its lead over the next."""
    secondary: bool = False
    """Another entry stands for its method, so it has figures but no rank, and enters no comparison."""

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def competes(self) -> bool:
        """It is a method under test, and no control."""
        values = self.first.values
        unmarked = values["experiment"] != "attribution" and values.get("watermark") == "none"
        return not unmarked and values.get("control") != "self" and not self.text_only

    @property
    def represents_method(self) -> bool:
        """It is the one entry by which its method is ranked."""
        return self.competes and not self.secondary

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
            name = "unmarked"
        return f"{name}, from {values['source']}" if values.get("source") else name

    @property
    def dagger(self) -> str:
        """What follows its name if its rows predate a correction."""
        return UNCORRECTED if self.first.uncorrected else ""

    @property
    def best(self) -> bool:
        """It leads others on its leaderboard, or is not separated from the one that does."""
        standing = self.standing
        return standing.get("separated_from_best") is False or (standing.get("rank") == 1 and "lead" in standing)

    @property
    def aliases(self) -> set[str]:
        """What a user may call it: its name without settings, and its method alone."""
        values = self.first.values
        return {self.short_name, *filter(None, [values.get("attribution") or values.get("watermark")])}

    @cached_property
    def means(self) -> Values:
        """Means over the seeds, of the bounds too: seeds share prompts, so averaging need not narrow an interval."""
        values = dict(self.first.values)
        for name in values:
            column: list[Any] = [result.values.get(name) for result in self.results]
            if None in column:
                values[name] = None
            elif any(each != column[0] for each in column) and not isinstance(column[0], str):
                values[name] = min(column) if name.startswith("n_") else float(np.mean(column))
        return values | {"n_seeds": len(self.results), "n_dependent_seeds": self.dependent}

    @cached_property
    def values(self) -> Values:
        """`means`, with bounds that gain Student's error over keys or trained models, where those vary."""
        values, own = dict(self.means), [result.cluster for result in self.results]
        bounds_cover_keys = all(result.values.get("n_keys") for result in self.results)
        labels = [models if bounds_cover_keys else (key, models) for key, models in own]
        clusters = np.array([labels.index(each) for each in labels])
        for name in (name.removesuffix("_lo") for name in self.means if name.endswith("_lo")):
            bounds = [values.get(name + end) for end in ("", "_lo", "_hi")]
            if clusters.any() and None not in bounds:
                stated = Estimate(*np.array(bounds).tolist())
                influences = np.array([result.values[name] - stated.value for result in self.results]) / len(clusters)
                reach, (least, most) = between(stated.value, influences, clusters).up, _limits(name)
                values[f"{name}_lo"] = max(stated.value - math.hypot(stated.down, reach), least)
                values[f"{name}_hi"] = min(stated.value + math.hypot(stated.up, reach), most)
        if self.keys:
            values["n_keys"] = len(self.keys)
        return values

    @cached_property
    def keys(self) -> set[tuple[str | None, int]]:
        return {key for result in self.results for key in result.keys}

    def side(self, metric: str) -> ComparedMethod:
        """What each prompt and each cluster adds to the metric, on average over the seeds."""
        parts: list[tuple[Result, float, Influences]] = []
        prompts: Auc | Outcomes
        if metric == "auc":
            aucs = [(result, found) for result in self.results if result.scores and (found := auc(result.scores))]
            prompts, parts = (
                mean_auc([each for _, each in aucs]),
                [(r, each.value, each.influences) for r, each in aucs],
            )
        else:
            by_prompt = defaultdict(list)
            for result in self.results:
                names, hits = result.outcomes(metric)
                influences = (hits - hits.mean()) / len(hits)
                parts.append((result, hits.mean(), dict(zip(map(str, names), influences.tolist(), strict=True))))
                for name, hit in zip(names, hits.tolist(), strict=True):
                    by_prompt[str(name)].append(hit)
            stated = Estimate(*(self.means[metric + end] for end in ("", "_lo", "_hi")))
            prompts = Outcomes({name: fmean(own) for name, own in by_prompt.items()}, stated)
        clusters: dict[Hashable, float] = defaultdict(float)
        clusters_of_prompt, mean = defaultdict(set), fmean(value for _, value, _ in parts)
        for result, value, own in parts:
            for name, pull in own.items():
                cluster = result.key_of(name), result.models
                clusters_of_prompt[name].add(cluster)
                clusters[cluster] += (pull + (value - mean) / len(own)) / len(parts)
        return ComparedMethod(prompts, dict(clusters), any(len(each) > 1 for each in clusters_of_prompt.values()))

    def worst_key(self, metric: str) -> float | None:
        """The lowest of a rate among several keys."""
        if self.values.get("n_keys", 1) < 2 or self.values.get(metric) is None:
            return None
        by_key = defaultdict(list)
        for result in self.results:
            for name, hit in zip(*result.outcomes(metric), strict=True):
                by_key[result.key_of(str(name))].append(hit)
        return min(map(fmean, by_key.values()))

    def spread(self, metric: str) -> float | None:
        """The standard deviation over seeds."""
        column = [result.values.get(metric) for result in self.results]
        return None if len(column) < 2 or None in column else float(np.std(np.array(column), ddof=1))


def _limits(name: str) -> tuple[float, float]:
    if name.endswith(("change", "over_tokens")):
        return -1, 1
    return 0, 1 if any(part in name for part in SHARES) else math.inf
