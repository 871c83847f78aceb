"""The studies that remake dgMARK's tables and figures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.conftest import quick
from tracemark.bench.watermarks.keys import Key, environment_key
from tracemark.bench.watermarks.parity import Parity, UnkeyedParity
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.search_path import CONF
from tracemark.evaluators.experiments.views.labels import labels_of
from tracemark.evaluators.experiments.watermark.dgmark.windows import window_detector
from tracemark.evaluators.report.load.runs import find_runs
from tracemark.evaluators.report.rank.leaderboards import leaderboards
from tracemark.evaluators.report.render.published import published_tables
from tracemark.evaluators.results.published import STUDIES, as_printed
from tracemark.evaluators.runtime.dry_run import estimate_plan
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.runtime.hardware import hardware
from tracemark.evaluators.runtime.plan import Plan

POINTS = {"table1": 6, "table4": 6, "table9": 8, "table10": 4, "table11": 8}
POINTS |= {"figure2": 56, "figure4": 20, "figure5": 13, "figure9": 20, "figure10": 8, "figure15": 10}
SMALL = "data=builtin", "data.limit=3", "data.calibration_limit=0", "min_tokens=0", "meaning.path=null"


@pytest.mark.parametrize("name", quick(POINTS, "table1", "table4", "figure4", "figure10"))
def test_a_study_dry_runs_at_the_papers_scale_with_a_point_for_each_published_line(name, checkpoint_files, monkeypatch):
    def fetch(repo, revision, weights):
        assert not weights
        return checkpoint_files / "reference" / ("dream" if "Dream" in repo else "llada")

    monkeypatch.setattr("tracemark.bench.models.hub._download", fetch)
    monkeypatch.setattr("tracemark.bench.models.hub.is_local", lambda *_: False)
    monkeypatch.setattr("tracemark.evaluators.runtime.plan.decoding_need", lambda *_: None)
    found = {file.stem.removeprefix("dgmark_") for file in CONF.glob("experiment/dgmark_*")}
    assert found == {*POINTS, "table2", "table3", "table8"}
    config = RunConfig.compose([f"experiment=dgmark_{name}", "human_texts=0", "data.calibration_limit=0"])
    study, job = config.group("experiment"), Job(Path(), Plan(config.workspace(dry=True)))
    points = study.points(config)
    assert (len(points), points[0].values) == (POINTS[name], config.values)
    study.prepare(points, job)
    plan = estimate_plan(job.plan, hardware("h100", config.device))
    assert len({(line["stage"], line["of"]) for line in plan}) == len(plan)
    assert {line["missing"] for line in plan} == {300}

    rows = [p.labels() | p.tuning() | {"attack": p.attack.label, "amount": p.attack.amount} for p in points]
    labels = [labels_of(row | {"detector": f"window{size}"}) for row in rows for size in study.windows or [8]]
    for line in as_printed(STUDIES[study.name])[1] if study.name in STUDIES else ():
        assert sum(all(own[key] == line[key] for key in own if key in line) for own in labels) == 1, line
    for point in points if name == "table1" else ():
        protocol = (8, 100) if point.model.name == "dream" else (32, 200)
        assert (point.length.tokens, point.length.block, point.general.min_tokens) == (256, *protocol)


def study(run, name, *overrides):
    return run(f"experiment=dgmark_{name}", *{each.partition("=")[0]: each for each in (*SMALL, *overrides)}.values())


def table(result, name):
    lines = (result.folder / f"tables/{name}.md").read_text().splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("|")]


@pytest.mark.parametrize(
    ("name", "pinned", "published"),
    [
        ("table1", "seed=0", ["dream", "writingprompts", "not run", "6.87", "0.682", "0.007"]),
        ("table9", "watermark.lookahead=3 sampling=greedy", ["entropy", "3+3", "4.84", "0.970"]),
        ("table10", "watermark.lookahead=3 watermark=dgmark_unkeyed", ["margin", "3+3", "9.17"]),
        ("table11", "watermark.lookahead=1 sampling=top3", ["writingprompts", "not run", "6.95", "0.995"]),
        ("figure2", "watermark.lookahead=1 attack=insert attack.rate=0.3", ["insert_ids 0.3", "3+3", "0.880"]),
    ],
)
def test_a_table_stands_beside_the_papers_and_claims_none_of_it(run, name, pinned, published):
    lines = table(study(run, name, *pinned.split()), name)
    assert sum(set(published) <= set(line) for line in lines) == 1


def test_table_4_reads_z_against_the_normal(run):
    result = study(run, "table4", "sampling=top3", "data.limit=8")
    index, row = next((index, row) for index, row in enumerate(result.rows) if row["detector"] == "z")
    z = np.array([line["score"] for line in result.jsonl("scores") if line["row"] == index and line["label"]])
    rates = [row[f"nominal_tpr_at_{name}"] for name in ("10pct", "1pct", "0p1pct", "0p01pct")]
    assert rates == [(z > threshold).mean() for threshold in (1.2816, 2.3263, 3.0902, 3.7190)]
    sheets = published_tables(leaderboards(find_runs([result.folder])[0]))
    assert [sheet.title[14:21] for sheet in sheets] == ["Table 2", "Table 4"]
    assert rates[0] > rates[3] and {"8+8", "4.98", "0.8056"} <= set(table(result, "table4")[2])


def test_figure_4_generates_at_each_length(command, no_pictures):
    job = "experiment=dgmark_figure4", "scale=cpu", "model=tiny", "logger=none", "watermark.lookahead=1"
    assert command("run", *job, *SMALL, "judge.path=null", "decoding.eos=ban", "hydra.run.dir=out").code == 0
    assert json.loads(Path("out/results.json").read_text())["cost"]["forward_passes"] == 2 * 3 * (16 + 32 + 64)
    assert Path("out/figures/figure4_tpr.png").exists()


def test_figure_5_counts_each_window_under_its_texts_key(run, tiny):
    result = study(run, "figure5", "attack=none", "experiment.distributions.0.window=4", "keys=2")
    found, expected = pd.read_csv(result.folder / "tables/figure5.csv"), np.zeros(5, int)
    for sample in (each for each in result.jsonl("samples") if each["watermark"] != "none"):
        ids = np.array(tiny.codec.encode(sample["text"]))
        matches = Parity().bits(environment_key().at(sample["key_index"]), ids) == np.arange(len(ids)) % 2
        for start in range(len(ids) - 3):
            expected[matches[start : start + 4].sum()] += 1
    assert found[found.side == "marked"].windows.tolist() == expected.tolist()


def test_the_boxes_hold_each_answers_perplexity_and_length(run):
    result = study(run, "figure9", "watermark=kgw", "watermark.strength=2", "sampling=top3", "data.limit=1")
    found = pd.read_csv(result.folder / "tables/figure9.csv").set_index("method").perplexity
    assert [found["kgw strength=2"], found["none"]] == pytest.approx([result.rows[0]["ppl"], result.rows[-1]["ppl"]])
    result = study(run, "figure15", "sampling=top3")
    found = pd.read_csv(result.folder / "tables/figure15.csv").groupby("method").answer_tokens.mean()
    assert found["dgmark"] == pytest.approx(result.rows[0]["answer_tokens"])
    assert (result.folder / "figures/figure15.png").exists()


def test_figure_10_has_each_window_under_both_dippers(run):
    result = study(run, "figure10", "watermark.lookahead=1", "attack.growth=0.5")
    measured = [[*line[:2], line[-1]] for line in table(result, "figure10") if "3+3" in line]
    assert [line[2] for line in measured] == ["0.80", "0.79", "0.76", "0.73", "0.70", "0.68"]
    assert measured[-1][:2] == ["dipper_order10 40", "32"]
    assert (result.cost["paraphrases"], result.cost["forward_passes"]) == (2 * 6, 6 * 16)


def test_a_window_of_any_size():
    ids = [0, 1] * 8 + [1, 0] * 2  # 16 matches, then 4 misses
    score = window_detector(UnkeyedParity(), 16).test(Key("any"), ids).score
    assert score == pytest.approx(np.mean([((matches - 8) / 2) ** 2 for matches in (16, 15, 14, 13, 12)]))
    assert np.isnan(window_detector(UnkeyedParity(), 32).test(Key("any"), ids).score)
    key, ids = Key("any"), list(range(40))
    assert window_detector(Parity(), 8).test(key, ids).score == Parity().detectors()[2].test(key, ids).score


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("figure10 watermark=racemark attack=none", "position parity, which watermark=racemark lacks"),
        ("figure5 attack=none length.tokens=16", "no window of 32"),
        ("figure9 watermark=tango watermark.strength=1 judge.path=null", "judge.path cannot be null"),
    ],
)
def test_what_cannot_be_drawn_is_refused_before_decoding(command, overrides, message):
    assert message in command("run", *f"experiment=dgmark_{overrides}".split(), "model=tiny", "logger=none").error
    assert not Path("store").exists()
