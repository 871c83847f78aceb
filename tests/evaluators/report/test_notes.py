"""A table's notes are about its own figures. Advice goes to the terminal."""

import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import tracemark
from tests.evaluators.report.invented import measured, noisy
from tests.evaluators.stats.test_metrics import scores
from tests.releases import FIXTURE
from tracemark.bench.watermarks.keys import Key, public_key
from tracemark.evaluators.experiments.watermark.detection import RETOKENISED
from tracemark.evaluators.experiments.watermark.from_file import FROM_THE_TEST
from tracemark.evaluators.stats.score_metrics import evaluate


@pytest.fixture(autouse=True)
def no_plotly(monkeypatch):
    monkeypatch.setattr("plotly.offline.get_plotlyjs", str)


def reported(command):
    reply = command("report", "runs", "--no-figures")
    return reply, {file.name: file.read_text() for file in Path("runs/report").iterdir() if file.is_file()}


@pytest.mark.parametrize(
    ("note", "advice"), [(None, "keys=16"), (RETOKENISED, "attack.unit=id"), (FROM_THE_TEST, "split=calibration")]
)
def test_advice_goes_to_the_terminal_and_into_no_table(invent, command, note, advice):
    invent("a", noisy(2, 0), experiment="watermark", seeds={"key": "k"}, note=note)
    table = command("table", "runs")
    reply, files = reported(command)
    assert advice in table.err and advice in reply.err
    for text in (table.out, files["leaderboard.tex"], files["leaderboard.md"], files["report.html"]):
        assert advice not in text and "Only one key" in text and (note or "")[:20] in text


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({"metrics": "tpr_at_1pct"}, ["1%"]),
        ({"metrics": "tpr_at_10pct"}, []),
        ({"metrics": "auc"}, []),
        ({"metrics": "tpr_at_1pct", "error": "none"}, []),
    ],
)
def test_a_table_speaks_only_of_the_bounds_that_it_shows(invent, options, rates):
    measured = partial(evaluate, calibration=scores([], range(100)), source="calibration")
    why = "TPR has no lower bound at 0.1% FPR (it needs 3688 negatives) or 1% FPR (it needs 368 negatives)"
    invent("a", noisy(2, 0), experiment="watermark", metrics=lambda test: measured(test) | {"unbounded": why})
    text = tracemark.paper_table("runs", format="markdown", **options)
    assert [rate for rate in ("10%", "1%", "0.1%") if f"threshold for {rate} FPR," in text] == rates


def test_a_note_on_thresholds_or_stars_is_left_out_of_a_table_without_them(invent):
    for seed, name in enumerate("ab"):
        invent(name, noisy(2, seed), experiment="watermark", note=f"made so; {FROM_THE_TEST}", ppl=20.0)
    rates, quality = (tracemark.paper_table("runs", metrics=each, baseline="a") for each in ("tpr_at_1pct", "ppl"))
    assert "its test lines" in rates and "Holm" in rates
    assert "its test lines" not in quality and "Holm" not in quality and "made so." in quality


def test_a_table_counts_the_unscored_texts_behind_it(invent):
    values = noisy(2, 0)
    values[[0, 100, 101]] = float("nan")
    invent("a", values, experiment="watermark")
    said = "could not be scored: 1 of 60 positives, which count as missed; 2 of 60 negatives, which are left out."
    assert said in tracemark.paper_table("runs", format="markdown")


def test_pages_tables_and_frames_say_which_runs_used_the_public_key(invent, command):
    invent("own", noisy(1, 0), experiment="watermark", seeds={"key": Key("mine").fingerprint})
    invent("gta", noisy(1, 0))
    assert "public benchmark key" not in "".join(reported(command)[1].values())
    invent("open", noisy(2, 0), experiment="watermark", seeds={"key": public_key().fingerprint})
    files = reported(command)[1]
    for text in (tracemark.paper_table("runs"), files["report.html"], files["leaderboard.md"]):
        assert "Measured under the public benchmark key. (This applies to open, " in text
    assert list(tracemark.load_results("runs").public_key) == [False, None, True]
    board = pd.read_csv("runs/report/leaderboard.csv")
    assert dict(zip(board.watermark, board.public_key, strict=True)).items() >= {("own", False), ("open", True)}


def test_so_do_those_of_the_first_releases_runs():
    shutil.copytree(FIXTURE / "runs" / "watermark", "runs")
    assert tracemark.load_results("runs").public_key.all()
    assert "public benchmark key" in tracemark.paper_table("runs")


def test_a_metric_that_can_rank_nothing_is_refused(invent, command):
    invent("a", noisy(1, 0), metrics=lambda test: evaluate(test, None, "test_roc"))
    assert "no method here has tpr_at_0p1pct" in command("report", "runs", "--rank-by", "tpr_at_0p1pct").error


def test_a_note_on_one_column_names_it(invent):
    for attack, notice in (("none", None), ("delete", "7 of 12 answers loop")):
        invent(
            "kgw", noisy(2, 0), experiment="watermark", attack=attack, conditions={"attack.kind": attack}, notice=notice
        )
    assert "7 of 12 answers loop. (This applies to kgw, exact test, under delete.)" in tracemark.paper_table(
        "runs", "attack", format="markdown"
    )


def test_a_baseline_without_the_ranking_metric_is_refused(invent, command):
    invent("kgw", noisy(2, 0), experiment="watermark")
    invent("mine", noisy(2, 1), experiment="watermark", own={"bits": measured(range(60))})
    reply = command("report", "runs", "--rank-by", "bits", "--baseline", "kgw", "--no-figures")
    assert "the baseline kgw has no bits" in reply.error
