import json
import math
import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import tracemark
from tests.conftest import first_few, quick
from tracemark import BuiltinPrompts
from tracemark.evaluators.experiments.watermark.curves.detector_choice import best_of
from tracemark.evaluators.experiments.watermark.curves.sweep import StrengthSweep
from tracemark.evaluators.experiments.watermark.tokens_needed import lengths, needed
from tracemark.evaluators.quality.perplexity import PerplexityModel
from tracemark.evaluators.results.curves import read_curves
from tracemark.evaluators.stats.curve_difference import difference
from tracemark.evaluators.stats.intervals import Estimate

JOB = ["experiment=watermark_frontier", "scale=cpu", "data=builtin", "data.limit=8", "keys=4", "meaning.path=null"]
JOB += ["decoding.temperature=1", "decoding.eos=ban", "experiment.bigram_drop=1"]
EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
PASSES = 8 * 16  # for one answer to each prompt
COPY = """
name: louder
strength: 8.0
lookahead: 1
rule: {_target_: tracemark.bench.watermarks.pairs.Pairs, gamma: 0.5, bidirectional: false}
order: left_to_right
channel: {_target_: tracemark.bench.watermarks.bias.Bias, strength: "${watermark.strength}"}
"""


def split(found):
    """Its rows for budgets, and for strengths."""
    rows = pd.DataFrame(found.rows)
    return rows[rows.budget.notna()], rows.query("experiment == 'strengths'")


def test_one_command_compares_a_users_watermark_with_dgmark(run):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    both = "experiment.watermarks='skipmark,dgmark'", "experiment.strengths.order=[0.5,null]"
    found = run(*JOB, *both, "attack=none", "experiment.budgets=[1.5,3]", "experiment.added_strengths=0")
    held, tried = split(found)
    assert found.rows[0]["budget"] == 1.5 and held.watermark.tolist() == ["skipmark"] * 2 + ["dgmark"] * 2
    assert held.tpr_at_1pct.notna().all() and held["val/tpr_at_1pct"].isna().all()
    assert len(tried) == 4 and tried.entropy.nunique() == 1 and tried.n_texts.eq(8).all()
    assert set(read_curves(found.folder)) == set(held.curve) == set(tried.curve) and held.curve.nunique() == 2
    made = found.folder / "curves"
    assert list(made.rglob("*.png"))
    for kind in ("md", "tex"):
        text = "".join(file.read_text() for file in made.glob(f"*.{kind}"))
        assert "skipmark" in text and "dgmark" in text and "1.5" in text


def test_budgets_are_read_between_strengths_and_a_copy_is_level_with_its_original(run, tiny, monkeypatch):
    marks = [tracemark.load_watermark("kgw", key_index=index) for index in range(4)]
    known = {}

    def losses(judge, workspace, prompts, answers):
        """A perplexity model that minds kgw's watermark, which the tiny one does not."""
        if (texts := tuple(answers)) not in known:
            known[texts] = np.max([[each.score or 0 for each in tracemark.detect(answers, m, tiny)] for m in marks], 0)
        return {"loss": known[texts], "tokens": np.full(len(answers), 16)}

    monkeypatch.setattr(PerplexityModel, "losses", losses)
    Path("conf/watermark").mkdir(parents=True)
    Path("conf/watermark/louder.yaml").write_text(COPY)
    grid = "experiment.watermarks='kgw,louder,gumbel'", 'experiment.grid.attack=["attack=none,delete"]'
    found = run(*JOB, *grid, "experiment.budgets=[0.01,1.1,9]", "experiment.strengths.bias=[4,1]", "human_texts=0")
    held, tried = split(found)
    own = tried.query("watermark == 'kgw' and attack == 'none'").set_index("strength")
    assert own.index.tolist() == [0.5, 1, 4, 8], "one more on each side, where a budget lay outside"
    assert found.cost["forward_passes"] == PASSES * (2 + 4 + 1), "the copy's texts are its original's"
    assert held.groupby("budget").choice.agg(set).to_dict() == {
        0.01: {"none within budget"},
        1.1: {"on the curve", "no strength"},
        9: {"strongest tried", "no strength"},
    }
    assert held.query("budget < 1").tpr_at_1pct.isna().all()

    (control,) = (row for row in found.rows if row["watermark"] == "none")
    assert control["decoding"] == "confidence", "one reference, in the order that was asked for"
    assert own.ppl_ratio.tolist() == pytest.approx(own.ppl / control["ppl"])
    _, tight, loose = held.query("watermark == 'kgw' and attack == 'none'").itertuples()
    below, above = own.loc[tight.strength_below], own.loc[tight.strength_above]
    assert below.ppl_ratio < tight.ppl_ratio == 1.1 < above.ppl_ratio
    assert below.name < tight.strength < above.name and below.tpr_at_1pct <= tight.tpr_at_1pct <= above.tpr_at_1pct
    assert tight.ppl == pytest.approx(1.1 * control["ppl"]) and tight.n_texts == 4 * 8
    share = math.log(1.1 / below.ppl_ratio) / math.log(above.ppl_ratio / below.ppl_ratio)
    assert tight.kl == pytest.approx(below.kl + share * (above.kl - below.kl))
    assert (loose.strength, loose.ppl_ratio, loose.tpr_at_1pct_hi) == (8, own.ppl_ratio[8], 1)

    curves, pair = read_curves(found.folder), held.query("budget == 1.1 and attack == 'none'").curve[:2]
    gap = difference(*(curves[name].fits["tpr_at_1pct"].resamples_at(1.1) for name in pair))
    assert gap.value == 0 and gap.low <= 0 <= gap.high


