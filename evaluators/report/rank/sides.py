"""An entry as one side of a paired comparison: what each prompt, key and trained model adds to its figure."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from tracemark.evaluators.report.load.rows import Result
from tracemark.evaluators.report.rank.curve_margins import margin_within_budget
from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.results.catalogue import RATES_OF_SCORES
from tracemark.evaluators.stats.auc import auc, mean_auc
from tracemark.evaluators.stats.comparison import ComparedMethod, Difference, Prompts, lead
from tracemark.evaluators.stats.intervals import Estimate, Influences, numbered
from tracemark.evaluators.stats.mean_difference import Mean
from tracemark.evaluators.stats.rate_difference import Outcomes

RATES = (*RATES_OF_SCORES, "task_accuracy")
Key = tuple[str | None, int]
Margin = Callable[[LeaderboardEntry, LeaderboardEntry], Difference]


class Seed(NamedTuple):
    """One result's figure, with each prompt's part in its error, and each prompt's key."""

    result: Result
    value: float
    influences: Influences
    keys: dict[str, Key]


def can_be_paired(entry: LeaderboardEntry, metric: str) -> bool:
    """Its runs keep each prompt's value, or their curves' resamples."""
    if entry.is_on_curve:
        return all(result.resamples(metric) for result in entry.results)
    return metric in ("auc", *RATES) or all(result.sample_values(metric) for result in entry.having(metric))


def margins_in(metric: str) -> Margin:
    """The paired test of one entry against another."""
    side_of = cache(lambda entry: side(entry, metric))

    def tested(first: LeaderboardEntry, second: LeaderboardEntry) -> Difference:
        if first.is_on_curve or second.is_on_curve:
            return margin_within_budget(first, second, metric)
        return lead(side_of(first), side_of(second))

    return tested


def side(entry: LeaderboardEntry, metric: str) -> ComparedMethod:
    """On average over the seeds. A metric for which lower is better is negated, so that more is better."""
    if metric == "auc":
        prompts, seeds = _of_auc(entry)
    elif metric in RATES:
        prompts, seeds = _of_rate(entry, metric)
    else:
        prompts, seeds = _of_mean(entry, metric)
    clusters: dict[Hashable, float] = defaultdict(float)
    clusters_of_prompt, mean = defaultdict(set), fmean(seed.value for seed in seeds)
    for seed in seeds:
        models = seed.result.models
        for name, pull in seed.influences.items():
            cluster = seed.keys[name], models
            clusters_of_prompt[name].add(cluster)
            clusters[cluster] += (pull + (seed.value - mean) / len(seed.influences)) / len(seeds)
    return ComparedMethod(prompts, dict(clusters), any(len(each) > 1 for each in clusters_of_prompt.values()))


def worst_key(entry: LeaderboardEntry, metric: str) -> float | None:
    """The worst of its figures under each of several keys."""
    if metric == "auc" or entry.values.get("n_keys", 1) < 2 or entry.values.get(metric) is None:
        return None
    if entry.is_on_curve or not can_be_paired(entry, metric):
        return None
    by_key = defaultdict(list)
    for result in entry.having(metric):
        if metric in RATES:
            for name, hit in zip(*result.outcomes(metric), strict=True):
                by_key[result.key_of(str(name))].append((hit, 1.0))
        else:
            for sample in _samples(result, metric):
                by_key[sample.key].append((sample.value, sample.weight))
    figures = [fmean(*zip(*own, strict=True)) for own in by_key.values()]
    return min(figures, key=lambda figure: entry.catalogue.sign(metric) * figure)


class _Sample(NamedTuple):
    prompt: str
    value: float
    weight: float
    key: Key


def _samples(result: Result, metric: str) -> list[_Sample]:
    """Those that have any weight."""
    found = result.sample_values(metric)
    assert found
    prompts = list(map(str, found.prompts or found.ids))
    if found.keys is None:
        keys = list(map(result.key_of, prompts))
    else:
        keys = [(result.arm["seeds"].get("key"), index) for index in found.keys.tolist()]
    samples = map(_Sample, prompts, found.values.tolist(), found.weights.tolist(), keys)
    return [sample for sample in samples if sample.weight]


def _seed(result: Result, value: float, influences: Influences) -> Seed:
    return Seed(result, value, influences, {name: result.key_of(name) for name in influences})


def _of_auc(entry: LeaderboardEntry) -> tuple[Prompts, list[Seed]]:
    aucs = [(result, found) for result in entry.results if result.scores and (found := auc(result.scores))]
    return mean_auc([each for _, each in aucs]), [_seed(result, each.value, each.influences) for result, each in aucs]


def _of_rate(entry: LeaderboardEntry, metric: str) -> tuple[Prompts, list[Seed]]:
    by_prompt, seeds = defaultdict(list), []
    for result in entry.results:
        names, hits = result.outcomes(metric)
        influences = (hits - hits.mean()) / len(hits)
        seeds.append(_seed(result, hits.mean(), dict(zip(map(str, names), influences.tolist(), strict=True))))
        for name, hit in zip(names, hits.tolist(), strict=True):
            by_prompt[str(name)].append(hit)
    stated = Estimate(*(entry.means[metric + end] for end in ("", "_lo", "_hi")))
    return Outcomes({name: fmean(own) for name, own in by_prompt.items()}, stated), seeds


def _of_mean(entry: LeaderboardEntry, metric: str) -> tuple[Prompts, list[Seed]]:
    sign, results = entry.catalogue.sign(metric), entry.having(metric)
    by_prompt, influences, seeds, is_rate = defaultdict(list), defaultdict[str, float](float), [], True
    for result in results:
        samples = _samples(result, metric)
        names, groups = numbered([sample.prompt for sample in samples])
        values = sign * np.array([sample.value for sample in samples])
        weights = np.array([sample.weight for sample in samples])
        mean = float(np.average(values, weights=weights))
        pulls = np.bincount(groups, (values - mean) * weights / weights.sum()).tolist()
        own = (np.bincount(groups, values * weights) / np.bincount(groups, weights)).tolist()
        for name, pull, value in zip(names, pulls, own, strict=True):
            influences[name] += pull / len(results)
            by_prompt[name].append(value)
        keys = {sample.prompt: sample.key for sample in samples}
        seeds.append(Seed(result, mean, dict(zip(names, pulls, strict=True)), keys))
        is_rate &= _are_outcomes(samples) and len(samples) == len(names) == len(seeds[0].influences) == len(by_prompt)
    means = {name: fmean(own) for name, own in by_prompt.items()}
    return Mean(fmean(seed.value for seed in seeds), means, dict(influences), is_rate), seeds


def _are_outcomes(samples: Sequence[_Sample]) -> bool:
    return all(sample.value in (0, 1) and sample.weight == samples[0].weight for sample in samples)
