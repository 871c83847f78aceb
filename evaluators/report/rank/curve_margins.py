"""One method's margin over another within a budget, where a TPR is read off a curve."""

import math
from itertools import product
from statistics import fmean

from scipy import special

from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.stats import curve_difference, intervals
from tracemark.evaluators.stats.comparison import LEAST_P, Difference
from tracemark.evaluators.stats.intervals import Estimate, Z


def margin_within_budget(first: LeaderboardEntry, second: LeaderboardEntry, metric: str) -> Difference:
    """Paired by prompt and key. Seeds share their prompts, so their bounds are averaged, and not narrowed.

    A row from elsewhere has no curve, and is compared unpaired.
    """
    if not (first.is_on_curve and second.is_on_curve):
        return _with_p_value(intervals.difference(_stated(first, metric), _stated(second, metric)))
    ours, theirs = _by_seed(first, metric), _by_seed(second, metric)
    if ours.keys() == theirs.keys():
        pairs = [(ours[seed], theirs[seed]) for seed in ours]
    else:
        pairs = list(product(ours.values(), theirs.values()))
    found = [curve_difference.difference(*pair) for pair in pairs]
    if len(found) == 1:
        return found[0]
    value = fmean(each.value for each in found)
    over_keys = math.hypot(first.error_over_clusters(metric), second.error_over_clusters(metric))
    down = math.hypot(fmean(each.down for each in found), over_keys)
    up = math.hypot(fmean(each.up for each in found), over_keys)
    return _with_p_value(Estimate(value, value - down, value + up))


def _by_seed(entry: LeaderboardEntry, metric: str) -> dict[str, str]:
    return {result.seed_id: packed for result in entry.results if (packed := result.resamples(metric))}


def _stated(entry: LeaderboardEntry, metric: str) -> Estimate:
    return Estimate(*(entry.values[metric + end] for end in ("", "_lo", "_hi")))


def _with_p_value(found: Estimate) -> Difference:
    inward = max(found.down if found.value > 0 else found.up, 1 / curve_difference.LEVELS)
    p_value = max(2 * float(special.ndtr(-Z * abs(found.value) / inward)), LEAST_P)
    return Difference(found.value, max(found.low, -1), min(found.high, 1), p_value)
