"""Reports of frontiers, on curves that are fitted to chosen scores and costs."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest

import tracemark
from tests.evaluators.report.pdflatex import compiled
from tracemark.evaluators.report.job import write_job_report
from tracemark.evaluators.report.load.runs import finished_runs
from tracemark.evaluators.report.rank.leaderboards import leaderboards
from tracemark.evaluators.report.render.curve_charts import curve_charts
from tracemark.evaluators.results.curves import CURVES, StoredCurve, StoredFit, budget_key, write_curves
from tracemark.evaluators.results.files import write_results
from tracemark.evaluators.results.rows import Outcome, Row, RowKey
from tracemark.evaluators.stats.curve import fit_curve
from tracemark.evaluators.stats.curve_difference import difference, pack
from tracemark.evaluators.stats.curve_draws import Answers, Costs
from tracemark.evaluators.stats.intervals import Estimate, fields
from tracemark.evaluators.stats.score_metrics import evaluate
from tracemark.evaluators.stats.scores import Scores

PROMPTS, BUDGETS, RATE = 100, (0.05, 0.25, 2.0), "tpr_at_1pct"
LABELS = {"model": "tiny", "data": "builtin", "length": "t8", "attack": "none", "negatives": "unmarked"}
CHOICES = {"too_costly": "none within budget", "reached": "on the curve", "too_weak": "strongest tried"}

pytestmark = pytest.mark.usefixtures("invent", "no_pictures")


def job(name, power, seed=0, detector="exact"):
    """Writes a frontier of one watermark, whose KL is a tenth of its strength. Returns its resamples at 0.25."""
    folder, ids, noise = Path(f"runs/{name}{seed}"), list(range(PROMPTS)), np.random.default_rng(seed)
    shared = LABELS | {"watermark": name, "detector": detector, "detector_choice": "cross-fitted", "budget_on": "kl"}
    shared |= {"curve": name, "threshold_source": "exact"}
    ladder, rows, seeds = [], [], {"seed": seed, "key": "k"}
    for strength in (1, 2, 4):
        values = np.append(noise.normal(power * strength, 1, PROMPTS), np.zeros(PROMPTS))
        scores = Scores(ids * 2, np.arange(2 * PROMPTS) < PROMPTS, values, np.arange(2 * PROMPTS) % 10)
        ladder.append(Answers(strength, scores, Costs(ids, noise.normal(strength / 10, 0.01, PROMPTS)), 2))
        own = shared | evaluate(scores, None, "exact") | {"experiment": "strengths", "strength": strength}
        rows.append(Row(own, scores, RowKey({}, {"kind": name, "watermark.strength": strength}, seeds)))
    curve, resamples = fit_curve(ladder, None), {}
    for budget in BUDGETS:
        reading, strongest = curve.at(budget), curve.points[-1].tpr
        if reading.status == "too_weak":
            reading = type(reading)(**vars(reading) | {"tpr": Estimate(strongest.value, *reading.bounds)})
        own = {"experiment": "watermark", "budget": budget, "choice": CHOICES[reading.status], "n_keys": 10}
        own |= fields(RATE, reading.tpr) | {"strength": reading.strength or 4}
        rows.append(Row(shared | own, key=RowKey({}, {"kind": name}, seeds)))
        resamples[budget_key(budget)] = pack(reading)
    points = [fields("cost", each.cost) | fields("tpr", each.tpr) for each in curve.points]
    band = [{"cost": cost} | fields("tpr", tpr) for cost, tpr in curve.band(3)]
    write_results(folder, Outcome(rows), [], {}, {})
    write_curves(folder / CURVES, {name: StoredCurve("kl", {}, {RATE: StoredFit(points, band, resamples)})})
    return resamples[budget_key(0.25)]


def board_at(budget, baseline="dgmark"):
    boards = leaderboards(finished_runs("runs")[0], baseline=baseline)
    return next(each for each in boards if each.conditions["budget"] == budget)


def test_jobs_are_compared_at_each_budget_by_their_curves_and_apart_from_an_earlier_frontier(command, invent):
    ours, theirs = job("mine", 1.2), job("dgmark", 0.6)
    invent("old", [9] * 9 + [0] * 9, experiment="watermark", budget=0.25, choice="chosen", strength=1, **LABELS)
    assert command("report", "runs", "--baseline", "dgmark").code == 0
    records = list(csv.DictReader(Path("runs/report/leaderboard.csv").read_text().splitlines()))
    middle = {each["watermark"]: each for each in records if each["budget"] == "0.25"}
    expected = difference(ours, theirs)
    assert [float(middle["mine"][f"over_baseline{end}"]) for end in ("", "_lo", "_hi")] == pytest.approx(
        [expected.value, expected.low, expected.high]
    )
    assert (middle["mine"]["significant"], middle["mine"]["n_keys"]) == ("True", "10")
    assert middle["old"]["rank"] == "1" and middle["old"]["board"] != middle["mine"]["board"]
    assert not any(each["rank"] for each in records if each["experiment"] == "strengths")

    sections = Path("runs/report/leaderboard.md").read_text().split("### ")[1:]
    low, high, old = (
        next(each for each in sections if words in each.splitlines()[0]) for words in ("0.05 nats", "2 nats", "chosen")
    )
    assert low.count("| not reached |") == 2 and high.count("4 (not reached)") == 2 and high.count("≥") >= 3
    assert "From release 0.2" in old and "mine" not in old
    assert "kl 0.25" in tracemark.paper_table(["runs/mine0", "runs/dgmark0"], "budget", format="markdown")


def test_seeds_are_one_entry_whichever_detector_they_chose_and_their_bounds_are_not_narrowed():
    pairs = [(job("mine", 0.8, seed, name), job("dgmark", 0.6, seed)) for seed, name in enumerate(("exact", "other"))]
    each = [difference(*pair) for pair in pairs]
    best, _ = board_at(0.25).entries
    assert best.name == "mine, exact or other" and len(best.results) == 2
    assert best.standing["over_baseline_lo"] == pytest.approx((each[0].low + each[1].low) / 2)
    chart = next(curve_charts(leaderboards(finished_runs("runs")[0])))
    assert sorted(series.name for series in chart.series) == [
        f"{name} (seed={seed})" for name in ("dgmark", "mine") for seed in (0, 1)
    ]
    assert chart.budgets == list(BUDGETS) and chart.reference == (0, 0.01)
    for series in chart.series:
        assert series.x == pytest.approx([0.1, 0.2, 0.4], abs=0.005)
        assert series.x_high[0] - series.x_low[0] == pytest.approx(2 * 1.96 * 0.01 / math.sqrt(PROMPTS), rel=0.4)


def test_a_run_that_lost_its_curves_is_damaged():
    job("mine", 1), job("dgmark", 1)
    Path("runs/mine0", CURVES).unlink()
    assert [(each.job, each.status) for each in finished_runs("runs")[1]] == [("runs/mine0", "damaged")]


def test_a_jobs_tables_compile():
    job("my_mark", 1)
    write_job_report(Path("runs/my_mark0"), Path("out"))
    assert len(list(Path("out").glob("*.png"))) == 1
    text = compiled(Path("out/budgets_narrow.tex").read_text(), 3.25)
    assert "not reached" in text and "≥" in text
