"""Runs with chosen scores."""

import numpy as np

from tracemark.evaluators.results.curves import StoredCurve, StoredFit, budget_key
from tracemark.evaluators.results.files import write_results
from tracemark.evaluators.results.rows import Measured, Outcome, Row, RowKey
from tracemark.evaluators.stats.curve import fit_curve
from tracemark.evaluators.stats.curve_difference import pack
from tracemark.evaluators.stats.curve_draws import Answers, Costs
from tracemark.evaluators.stats.intervals import Estimate, fields
from tracemark.evaluators.stats.sample_values import SampleValues, weighted_mean
from tracemark.evaluators.stats.score_metrics import evaluate
from tracemark.evaluators.stats.scores import Scores

NASTY = "=</script><script>window.ran=1</script><img src=x onerror=window.ran=1>&%$#_{}~^\\"
PROMPTS, RATE = 100, "tpr_at_1pct"
LABELS = {"model": "tiny", "data": "builtin", "length": "t8", "attack": "none", "negatives": "unmarked"}
CHOICES = {"too_costly": "none within budget", "reached": "on the curve", "too_weak": "strongest tried"}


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


def invented_curve(name, power, budgets, seed=0, conditions=None, cost=0.1, **labels):
    """The rows and the stored curve of a watermark whose KL is `cost` times its strength."""
    ids, noise, curve_id = list(range(PROMPTS)), np.random.default_rng(seed), f"{name} {conditions}"
    shared = LABELS | {"watermark": name, "detector": "exact", "detector_choice": "cross-fitted", "budget_on": "kl"}
    shared |= {"curve": curve_id, "threshold_source": "exact"} | labels
    ladder, rows, seeds = [], [], {"seed": seed, "key": "k"}
    for strength in (1, 2, 4):
        values = np.append(noise.normal(power * strength, 1, PROMPTS), np.zeros(PROMPTS))
        scores = Scores(ids * 2, np.arange(2 * PROMPTS) < PROMPTS, values, np.arange(2 * PROMPTS) % 10)
        ladder.append(Answers(strength, scores, Costs(ids, noise.normal(strength * cost, 0.01, PROMPTS)), 2))
        own = shared | evaluate(scores, None, "exact") | {"experiment": "strengths", "strength": strength}
        rows.append(Row(own, scores, RowKey(conditions or {}, {"kind": name, "watermark.strength": strength}, seeds)))
    curve, resamples = fit_curve(ladder, None), {}
    for budget in budgets:
        reading, strongest = curve.at(budget), curve.points[-1].tpr
        if reading.status == "too_weak":
            reading = type(reading)(**vars(reading) | {"tpr": Estimate(strongest.value, *reading.bounds)})
        own = {"experiment": "watermark", "budget": budget, "choice": CHOICES[reading.status], "n_keys": 10}
        own |= fields(RATE, reading.tpr) | {"strength": reading.strength or 4}
        rows.append(Row(shared | own, key=RowKey(conditions or {}, {"kind": name}, seeds)))
        resamples[budget_key(budget)] = pack(reading)
    points = [fields("cost", each.cost) | fields("tpr", each.tpr) for each in curve.points]
    band = [{"cost": at} | fields("tpr", tpr) for at, tpr in curve.band(7)]
    return rows, {curve_id: StoredCurve("kl", {}, {RATE: StoredFit(points, band, resamples)})}
