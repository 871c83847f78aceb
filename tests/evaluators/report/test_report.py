import json
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.evaluators.report.invented import noisy
from tests.releases import FIXTURE
from tracemark import load_results
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.report.load.runs import find_runs
from tracemark.evaluators.report.rank.leaderboards import leaderboards
from tracemark.evaluators.report.render.charts import charts
from tracemark.evaluators.report.render.conclusions import conclusions
from tracemark.evaluators.report.render.leaderboard_table import leaderboard_table
from tracemark.evaluators.report.render.published import published_tables
from tracemark.evaluators.results.corrections import CORRECTIONS, Correction
from tracemark.evaluators.results.files import write_results
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.stats.score_metrics import calibrated, evaluate
from tracemark.evaluators.stats.scores import Scores, roc


def ranked():
    return leaderboards(find_runs("runs", whole=True)[0])


def test_seeds_are_averaged_and_a_rerun_or_an_idle_seed_counts_once(invent):
    runs = [noisy(1, seed) for seed in range(3)]
    for seed, values in (*enumerate(runs), (0, runs[0]), (7, runs[1])):
        invent("a", values, seed)
    (entry,) = ranked()[0].entries
    aucs = [roc_auc_score(np.arange(120) < 60, values) for values in runs]
    assert (entry.values["n_seeds"], entry.values["n_positive"]) == (3, 60)
    assert (entry.values["auc"], entry.spread("auc")) == pytest.approx((np.mean(aucs), np.std(aucs, ddof=1)))


@pytest.mark.parametrize(("variants", "kept"), [("reference+independent", [0, 2]), ("reference+checkpoint", [0, 1, 2])])
def test_seeds_that_share_a_model_are_not_replicates(invent, variants, kept):
    conditions = {"scenario.variants": variants, "trainer.max_steps": 8}
    for seed in (1, 0, 2):
        invent("a", noisy(1, seed), conditions=conditions, seeds={"trainer.seed": seed, "data.seed": 0})
    (leaderboard,) = ranked()
    assert [result.arm["seeds"]["trainer.seed"] for result in leaderboard.entries[0].results] == kept
    assert ("share their texts or a trained model" in leaderboard_table(leaderboard).note) == (len(kept) < 3)


def test_keyed_noise_has_one_replicate_for_each_key(run, monkeypatch):
    job = ("experiment=watermark", "watermark=gumbel", "data.limit=4", "data.calibration_limit=0", "judge.path=null")
    folders = [run(*job, f"seed={seed}").folder for seed in (0, 1)]
    marked, control = leaderboards(find_runs(folders)[0])[0].entries
    assert (marked.values["n_seeds"], marked.spread("auc"), control.values["n_seeds"]) == (1, None, 2)
    monkeypatch.setenv("TRACEMARK_KEY", "another")
    assert leaderboards(find_runs([*folders, run(*job).folder])[0])[0].entries[0].values["n_seeds"] == 2


def test_the_first_releases_runs_are_told_apart_by_their_configs():
    changes = [{}, {"human_texts": 5}, {"meaning": {"path": "other"}}, {"judge": {"dtype": "float16"}}]
    for number, change in enumerate(changes):
        file = Path(shutil.copytree(FIXTURE / "runs" / "watermark", f"runs/{number}"), "results.json")
        results = json.loads(file.read_text())
        file.write_text(json.dumps(results | {"config": results["config"] | change}))
    found = ranked()
    assert [{e.first.run.name for e in leaderboard.entries if e.competes} for leaderboard in found] == [
        {f"runs/{n}"} for n in range(4)
    ]
    assert [sum(not entry.competes for entry in leaderboard.entries) for leaderboard in found] == [1] * 4


