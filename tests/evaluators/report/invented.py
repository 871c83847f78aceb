"""Runs with chosen scores."""

import numpy as np

from tracemark.evaluators.results.files import write_results
from tracemark.evaluators.results.rows import Outcome, Row, RowKey
from tracemark.evaluators.stats.score_metrics import evaluate
from tracemark.evaluators.stats.scores import Scores

NASTY = "=</script><script>window.ran=1</script><img src=x onerror=window.ran=1>&%$#_{}~^\\"


def noisy(lead, seed, count=60):
    return np.random.default_rng(seed).normal(size=2 * count) + lead * (np.arange(2 * count) < count)


def invented(folder, name, values, seed=0, method=None, conditions=None, seeds=None, metrics=None, **labels):
    """Writes a run whose one row has the given scores: the positives' first, then as many negatives'."""
    half = len(values) // 2
    scores = Scores([*range(half)] * 2, np.arange(2 * half) < half, np.array(values, float))
    shared = {"experiment": "attribution", "feature": None, "attribution": name, "control": None, "access": "text"}
    if labels.get("experiment") == "watermark":
        shared = {"watermark": name, "detector": "exact", "attack": "none"}
    arm = RowKey(conditions or {}, {"kind": name, **(method or {})}, {"seed": seed, **(seeds or {})})
    row = Row(shared | evaluate(scores, None, "exact") | labels | (metrics(scores) if metrics else {}), scores, arm)
    write_results(folder, Outcome([row]), [], {}, {})
    return row.values
