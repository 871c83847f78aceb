"""Reports of frontiers, on curves that are fitted to chosen scores and costs."""

import csv
import math
from pathlib import Path

import pytest

import tracemark
from tests.evaluators.report.invented import LABELS, PROMPTS, RATE, invented_curve
from tests.evaluators.report.pdflatex import compiled
from tracemark.evaluators.report.job import write_job_report
from tracemark.evaluators.report.load.runs import finished_runs
from tracemark.evaluators.report.rank.leaderboards import leaderboards
from tracemark.evaluators.report.render.curve_charts import curve_charts
from tracemark.evaluators.results.curves import CURVES, write_curves
from tracemark.evaluators.results.files import write_results
from tracemark.evaluators.results.rows import Outcome
from tracemark.evaluators.stats.curve_difference import difference

BUDGETS = (0.05, 0.25, 2.0)

pytestmark = pytest.mark.usefixtures("invent", "no_pictures")


def job(name, power, seed=0, detector="exact"):
    """Writes one watermark's curve, and returns its resamples at 0.25."""
    folder, (rows, curves) = Path(f"runs/{name}{seed}"), invented_curve(name, power, BUDGETS, seed, detector=detector)
    write_results(folder, Outcome(rows), [], {}, {})
    write_curves(folder / CURVES, curves)
    (curve,) = curves.values()
    return curve.fits[RATE].resamples_at(0.25)


def leaderboard_at(budget, baseline="dgmark"):
    found = leaderboards(finished_runs("runs")[0], baseline=baseline)
    return next(each for each in found if each.conditions["budget"] == budget)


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
    assert low.count("| not reached |") == 2 and high.count("4 (strongest tried)") == 2 and high.count("≥") >= 3
    assert "From release 0.2" in old and "mine" not in old
    assert "kl 0.25" in tracemark.paper_table(["runs/mine0", "runs/dgmark0"], "budget", format="markdown")


def test_seeds_are_one_entry_whichever_detector_they_chose_and_their_bounds_are_not_narrowed():
    pairs = [(job("mine", 0.8, seed, name), job("dgmark", 0.6, seed)) for seed, name in enumerate(("exact", "other"))]
    each = [difference(*pair) for pair in pairs]
    best, _ = leaderboard_at(0.25).entries
    assert best.name == "mine, exact test or other" and len(best.results) == 2
    assert best.standing["over_baseline_lo"] == pytest.approx((each[0].low + each[1].low) / 2)
    chart = next(curve_charts(leaderboards(finished_runs("runs")[0])))
    assert sorted(series.name for series in chart.series) == [
        f"{name} (seed={seed})" for name in ("dgmark", "mine") for seed in (0, 1)
    ]
    assert chart.budgets == list(BUDGETS) and chart.unwatermarked == 0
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
