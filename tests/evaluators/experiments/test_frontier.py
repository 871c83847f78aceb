import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tracemark
from tracemark.evaluators.experiments.watermark.tokens_needed import lengths, needed
from tracemark.evaluators.quality.perplexity import PerplexityModel
from tracemark.evaluators.report.load.runs import find_runs
from tracemark.evaluators.report.rank.leaderboards import leaderboards
from tracemark.evaluators.report.render.frontier import frontier_tables

JOB = ["experiment=watermark_frontier", "scale=cpu", "data=builtin", "data.limit=8", "keys=4", "meaning.path=null"]
JOB += ["decoding.eos=ban", "experiment.bigram_drop=1"]
COPY = """
name: louder
strength: 8.0
lookahead: 1
rule: {_target_: tracemark.bench.watermarks.pairs.Pairs, gamma: 0.5, bidirectional: false}
order: left_to_right
channel: {_target_: tracemark.bench.watermarks.bias.Bias, strength: "${watermark.strength}"}
"""


def test_a_stronger_copy_is_level_with_its_original(run, command, tiny, monkeypatch):
    marks = [tracemark.load_watermark("kgw", key_index=index) for index in range(4)]

    def losses(judge, workspace, prompts, answers):
        """A judge that minds kgw's mark, which the tiny one does not."""
        scores = np.max([[each.score or 0 for each in tracemark.detect(answers, m, tiny)] for m in marks], axis=0)
        return {"loss": scores, "tokens": np.full(len(answers), 16)}

    monkeypatch.setattr(PerplexityModel, "losses", losses)
    Path("conf/watermark").mkdir(parents=True)
    Path("conf/watermark/louder.yaml").write_text(COPY)
    grid = ['experiment.grid.preset=["watermark=kgw,louder,racemark"]', "experiment.budgets=[0.01,1.15,9]"]
    found = run(*JOB, *grid, "experiment.strengths.bias=[9,0.5,3]", 'experiment.grid.attack=["attack=none,delete"]')
    rows = pd.DataFrame(found.rows)
    tried, held = rows.query("experiment == 'strengths'"), rows.query("budget > 0")
    assert tried.query("watermark == 'kgw'").strength.tolist() == [0.5, 3, 9] and len(tried) == 7
    for row in held.query("watermark != 'racemark'").itertuples():
        fitting = tried[(tried.watermark == row.watermark) & (tried["val/ppl_ratio"] <= row.budget)].strength
        assert row.strength == pytest.approx(fitting.max(), nan_ok=True)
    assert held.strength.nunique() == 2, "the budget binds"
    assert set(held.query("budget < 1").choice) == {"none within budget"}
    assert set(held.query("budget == 9 and watermark == 'racemark'").choice) == {"no strength"}

    (control,) = rows.query("watermark == 'none'").itertuples()
    assert control.decoding == "confidence", "one reference, in the order that was asked for"
    for row in held.query("ppl > 0").itertuples():
        assert row.ppl_ratio == pytest.approx(row.ppl / control.ppl)
        assert row.bigram_change == pytest.approx(row.distinct_bigrams - control.distinct_bigrams)
    decoded = 8 * 16 * (1 + 7 + 1 + held.query("ppl > 0 and watermark != 'louder'").generation.nunique())
    assert found.cost["forward_passes"] == decoded - 3 * 8 * 16, "the copy's texts are its original's"

    boards = leaderboards(find_runs(found.folder)[0], baseline="kgw")
    nothing, tight, _ = frontier_tables(boards)
    assert [row[1] for row in nothing.texts] == ["none within budget"] * 3
    original, copy = (next(row for row in tight.texts if row[0].startswith(name)) for name in ("kgw", "louder"))
    assert original[1:] == copy[1:] and tight.header[6:8] == ["Clean", "delete 0.2"] and "4 keys" in tight.note
    assert command("report", found.folder, "--baseline", "racemark", "--no-figures").code == 0
    assert (found.folder / "report/leaderboard.md").read_text().split("### ")[2].startswith("Watermarks within 0.01")
    budgets = tracemark.paper_table(found.folder, "budget", format="markdown")
    assert "| Method | 0.01 × | 1.15 × | 9 × |" in budgets and budgets.count("| kgw | – |") == 2
    table = pd.read_csv(found.folder / "report/leaderboard.csv").query("budget == 9 and attack == 'none'")
    assert table.query("watermark == 'kgw'").significant.tolist() == [True]
    assert "Choose the baseline from: kgw" in command("report", found.folder, "--baseline", "kwg").error


def test_loops_are_not_within_budget_however_low_their_perplexity(run):
    job = [*JOB[:-1], "watermark=unigram", "watermark.rule.gamma=0.02", "attack=none", "experiment.budgets=1000"]
    first, *_, strong = run(*job, "experiment.strengths.bias=[0.01,30]", "decoding.repeat_penalty=0").rows
    assert strong["val/bigram_change"] < -0.03 and strong["val/ppl_ratio"] < 1000 and first["strength"] == 0.01


def test_the_tokens_needed_by_hand():
    assert lengths(50) == [8, 12, 16, 24, 32, 48, 50] and lengths(8) == [8]
    rates = [
        {"tpr_at_1pct": r, "tpr_at_1pct_lo": r - 0.1, "tpr_at_1pct_hi": r + 0.1} for r in (0.5, 0.92, 0.85, 0.9, 0.95)
    ]
    assert needed("n", [8, 12, 16, 24, 32], rates) == {"n": 24, "n_lo": 12, "n_hi": None}


FAULTS = [
    *("judge.path=null", "data.calibration_limit=0", "watermark=none", "validate_marks=false"),
    "+experiment.strengths.kwg=[1]",
]


@pytest.mark.parametrize("setting", FAULTS)
def test_a_refusal_names_the_one_setting_at_fault(command, setting):
    error = command("run", *JOB, "model=tiny", "watermark=kgw", "attack=none", setting).error
    assert [each for each in FAULTS if re.search(rf"{each.lstrip('+').partition('=')[0]}(=| names)", error)] == [
        setting
    ]


def test_a_dry_run_at_paper_scale_lists_the_most_that_it_can_cost(command, public_data):
    job = "run", "experiment=watermark_frontier", "watermark=eth", "attack=none", "human_texts=0", "logger=none"
    reply = command(*job, "model=tiny", "dry_run=true", "hydra.run.dir=dry")
    assert reply.code == 0 and "not chosen yet" in reply.err, reply.err
    plan = [line for line in json.loads(Path("dry/plan.json").read_text()) if line["stage"] == "generate"]
    assert [line["items"] for line in plan] == [300] * (1 + 5 + 1 + 3)
