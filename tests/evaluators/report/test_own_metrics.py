"""Metrics that a run declares: a user's, a corpus's fields, and those of messages."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from scipy import stats

import tracemark
from tests.evaluators.report.invented import NASTY, measured, noisy
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.report.load.runs import find_runs
from tracemark.evaluators.report.rank.leaderboards import leaderboards
from tracemark.evaluators.report.render.conclusions import conclusions
from tracemark.evaluators.report.render.latex_text import escape
from tracemark.evaluators.report.render.leaderboard_table import leaderboard_table
from tracemark.evaluators.results.tables import print_rows, with_interval
from tracemark.evaluators.stats.comparison import ComparedMethod, lead
from tracemark.evaluators.stats.mean_difference import Mean

HARDNESS = np.random.default_rng(0).normal(50, 10, 60)
WOBBLE = np.tile([-1.0, 1.0], 30)


@pytest.fixture
def mark(invent, monkeypatch):
    monkeypatch.setattr("plotly.offline.get_plotlyjs", str)
    return lambda name, seed=0, **more: invent(name, noisy(2, seed), seed, experiment="watermark", **more)


def only_leaderboard(rank_by=None, baseline=None):
    (found,) = leaderboards(find_runs("runs", whole=True)[0], rank_by, baseline)
    return found


def cells(table, heading):
    return {row[table.header.index("Method")]: row[table.header.index(heading)] for row in table.texts}


@pytest.mark.parametrize("scale", [1, 1e-30, 1e9])
def test_the_lowest_leads_where_lower_is_better_and_the_test_is_paired(mark, scale):
    typos = {"few": HARDNESS, "more": HARDNESS + 0.5 + WOBBLE, "same": HARDNESS + 0.1 + WOBBLE}
    for name, values in typos.items():
        mark(name, own={"typos": measured(values * scale, False)})
    mark("lacking")
    found = only_leaderboard("typos", "few")
    few, same, more, lacking = found.entries
    assert [entry.standing.get("rank") for entry in found.entries] == [1, 2, 3, None]
    assert more.values["typos_lo"] < few.values["typos"], "their own intervals overlap"
    expected = stats.ttest_rel(typos["more"], typos["few"]).confidence_interval()
    behind = [more.standing[f"behind_best{end}"] / scale for end in ("", "_lo", "_hi")]
    assert behind == pytest.approx([0.5, *expected])
    assert more.standing["over_baseline"] / scale == pytest.approx(-0.5)
    assert more.standing["p_holm"] == pytest.approx(2 * more.standing["p_value"])
    assert (more.standing["significant"], same.standing["significant"]) == (True, False)
    assert cells(leaderboard_table(found), "mine")[lacking.name] == "–"
    said = " ".join(conclusions([found])[found].sentences)
    assert "by mine, for which lower is better. few has " in said and "the figure is missing: lacking." in said


def test_a_margin_that_one_key_makes_is_not_significant(mark):
    keys = np.arange(60) % 4
    for name, values in (("a", HARDNESS + 8 * (keys == 0)), ("b", HARDNESS)):
        mark(name, seeds={"key": "k"}, own={"x": measured(values, keys=keys)})
    first = only_leaderboard("x").entries[0].standing
    reach = stats.t.ppf(0.975, 3) * stats.sem([8, 0, 0, 0])
    assert (first["lead"], first["lead_lo"], first["lead_separated"]) == pytest.approx((2, 2 - reach, False))


def test_the_test_of_two_means_keeps_its_level_on_skewed_values():
    def side(values):
        names, pulls = list(map(str, range(40))), (values - values.mean()) / 40
        return ComparedMethod(Mean(values.mean(), *(dict(zip(names, e, strict=True)) for e in (values, pulls))))

    draws = np.random.default_rng(0).exponential(size=(600, 2, 40))
    assert 0.015 < np.mean([lead(side(one), side(other)).p_value < 0.05 for one, other in draws]) < 0.065


def test_weights_count_and_a_file_that_is_not_whole_is_refused(mark):
    mark("a", own={"x": measured([1, 2, 9], weights=[3, 1, 0])})
    mark("b", own={"x": measured([0, 0, 0])})
    assert only_leaderboard("x").entries[0].standing["lead"] == pytest.approx(1.25)
    file = Path("runs/0/metrics.jsonl")
    file.write_text(file.read_text().splitlines(True)[0])
    with pytest.raises(TracemarkError, match="runs/0 is not whole"):
        only_leaderboard("x")


def test_a_metric_is_averaged_over_the_seeds_that_have_it_whichever_rerun_that_is(mark):
    mark("a", 0, own={"x": measured([-1, -3])})
    mark("a", 0)
    mark("a", 1, own={"x": measured([-5, -7])})
    mark("a", 2)
    found = only_leaderboard("x")
    assert [found.entries[0].values[name] for name in ("x", "n_seeds_x", "n_seeds")] == [-4, 2, 3]
    assert "Only 2 of 3 seeds measured mine." in leaderboard_table(found).note
    assert list(tracemark.load_results("runs").x.isna()) == [False, True, False, True]


def test_two_versions_are_never_one_figure(mark, command):
    mark("a", 0, own={"x": measured([1, 1], version="old")})
    mark("a", 1, own={"x": measured([3, 3], version="new")})
    mark("b", 0, own={"x": measured([2, 2], version="new")})
    frame = tracemark.load_results("runs")
    old, new = frame.attrs["metrics"]
    assert "x" not in frame and (frame[old].mean(), frame[new].mean()) == (1, 2.5)
    assert [(entry.values.get(old), entry.values[new]) for entry in only_leaderboard(new).entries] == [
        (1, 3),
        (None, 2),
    ]
    assert f"Name one of: {old}; {new}" in command("report", "runs", "--rank-by", "x").error


def test_ranking_needs_a_direction_and_a_name_that_exists(mark, command):
    mark("a", ppl=9.0, own={"x": measured([1, 2], None)})
    mark("b", ppl=5.0)
    assert "whether a higher x is better" in command("report", "runs", "--rank-by", "x").error
    assert "; x" in command("report", "runs", "--rank-by", "y").error
    assert "| a, exact test | 1.500 |" in tracemark.paper_table("runs", metrics=["x"], error="none", format="markdown")
    found = only_leaderboard("ppl")
    assert conclusions([found])[found].headline == "With no attack, b ranks first, but its margin is not tested."


def test_a_multi_bit_watermark_shows_what_it_carries_by_default(mark, command):
    bits = {"bit_accuracy": measured([0.91] * 60, title="bit accuracy")}
    bits["exact_recovery"] = measured([1, 0] * 30, title="exact recovery")
    mark("bits", own=bits, message_bits=8)
    mark("plain")
    assert command("report", "runs", "--no-figures").code == 0
    for name in ("leaderboard.md", "leaderboard.tex"):
        text = Path("runs/report", name).read_text()
        assert all(each in text for each in ("Message bits", "bit accuracy", "exact recovery", "0.910"))
    assert "bits carries a message of 8 bits, with bit accuracy 0.910" in Path("runs/report/leaderboard.md").read_text()
    assert "Clean: bit accuracy" in tracemark.paper_table("runs", format="markdown")


def test_titles_stay_text_and_take_no_other_columns_place(mark, command):
    mark("a", own={"=x": measured([1, 2], title=NASTY), "y": measured([3, 4], title="Method")})
    assert command("report", "runs", "--no-figures", "--rank-by", "=x").code == 0
    assert "<script>window.ran" not in Path("runs/report/report.html").read_text()
    assert escape(NASTY) in Path("runs/report/leaderboard.tex").read_text()
    assert pd.read_csv("runs/report/leaderboard.csv")["'=x"][0] == 1.5
    assert cells(leaderboard_table(only_leaderboard()), "Method (y)")["a, exact test"].startswith("3.5")


@pytest.mark.parametrize(
    ("figures", "printed"),
    [
        ((0.91, 0.88, 0.94), "0.910 [0.880, 0.940]"),
        ((1234.5, 1100.2, 1400.7), "1234 [1100, 1401]"),
        ((0.00123, 0.00101, 0.00146), "0.00123 [0.00101, 0.00146]"),
        ((1000.02, 1000.01, 1000.03), "1000.02 [1000.01, 1000.03]"),
        ((3.2e-9, 1e-9, 5.4e-9), "3.20e-09 [1.00e-09, 5.40e-09]"),
        ((-42.123, None, None), "-42.1"),
    ],
)
def test_digits_suit_any_scale(figures, printed):
    assert with_interval(dict(zip(("x", "x_lo", "x_hi"), figures, strict=True)), "x") == printed


@pytest.mark.parametrize("width", [60, 240])
def test_the_terminal_has_every_added_metric_at_any_width(monkeypatch, capsys, width):
    monkeypatch.setattr("tracemark.evaluators.results.tables.console", partial(Console, width=width))
    values = {f"m{n}": n + 0.5 for n in range(6)}
    print_rows([{"experiment": "watermark", "auc": 0.9, **values}], {name: {"title": f"[b]{name}"} for name in values})
    text = capsys.readouterr().out
    assert all(f"[b]{name}" in text and f"{value:.3f}" in text for name, value in values.items())


def test_a_workspace_pins_and_plots_the_users_metrics(command):
    views = command("leaderboard", "--entity", "team", "--metrics", "typos", "--print").lines
    attribution, watermark = (json.dumps(view["spec"]) for view in views[:2])
    assert all(each in watermark for each in ("summary:typos_lo", "val/typos", "summary:bit_accuracy"))
    assert "typos" not in attribution
