"""A method is one entry in ranks and in Holm's correction, and no test figure chooses which."""

import json
from pathlib import Path

import pytest

import tracemark
from tests.evaluators.stats.test_metrics import scores
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.report.load.runs import find_runs
from tracemark.evaluators.report.rank.leaderboards import leaderboards
from tracemark.evaluators.results.files import write_results
from tracemark.evaluators.results.rows import Outcome, Row, RowKey
from tracemark.evaluators.stats.score_metrics import evaluate

pytestmark = pytest.mark.usefixtures("invent")


def job(folder, watermark, found, detector="default", strength=None, seed=0, **labels):
    """`found` has, for each detector in turn, how many of 64 watermarked texts it flags."""
    key = RowKey({}, {"kind": watermark, "watermark.strength": strength}, {"seed": seed})
    rows = []
    for name, hits in found.items():
        test = scores([5] * hits + [1] * (64 - hits), [1] * 64, [*range(64)] * 2)
        for negatives in ("unmarked", "human"):
            own = {"experiment": "watermark", "watermark": watermark, "detector": name, "negatives": negatives}
            rows.append(Row(own | {"attack": "none"} | evaluate(test, None, "exact") | labels, test, key))
    write_results(Path("runs", folder), Outcome(rows), [], {"detector": detector}, {})


def ranked(baseline=None):
    return leaderboards(find_runs("runs", whole=True)[0], baseline=baseline)


def ranks(leaderboard):
    return {entry.name: entry.standing["rank"] for entry in leaderboard.entries if "rank" in entry.standing}


def test_other_detectors_take_no_rank_and_do_not_count_in_holms_correction():
    job("0", "base", {"own": 30, "lucky": 64, "weak": 2})
    job("1", "better", {"own": 50, "weak": 3})
    job("2", "worse", {"own": 20})
    found = ranked("base")
    assert len(found) == 2, "one for each kind of negatives"
    for leaderboard in found:
        assert ranks(leaderboard) == {"better, own": 1, "base, own": 2, "worse, own": 3}
        assert leaderboard.baseline.name == "base, own" and len(leaderboard.entries) == 6
        better, worse = (entry.standing for entry in leaderboard.entries if "p_holm" in entry.standing)
        assert (better["p_holm"], worse["p_holm"]) == pytest.approx((2 * better["p_value"], worse["p_value"]))
        assert better["over_baseline"] == pytest.approx(20 / 64)
    table = tracemark.paper_table("runs", format="markdown")
    assert "base, own" in table and "lucky" not in table


def test_the_jobs_detector_stands_for_its_method():
    job("0", "a", {"named": 10, "usual": 60}, detector="named")
    assert ranks(ranked()[0]) == {"a, named": 1}
    job("1", "a", {"usual": 60, "named": 10})
    job("2", "a", {"lucky": 64, "usual": 60}, detector="lucky")
    assert ranks(ranked()[0]) == {"a, usual": 1}, "of several jobs' detectors, the default"
    assert ranks(ranked("a, named")[0]) == {"a, named": 1}


def test_a_corrected_row_takes_the_rank_of_its_earlier_self():
    job("0", "a", {"own": 64})
    file = Path("runs/0/results.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"provenance": {"corrections": []}}))
    assert ranks(ranked()[0]) == {"a, own †": 1}
    job("1", "a", {"own": 10})
    assert ranks(ranked()[0]) == {"a, own": 1}


def test_seeds_that_chose_other_strengths_for_a_budget_are_one_method():
    for seed, (strength, hits) in enumerate([(1, 64), (2, 10), (2, 12)]):
        job(str(seed), "a", {"own": hits}, strength=strength, seed=seed, budget=1.1, choice="chosen")
    assert ranks(ranked()[0]) == {"a, own (strength=2)": 1}


def test_a_baselines_strength_is_chosen_on_calibration_data_or_by_the_user():
    job("0", "a", {"own": 60}, strength=1, **{"val/auc": 0.6})
    job("1", "a", {"own": 10}, strength=2, **{"val/auc": 0.7})
    job("2", "b", {"own": 30})
    leaderboard = ranked("a")[0]
    assert leaderboard.baseline.name == "a, own (strength=2)"
    assert [entry.name for entry in leaderboard.entries if "p_holm" in entry.standing] == ["b, own"]
    job("1", "a", {"own": 10}, strength=2)
    with pytest.raises(TracemarkError, match=r"Name one of: a, own \(strength=1\); a, own \(strength=2\)"):
        ranked("a")
    assert ranked("a, own (strength=1)")[0].baseline.values["tpr_at_1pct"] == 60 / 64