@pytest.mark.parametrize("validated", quick([False, True], False))
def test_no_calibration_prompt_is_answered_where_human_texts_set_the_thresholds(run, monkeypatch, validated):
    read = BuiltinPrompts.read
    monkeypatch.setattr(BuiltinPrompts, "read", lambda data: replace(read(data), authors="human"))
    job = [*JOB, "watermark=unigram", "attack=none"]
    job += ["experiment.cost=kl", "experiment.budgets=0.3", "judge.path=null"]
    found = run(*job)
    held, tried = split(found)
    # A choice among five strengths on calibration prompts takes 1 + 5 sets of answers, and then 1 + 1 to 1 + 3.
    assert found.cost["forward_passes"] == PASSES * (1 + 4)
    assert held.negatives.tolist() == ["human"] and held.kl.tolist() == [0.3]
    assert tried.kl.min() < 0.3 < tried.kl.max() and tried.n_negative.nunique() == 1

    if validated:
        tuned = run(*job, "validate_marks=true")
        assert tuned.cost["forward_passes"] == PASSES * (1 + 4)
        assert tuned.rows[0]["tpr_at_1pct"] == found.rows[0]["tpr_at_1pct"] and tuned.rows[0]["val/tpr_at_1pct_hi"] > 0


def test_loops_end_a_curve_however_low_their_perplexity(run):
    job = [*JOB[:-1], "watermark=unigram", "watermark.rule.gamma=0.02", "attack=none", "experiment.budgets=1000"]
    job += ["experiment.strengths.bias=[0.01,36]", "experiment.added_strengths=1", "decoding.repeat_penalty=0"]
    held, tried = split(run(*job, "data.calibration_limit=0"))
    assert tried.strength.tolist() == [0.01, 0.6, 36] and tried.repeats.tolist() == [False, False, True]
    assert tried.ppl_ratio.max() < 1000 and (*held.choice, *held.strength) == ("repeats beyond", 0.6)


def test_a_drop_in_distinct_bigrams_within_chance_ends_no_curve():
    def kept(*changes):
        rungs = [SimpleNamespace(bigram_change=Estimate(*each)) for each in changes]
        return len(StrengthSweep.on_curve(SimpleNamespace(rungs=rungs, bigram_drop=0.03)))

    unsure, clear, small = (-0.05, -0.12, 0.02), (-0.1, -0.15, -0.05), (-0.02, -0.03, -0.01)
    assert (kept(unsure, unsure), kept(small, unsure, clear, unsure), kept(clear, clear)) == (2, 2, 0)


def test_a_budget_on_a_metric_is_how_much_worse_it_may_be(run):
    job = [*JOB, "watermark=unigram", "watermark.rule.gamma=0.02", "attack=none", "decoding.repeat_penalty=0"]
    job += ["experiment.cost=distinct_bigrams", "experiment.budgets=0.02", "experiment.strengths.bias=[0,36]"]
    row, *_, control = run(*job, "data.calibration_limit=0", "judge.path=null").rows
    assert (row["budget_on"], row["choice"], row["strength_below"]) == ("distinct_bigrams", "on the curve", 0)
    assert row["distinct_bigrams"] == pytest.approx(control["distinct_bigrams"] - 0.02)


@pytest.mark.slow
def test_a_rerun_finds_the_same_strengths_in_the_store_and_temperatures_share_no_curve(run):
    job = [each for each in JOB if "temperature" not in each]
    job += ["watermark=unigram", "attack=none", "experiment.budgets=1000", "experiment.strengths.bias=[1]"]
    first, again = run(*job), run(*job)
    assert again.rows == first.rows and again.cost["forward_passes"] == 0
    tried = split(first)[1]
    assert tried.strength.tolist() == [1, 2, 4] * 2
    assert sorted(map(tuple, tried.groupby("curve").temperature.unique())) == [(0.5,), (1,)]


@pytest.mark.slow
def test_watermarks_with_a_whole_strength_or_a_learned_table_have_curves(run):
    job = *JOB, "experiment.watermarks='synthid,bands'", 'experiment.grid.attack=["attack=none,delete"]'
    held, _ = split(run(*job, "experiment.budgets=1000", "experiment.added_strengths=1"))
    assert held.watermark.tolist() == ["synthid"] * 2 + ["bands"] * 2 and held.tpr_at_1pct.notna().all()