def test_a_nominal_fpr_is_never_ranked_against_a_measured_one(invent):
    """Under this key a tenth of unmarked texts have p = 0.001, so the nominal 1% flatters."""
    negatives = [3] * 10 + [0] * 90
    basis = Scores(range(100), np.zeros(100, bool), np.array(negatives, float))
    nominal = partial(calibrated, calibration=basis)
    invent("lucky", [5] * 20 + [2.5] * 80 + negatives, experiment="watermark", metrics=nominal)
    measured = partial(evaluate, calibration=basis, source="calibration")
    invent("window", [5] * 60 + [0] * 40 + negatives, experiment="watermark", metrics=measured)
    (leaderboard,) = ranked()
    assert leaderboard.metric == leaderboards(find_runs("runs")[0], "tpr_at_1pct")[0].metric == "calibrated_tpr_at_1pct"
    assert [(e.values[leaderboard.metric], e.values["tpr_at_1pct"]) for e in leaderboard.entries] == [
        (0.6, 0.6),
        (0.2, 1),
    ]
    assert [entry.standing.get("nominal_rank") for entry in leaderboard.entries] == [None, 1]
    assert not leaderboard.entries[0].standing["lead_separated"], "100 negatives bound neither threshold"
    table = leaderboard_table(leaderboard)
    assert [row[table.header.index("Own threshold")] for row in table.texts] == ["calibrated", "analytic"]
    assert "needs 368 " in table.note


def test_only_comparable_rows_share_a_leaderboard_and_no_setting_passes_for_a_seed(invent):
    invent("a", noisy(1, 0), method={"attribution.floor": 1})
    invent("a", noisy(1, 1), method={"attribution.floor": 2})
    for different in ({"access": "replay"}, {"protocol": "paper"}, {"conditions": {"length.tokens": 64}}):
        invent("b", noisy(3, 0), **different)
    found = ranked()
    assert [sorted(entry.name for entry in leaderboard.entries) for leaderboard in found] == [
        ["a (floor=1)", "a (floor=2)"]
    ] + [["b"]] * 3
    assert len({leaderboard.title for leaderboard in found}) == 4
    (ablation,) = (chart for chart in charts(found) if chart.section == "ablations")
    assert (ablation.x, ablation.series[0].x) == ("floor", [1, 2])


def test_a_small_paired_margin_is_separated_and_a_like_unpaired_one_is_not(invent):
    shared = noisy(0.8, 0)
    invent("nudged", shared + 0.15 * (np.arange(120) < 60))
    invent("base", shared)
    invent("other", noisy(0.5, 5))
    first, second, third = ranked()[0].entries
    assert [each.name for each in (first, second, third)] == ["nudged", "base", "other"]
    assert first.values["auc_lo"] < second.values["auc"], "their own intervals overlap"
    assert first.standing["lead"] == pytest.approx(first.values["auc"] - second.values["auc"])
    assert (first.standing["lead_separated"], second.standing["lead_separated"]) == (True, False)
    assert second.standing["separated_from_best"]


def test_a_margin_in_tpr_needs_enough_prompts_to_differ(invent):
    for name, found in (("all", 32), ("twin", 32), ("most", 27), ("half", 16)):
        invent(name, [5] * found + [1] * (64 - found), experiment="watermark")
    entries = ranked()[0].entries
    assert [entry.standing["rank"] for entry in entries] == [1, 1, 3, 4]
    assert [entry.standing["lead"] for entry in entries[:3]] == pytest.approx([0, 5 / 32, 11 / 32])
    assert [entry.standing["lead_separated"] for entry in entries[:3]] == [False, False, True]
    assert entries[0].standing["lead_hi"] == pytest.approx(0.107, abs=0.001), "Wilson's bound on 0 of 32"


def test_a_detector_that_cannot_resolve_the_tpr_is_not_left_out_of_the_ranking(invent):
    invent("weak", noisy(1, 0), experiment="watermark")
    invent("strong", noisy(3, 0), experiment="watermark")
    file = Path("runs/1/results.json")
    results = json.loads(file.read_text())
    results["rows"][0]["tpr_at_1pct"] = None
    file.write_text(json.dumps(results))
    (leaderboard,) = ranked()
    assert (leaderboard.metric, [entry.name for entry in leaderboard.entries]) == (
        "auc",
        ["strong, exact test", "weak, exact test"],
    )
    (asked,) = leaderboards(find_runs("runs")[0], "tpr_at_1pct")
    assert [(entry.name, entry.standing.get("rank")) for entry in asked.entries] == [
        ("weak, exact test", 1),
        ("strong, exact test", None),
    ]


