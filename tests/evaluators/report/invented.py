"""Runs with chosen scores."""

import numpy as np

from tracemark.evaluators.results.files import write_results
from tracemark.evaluators.results.rows import Measured, Outcome, Row, RowKey
from tracemark.evaluators.stats.intervals import fields
from tracemark.evaluators.stats.sample_values import SampleValues, weighted_mean
from tracemark.evaluators.stats.score_metrics import evaluate
from tracemark.evaluators.stats.scores import Scores

NASTY = "=</script><script>window.ran=1</script><img src=x onerror=window.ran=1>&%$#_{}~^\\"


def noisy(lead, seed, count=60):
    return np.random.default_rng(seed).normal(size=2 * count) + lead * (np.arange(2 * count) < count)


def measured(values, higher_is_better=True, version="a", title="mine", weights=None, keys=None):
    """A metric's value for each prompt."""
    about = {"title": title, "higher_is_better": higher_is_better, "version": version, "limits": [None, None]}
    weights = np.ones(len(values)) if weights is None else np.array(weights, float)
    return Measured(about, SampleValues(range(len(values)), np.array(values, float), weights, keys))


def invented(
    folder,
    name,
    values,
    seed=0,
    method=None,
    conditions=None,
    seeds=None,
    metrics=None,
    own=None,
    config=None,
    **labels,
):
    """Writes a run whose one row has the given scores: the positives' first, then as many negatives'.

    `own` holds its declared metrics, by name.
    """
    half = len(values) // 2
    scores = Scores([*range(half)] * 2, np.arange(2 * half) < half, np.array(values, float))
    shared = {"experiment": "attribution", "feature": None, "attribution": name, "control": None, "access": "text"}
    if labels.get("experiment") == "watermark":
        shared = {"watermark": name, "detector": "exact", "attack": "none"}
    arm = RowKey(conditions or {}, {"kind": name, **(method or {})}, {"seed": seed, **(seeds or {})})
    row = Row(shared | evaluate(scores, None, "exact") | labels | (metrics(scores) if metrics else {}), scores, arm)
    row.measured = own or {}
    for metric, each in row.measured.items():
        row.values |= fields(metric, weighted_mean(each.samples)) | {f"n_{metric}": len(each.samples.ids)}
    write_results(folder, Outcome([row]), [], config or {}, {})
    return row.values