@pytest.mark.parametrize(("cost", "is_free"), first_few([("ppl_ratio", True), ("self_bleu", False)]))
def test_a_distortion_free_watermark_is_within_any_budget_on_single_answers(run, cost, is_free):
    job = *JOB, "watermark=racemark", "watermark.strength=0", "attack=none", f"experiment.cost={cost}"
    (row,) = split(run(*job, "experiment.budgets=1", "metrics=[]" if is_free else f"metrics=[{cost}]"))[0].itertuples()
    assert (row.choice, row.starts_at_no_cost) == ("fixed", is_free)


def test_another_detector_is_chosen_only_if_clearly_better():
    def hits(*counts):
        return Counter(dict(zip("abcd", counts, strict=True)))

    usual, lucky, better = hits(1, 1, 1, 1), hits(9, 1, 1, 1), hits(2, 2, 2, 1)  # gains of 2 ± 2, and 0.75 ± 0.25
    assert best_of({"usual": usual, "lucky": lucky}) == "usual"
    assert best_of({"usual": usual, "lucky": lucky, "better": better}) == "better"


HALVES = """
import numpy as np
import tracemark
from tracemark.bench.watermarks.detectors import Detector, Evidence

class Halves(tracemark.TokenList):
    def detectors(self):
        real = super().detectors()[0].over_keys

        def sighted(half):
            def statistic(key, ids):
                return real.statistic(key, ids) if key.index % 2 == half else Evidence.of(1, np.zeros(len(ids)))

            return Detector(f"half{half}", statistic, None, valid=True, exact=True)

        return [sighted(0), sighted(1)]
"""


@pytest.mark.parametrize("exact", quick([True, False], True))
def test_a_detector_is_never_chosen_on_the_texts_that_it_scores(run, exact):
    """Each detector sees one half of the keys. Chosen on its own texts, it would detect them all."""
    Path("conf/watermark").mkdir(parents=True)
    Path("halves.py").write_text(HALVES.replace("exact=True", f"exact={exact}"))
    Path("conf/watermark/halves.yaml").write_text(
        "name: halves\nrule: {_target_: halves.py:Halves}\nchannel: {_target_: tracemark.Bias, strength: 20}"
    )
    job = *JOB, "watermark=halves", "attack=none", "experiment.budgets=1000"
    Path("prompts.txt").write_text("".join(f"Item {number}\n" for number in range(400)))
    many = "data=file", "data.path=prompts.txt", "data.format=lines", "data.limit=100"
    row = run(*job, *(["data.calibration_limit=0"] if exact else many)).rows[0]
    assert (row["detector"], row["detector_choice"], row["tpr_at_1pct"]) == ("half1/half0", "cross-fitted", 0)
    if not exact:  # 100 negatives resolve 0.1% only under further keys
        assert row["calibrated_tpr_at_0p1pct"] == 0 and row["keys_at_0p1pct"] == 64


def test_the_tokens_needed_by_hand():
    assert lengths(50) == [8, 12, 16, 24, 32, 48, 50] and lengths(8) == [8]
    rates = [
        {"tpr_at_1pct": r, "tpr_at_1pct_lo": r - 0.1, "tpr_at_1pct_hi": r + 0.1} for r in (0.5, 0.92, 0.85, 0.9, 0.95)
    ]
    assert needed("n", [8, 12, 16, 24, 32], rates) == {"n": 24, "n_lo": 12, "n_hi": None}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("judge.path=null", "judge.path names no model"),
        ("watermark=none", "cannot take watermark=none"),
        ("+experiment.strengths.kwg=[1]", "kwg names no watermark"),
        ("watermark=racemark +experiment.strengths.race=[1]", "race names no watermark"),
        ("watermark.strength=1 +experiment.strengths.kgw=[2]", "watermark.strength fixes"),
        ("watermark=gumbel +experiment.strengths.gumbel=[2]", "it has no strength"),
        ("experiment.budgets=0", "multiples of the unwatermarked perplexity"),
        ("experiment.cost=loops", r"add metrics=\[loops\]"),
        ("experiment.cost=answer_tokens", "has no direction"),
        ("experiment.cost=distinct_bigrams", "needs budgets in its own units"),
        ("experiment.cost=kl watermark=bestof", "bestof has no kl"),
    ],
)
def test_bad_settings_are_refused_before_any_work(command, settings, cause):
    assert re.search(cause, command("run", *JOB, "model=tiny", "watermark=kgw", "attack=none", *settings.split()).error)


def test_a_dry_run_at_paper_scale_lists_the_most_that_it_can_cost(command, public_data):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    job = "run", "experiment=watermark_frontier", "experiment.watermarks='skipmark,dgmark'", "attack=none"
    reply = command(*job, "model=tiny", "data.limit=4", "logger=none", "dry_run=true", "hydra.run.dir=dry")
    assert reply.code == 0 and "not known yet" in reply.err, reply.err
    plan = [line["of"] for line in json.loads(Path("dry/plan.json").read_text()) if line["stage"] == "generate"]
    sets = Counter(", ".join(each.split(", ")[:2]) for each in plan)
    del sets["unwatermarked, calibration"]
    assert sets == {"skipmark, test": 4 + 2, "dgmark, test": 4 + 2, "unwatermarked, test": 1}