def test_a_row_that_predates_a_correction_is_flagged_everywhere_and_stands_alone(invent, command, monkeypatch):
    invent("a", noisy(1, 0), 0), invent("a", noisy(1, 1), 1), invent("b", noisy(2, 0), notice="all answers loop")
    later = Correction("later", "It miscounted.", lambda row, results: row["attribution"] == "a")
    for module in ("corrections", "files"):
        monkeypatch.setattr(f"tracemark.evaluators.results.{module}.CORRECTIONS", [*CORRECTIONS, later])
    invent("a", noisy(1, 2), 0)
    frame = load_results("runs")
    assert list(frame.uncorrected.fillna("")) == ["later", "later", "", ""]
    assert frame.attrs["corrections"] == {"later": "It miscounted."}
    monkeypatch.setattr("plotly.offline.get_plotlyjs", str)
    assert "2 rows predate the correction 'later'. It miscounted." in command("report", "runs", "--no-figures").err
    table = pd.read_csv("runs/report/leaderboard.csv", keep_default_na=False)
    assert sorted(zip(table.method, table.n_seeds, table.uncorrected, strict=True)) == [
        ("a", 1, ""),
        ("a †", 2, "later"),
        ("b", 1, ""),
    ]
    for name in ("report.html", "leaderboard.md", "leaderboard.tex"):
        text = Path("runs/report", name).read_text()
        assert "'later': It miscounted." in text and "Notice: all answers loop." in text
        assert name == "report.html" or ("miscounted. (This applies to a " in text and "applies to b.)" in text)


def test_damaged_and_newer_runs_are_listed_and_never_ranked(invent, command):
    for name in "abcd":
        invent(name, noisy(1, 0))
    Path("runs/1/scores.jsonl").write_text("".join(Path("runs/1/scores.jsonl").read_text().splitlines(True)[:-1]))
    Path("runs/2/results.json").write_text('{"format_version": 99}')
    Path("runs/3/results.json").unlink()
    Path("runs/3/status.json").write_text('{"status": "running"}')
    runs, problems = find_runs(["runs", "runs/0"], whole=True)
    assert (len(runs), [problem.status for problem in problems]) == (1, ["damaged", "damaged", "unfinished"])
    assert "format version 99" in problems[1].cause
    assert "no finished run" in command("report", "runs/3").error
    with pytest.raises(TracemarkError, match="not a folder"):
        load_results("absent")


def test_a_drawn_roc_keeps_the_corners():
    scores = Scores(range(120), np.arange(120) < 60, noisy(1, 0).round(1))
    fpr, tpr = roc(scores, 500)
    assert len(fpr) < len(roc(scores)[0])
    assert np.trapezoid(tpr, fpr) == pytest.approx(roc_auc_score(scores.labels, scores.values))


def test_the_text_only_baseline_is_the_bar_on_every_leaderboard_and_never_ranked(invent):
    words = noisy(1.5, 0)
    invent("bag_of_tokens", words, control="text")
    invent("sharp", words + 2 * (np.arange(120) < 60), access="confidence")
    invent("blunt", noisy(0.1, 1), access="confidence")
    invent("likelihood", noisy(1.2, 2))
    confidence, text = found = ranked()
    assert [[(e.name, e.standing.get("rank")) for e in leaderboard.entries] for leaderboard in found] == [
        [("sharp", 1), ("blunt", 2), ("bag_of_tokens", None)],
        [("likelihood", 1), ("bag_of_tokens", None)],
    ]
    sharp, blunt, bar = confidence.entries
    assert sharp.standing["over_control"] == pytest.approx(
        sharp.values["auc"] - roc_auc_score(np.arange(120) < 60, words)
    )
    assert [entry.standing["beats_control"] for entry in (sharp, blunt)] == [True, False] and bar is text.control
    assert [each.headline for each in conclusions(found).values()] == [
        "With confidence access, sharp ranks first, by a statistically significant margin.",
        "With text access, likelihood is the only method ranked. "
        "It is not significantly better than the text-only baseline.",
    ]
    assert leaderboards(find_runs("runs")[0], baseline="bag_of_tokens")[0].entries[0].standing["significant"]


def test_a_conclusion_compares_methods_and_not_one_methods_detectors(invent):
    for name, detector, found in (("a", "exact", 32), ("a", "scan", 32), ("b", "exact", 8)):
        invent(name, [5] * found + [1] * (64 - found), experiment="watermark", detector=detector, seeds={"key": "k"})
    (first,) = conclusions(ranked()).values()
    assert first.headline == "With no attack, a ranks first, by a statistically significant margin under one key."
    assert first.sentences[1].startswith("Its margin over b, the next method, is 0.750 [")
    invent("c", [5] * 30 + [1] * 34, experiment="watermark", seeds={"key": "k"})
    (second,) = conclusions(ranked()).values()
    assert (
        "but not by a statistically" in second.headline
        and "a is not significantly better than c." in second.sentences[1]
    )


