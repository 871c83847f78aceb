"""A missing score never improves a figure."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import tracemark
from tests.evaluators.stats.test_metrics import normal, scores
from tracemark.evaluators.report.load.runs import find_runs
from tracemark.evaluators.stats.auc import auc
from tracemark.evaluators.stats.bootstrap import auc_draws
from tracemark.evaluators.stats.score_metrics import calibrated, evaluate, validation
from tracemark.evaluators.stats.scores import Scores, roc

CORPUS = "run", "experiment=corpus", "data.path=theirs.csv", "model=tiny", "judge.path=null", "logger=none"
COUNTS = "n_negative", "n_unscored", "n_unscored_negative"


def figures(test, calibration, source):
    found = evaluate(test, calibration, source, published=2) | calibrated(test, calibration)
    return found | validation(calibration, source, published=2)


def blanked(whole, places, **more):
    values = whole.values.copy()
    values[places] = np.nan
    return replace(whole, values=values, **more)


@pytest.mark.parametrize(
    ("rule", "expected"), [("left_out", (2 / 6, 1 / 2, 2 / 3)), ("flagged", (2 / 8, 1 / 2, 3 / 4))]
)
def test_a_positive_is_missed_and_a_negative_is_left_out_or_flagged(rule, expected):
    test = replace(scores([np.nan, 5], [1, 3, 7, np.nan]), unscored_negatives=rule)
    found = evaluate(test, None, "test_roc", published=2)
    assert (found["auc"], found["tpr"], found["fpr"]) == pytest.approx(expected)
    assert found["accuracy"] == pytest.approx((1 / 2 + 2 / (3 if rule == "left_out" else 4)) / 2)
    assert [found[name] for name in COUNTS] == [4, 2, 1]
    fpr, tpr = roc(test)
    assert (np.trapezoid(tpr, fpr), auc_draws(test)[0]) == pytest.approx([expected[0]] * 2)


@pytest.mark.parametrize("rule", ["left_out", "flagged"])
def test_nothing_scored_gives_no_figure(rule):
    nothing = replace(scores([np.nan] * 20, [np.nan] * 20), unscored_negatives=rule)
    found = figures(nothing, nothing, "calibration")
    assert {found[name] for name in found if "auc" in name or "pr" in name or "accuracy" in name} == {None}


@pytest.mark.parametrize("source", ["exact", "calibration", "test_roc"])
def test_negatives_that_are_too_short_change_no_figure_and_no_bound(source):
    def padded(whole):
        labels, values = np.r_[whole.labels, [False] * 50], np.r_[whole.values, [np.nan] * 50]
        return Scores(range(len(labels)), labels, values)

    test, calibration = normal(0, 200, 2), normal(1, 200, 2)
    plain, found = figures(test, calibration, source), figures(padded(test), padded(calibration), source)
    assert {name.removeprefix("val/") for name in plain if found[name] != plain[name]} == set(COUNTS)


@pytest.mark.parametrize("source", ["exact", "calibration", "test_roc"])
@pytest.mark.parametrize("count", [1, 8])
def test_withholding_the_hardest_texts_improves_nothing(source, count):
    def withheld(whole):
        hardest = [*whole.values[:200].argsort()[:count], *200 + whole.values[200:].argsort()[-count:]]
        return blanked(whole, hardest, unscored_negatives="flagged")

    test, calibration = normal(0, 200, 2), normal(1, 200, 2)
    whole, found = figures(test, calibration, source), figures(withheld(test), withheld(calibration), source)
    merits = [name for name in whole if ("auc" in name or "tpr" in name) and not name.endswith(("_lo", "_hi"))]
    for name in (*merits, "val/accuracy"):
        assert found[name] is None or found[name] <= whole[name], name
    assert found["auc"] < whole["auc"] and found["fpr"] >= whole["fpr"]
    assert (found["val/auc"], found["calibrated_tpr_at_10pct"]) != (None, None)
    assert (found["calibrated_tpr_at_1pct"] is None) == (count == 8), "4% unscored leave no threshold for 1%"


def chance_scores(missing, text=None):
    """400 of each class, from one distribution. The highest negatives lose their scores."""
    frame = pd.DataFrame({"label": [1] * 400 + [0] * 400, "score": np.random.default_rng(0).normal(size=800)})
    lost = frame.query("label == 0").nlargest(missing, "score").index
    given = frame.assign(score=frame.score.drop(lost))
    if text is not None:
        given["text"] = np.where(given.score.isna(), text, "the box is on the table and the cat is in the box")
    given.to_csv("theirs.csv", index=False, na_rep="NA")
    return frame, given


def test_a_corpus_with_half_its_negatives_unscored_is_refused(command):
    chance_scores(200)
    assert "200 of the 400 unwatermarked test lines of theirs have no score" in command(*CORPUS).error


@pytest.mark.parametrize(("text", "rule"), [(None, "flagged"), ("the box " * 9, "flagged"), ("box", "left_out")])
def test_a_few_missing_scores_count_against_a_corpus_unless_their_texts_are_short(command, no_pictures, text, rule):
    frame, given = chance_scores(12, text)
    reply = command(*CORPUS, "hydra.run.dir=run")
    assert "Unscored: 12 of 400 negatives" in reply.out
    (run,), _ = find_runs("run", whole=True)
    row, kept = run.results["rows"][0], given.fillna({"score": 99}) if rule == "flagged" else given.dropna()
    assert (row["unscored_negatives"], row["n_unscored"]) == (rule, 12)
    assert row["auc"] == auc(run.scores[0]).value == pytest.approx(roc_auc_score(kept.label, kept.score))
    assert rule == "left_out" or row["auc"] <= roc_auc_score(frame.label, frame.score)


def test_an_earlier_releases_row_with_unscored_texts_is_flagged():
    rows = [{"n_unscored": 0}, {"n_unscored": 2, "arm": "a"}, {"val/n_unscored": 1}, {"pooled": 4, "arm": "a"}]
    results = {"format_version": 1, "config": {}, "rows": [{"experiment": "attribution"} | row for row in rows]}
    Path("results.json").write_text(json.dumps(results))
    assert list(tracemark.load_results(".").uncorrected.fillna("")) == ["", *["unscored negatives"] * 3]