def test_a_forced_order_counts_in_the_cost(invent):
    def perplexity(value):
        return {"experiment": "watermark", "ppl": value, "ppl_lo": value / 2, "ppl_hi": value * 2}

    invent("none", noisy(0, 0), method={"watermark.order": "left_to_right"}, **perplexity(30), detector=None)
    invent("none", noisy(0, 1), **perplexity(10), decoding="confidence", detector=None)
    invent("kgw", noisy(1, 0), **perplexity(40))
    (leaderboard,) = ranked()
    found = [leaderboard.entries[0].values["ppl_ratio" + end] for end in ("", "_lo", "_hi")]
    assert found == pytest.approx([4, 4 / 2**2**0.5, 4 * 2**2**0.5])
    assert (
        "ratio is relative to the unwatermarked answers (unmasking order: confidence)."
        in leaderboard_table(leaderboard).note
    )


def test_a_roc_chart_is_the_mean_over_seeds_with_the_tables_auc(invent):
    runs = [noisy(1, seed) for seed in range(2)]
    for seed, values in enumerate(runs):
        invent("a", values, seed)
    (series,) = next(chart for chart in charts(ranked()) if chart.section == "roc").series
    assert series.name == f"a: AUC {np.mean([roc_auc_score(np.arange(120) < 60, each) for each in runs]):.3f}"
    for fpr, tpr in zip(series.x[:-1], series.y, strict=False):
        naive = [np.mean(each[:60] > np.sort(each[60:])[::-1][round(fpr * 60)]) for each in runs]
        assert tpr == pytest.approx(np.mean(naive), abs=1e-4)
    assert series.x[0] == pytest.approx(1 / 60, abs=1e-6)


def test_a_margin_over_the_text_only_baseline_keeps_its_sign_over_trained_seeds(invent):
    for seed in (0, 1):
        lead = {"auc_over_tokens": -0.1, "auc_over_tokens_lo": -0.2, "auc_over_tokens_hi": 0.02}
        seeds = {"trainer.seed": seed, "data.seed": 0}
        invent("a", noisy(1, seed), conditions={"trainer.max_steps": 8}, seeds=seeds, **lead)
    assert ranked()[0].entries[0].values["auc_over_tokens_lo"] == pytest.approx(-0.2)


def name_study(folder, name):
    file = Path(folder, "results.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"config": {"experiment": {"name": name}}}))


@pytest.mark.parametrize(
    ("kind", "stored_name", "name", "printed"),
    [
        ("watermark", "watermark_table1", "dgmark_table2", ["Table 2"]),
        ("tasks", "watermark_table2", "dgmark_table3", ["Table 3"]),
        ("watermark", "watermark_table8", "dgmark_table8", ["Table 2", "Table 8"]),
    ],
)
def test_a_study_has_the_papers_tables_once_under_either_of_its_names(invent, kind, stored_name, name, printed):
    for seed, study in enumerate((stored_name, name)):
        invent("dgmark", noisy(1, seed), seed, experiment=kind, watermark="dgmark")
        name_study(f"runs/{seed}", study)
    for folder, seeds in (("runs/0", 1), ("runs/1", 1), ("runs", 2)):
        (leaderboard,) = leaderboards(find_runs(folder)[0])
        assert [entry.values["n_seeds"] for entry in leaderboard.entries] == [seeds]
        assert [re.search(r"Table \d+", table.title)[0] for table in published_tables([leaderboard])] == printed


@pytest.mark.parametrize("name", ["calibration", "false_positives"])
def test_false_positive_rates_are_reported_under_either_name(command, monkeypatch, name):
    monkeypatch.setattr("plotly.offline.get_plotlyjs", str)
    labels = {"experiment": name, "watermark": "kgw", "detector": "z", "n_texts": 50, "n_keys": 20}
    row = Row(labels | {"fpr_at_1pct": 0.031, "worst_key_fpr": 0.25})
    write_results(Path("runs"), Outcome([row]), [], {"experiment": {"name": name}}, {})
    assert command("report", "runs", "--no-figures").code == 0
    text = Path("runs/report/leaderboard.md").read_text()
    assert "### False positives\n" in text and "| watermark=kgw, detector=z | 1 | 20 | 50 | 0.031 | 0.250 |" in text
