import json
import math
from itertools import combinations
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sklearn.metrics import roc_auc_score

from tests.conftest import Run
from tracemark.bench.attribution.trajectories import load_trajectories
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.quickstart.openings import WATERMARK_OPENING, attribution_opening
from tracemark.evaluators.results.tables import markdown, print_rows, write_csv


def assert_aucs_follow_from_scores(result):
    lines = pd.DataFrame(result.jsonl("scores"))
    for index, row in enumerate(result.rows):
        if row.get("auc") is not None:
            own = lines[lines.row == index]
            assert row["auc"] == pytest.approx(roc_auc_score(own.label, own.score.fillna(-1e300)))
            assert row["auc_lo"] <= row["auc"] <= row["auc_hi"]


def test_the_quickstart_shows_both_halves_ends_with_its_report_and_repeats_for_free(run, command):
    small = ["length.tokens=16", "length.block=8", "data.limit=6", "trainer.max_steps=4"]
    first = run(*small, drawn=True)
    scorers = [(row["attribution"], row["control"]) for row in first.rows if row["experiment"] == "attribution"]
    assert scorers == [("gta", None), ("kernel", None), ("gta", "self"), ("bag_of_tokens", "text")]
    assert {row.get("watermark") for row in first.rows} == {"unigram", "dgmark", "none"}
    figures = {file.name for file in (first.folder / "figures").iterdir()}
    assert figures >= {"ddm_heatmap.png", "attribution_roc.png", "watermark_roc.png", "marked_text.html"}
    assert all(file.stat().st_size for file in (first.folder / "figures").iterdir())
    assert all(row[name] is None for row in first.rows for name in ("task_accuracy", "task_accuracy_hi"))
    assert (first.rows[0]["ppl"], first.rows[-1]["auc"]) == (None, None)
    assert (first.cost["train_steps"], first.cost["forward_passes"]) == (4, (2 * 2 + 3) * 6 * 16)
    assert_aucs_follow_from_scores(first)

    with mock.patch("matplotlib.figure.Figure.savefig", lambda _, path: path.touch()):
        reply = command("run", "model=tiny", "logger=none", *small, f"hydra.run.dir={first.folder}")
    second, said = Run(first.folder), " ".join(reply.out.split())
    assert (reply.code, second.rows) == (0, first.rows)
    assert reply.err == f"{attribution_opening(RunConfig.compose([]).scenario)}\n{WATERMARK_OPENING}\n"
    assert second.cost["train_steps"] == second.cost["forward_passes"] == second.cost["judge_passes"] == 0
    assert f"has an AUC of {first.rows[1]['auc']:.2f} [" in said and "of 6 texts after 30% of the tokens" in said
    assert "random weights (tiny)" in said and "small proxy models" not in said
    page = first.folder / "report" / "report.html"
    assert said.endswith(f"Report {page}") and "/.pending" not in page.read_text()


def test_scoring_again_makes_no_forward_pass(run):
    first = run("experiment=attribution")
    assert [row["control"] for row in first.rows] == [None, "self", "text"]
    for change in ("effects.alpha=3", "feature=filtered", "attribution=logistic", "confidence_digits=1"):
        again = run("experiment=attribution", change, "seed=5", "batch_size=3")
        assert again.cost["forward_passes"] == again.cost["train_steps"] == 0
        assert again.jsonl("scores")[0] != first.jsonl("scores")[0]
    assert run("experiment=attribution", "decoding.temperature=1", "seed=1").cost["train_steps"] == 0


def test_the_protocols_use_the_prompts_that_they_claim(run, tiny):
    from tracemark.evaluators.config.run_config import RunConfig
    from tracemark.trainers.finetune import hold_out

    def ids(result, part):
        return set(load_trajectories(result.folder / "trajectories" / f"tiny-R-{part}.npz").ids)

    config = RunConfig.compose(["model=tiny", "experiment=attribution"])
    trained_on = {e.id for e in hold_out(config.data.split(tiny.codec).take("finetune"), config.recipe)[0]}
    default, paper = run("experiment=attribution"), run("experiment=attribution", "protocol=paper")
    parts = [trained_on, *(ids(default, part) for part in ("reference", "calibration", "test"))]
    assert not any(a & b for a, b in combinations(parts, 2))
    assert ids(paper, "test") <= trained_on
    assert (default.rows[0]["threshold_source"], paper.rows[0]["threshold_source"]) == ("calibration", "test_roc")
    assert paper.rows[0]["protocol"] == "paper"
    assert paper.rows[0]["val/auc"] is None


def test_a_model_against_itself_is_at_chance_while_two_models_are_not(run):
    sizes = "data.limit=400", "data.calibration_limit=0", "length.tokens=8", "attribution=logistic"
    result = run("experiment=attribution", "scenario=custom", "scenario.models=[tiny,tiny_deep]", *sizes)
    assert result.cost["train_steps"] == 0
    assert result.rows[0]["auc"] > 0.75
    assert result.rows[1]["control"] == "self"
    assert result.rows[1]["auc"] == pytest.approx(0.5, abs=0.08)  # under three standard errors


@pytest.mark.slow
def test_trained_checkpoints_serve_as_candidates_and_as_models(run):
    full, lora = (run("experiment=train", *extra).rows[0] for extra in ([], ["trainer.lora_rank=2"]))
    assert (full["step"], full["n_examples"]) == (8, 64)
    listed = f"scenario.models=['{full['checkpoint']}','{lora['checkpoint']}']"
    result = run("experiment=attribution", "scenario=custom", listed, "attribution=replay")
    assert (result.cost["train_steps"], result.rows[0]["auc"], result.rows[0]["access"]) == (0, 1, "replay")
    assert run("experiment=generate", f"model.path={full['checkpoint']}").cost["forward_passes"] == 0


def test_generate_keeps_a_users_file_as_it_is(run, tmp_path, tiny):
    prompts = ["a rather long prompt, the longest", "b", "the [MASK] box", "b"]
    Path("p.jsonl").write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
    result = run("experiment=generate", "data=file", "data.path=p.jsonl", "data.limit=null")
    samples, stored = result.jsonl("samples"), load_trajectories(result.folder / "trajectories.npz")
    assert [(sample["id"], sample["prompt"]) for sample in samples] == list(enumerate(prompts))
    assert [sample["prompt_ids"] for sample in samples] == [tiny.codec.template(prompt) for prompt in prompts]
    assert stored.token_ids.tolist() == [sample["token_ids"] for sample in samples]
    assert (stored.confidence.shape, stored.confidence.dtype) == ((4, 16, 16), np.float32)
    lengths = [len(tiny.codec.answer_ids(sample["token_ids"])) for sample in samples]
    assert result.rows[0]["answer_tokens"] == np.mean(lengths)


def test_a_watermark_run_beside_its_control(run, monkeypatch, tmp_path, workspace):
    from tracemark.evaluators.quality.perplexity import PerplexityModel

    monkeypatch.setenv("TRACEMARK_KEY", "a-very-secret-key")
    result = run("experiment=watermark", "length.tokens=48", "decoding.eos=ban")
    marked, published, _, control = result.rows
    assert (marked["detector"], marked["threshold_source"], marked["auc"]) == ("per_key", "exact", 1)
    assert (published["detector"], published["threshold_source"], published["fpr"]) == ("z", "calibration", 0)
    assert published["tpr_at_1pct"] is None
    assert marked["val/auc"] == 1
    assert_aucs_follow_from_scores(result)
    plain = [sample for sample in result.jsonl("samples") if sample["watermark"] == control["watermark"] == "none"]
    judged = PerplexityModel(path="tiny").losses(workspace, [s["prompt"] for s in plain], [s["text"] for s in plain])
    assert control["ppl"] == pytest.approx(math.exp(judged["loss"].sum() / (12 * 48)), rel=0.05)
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"a-very-secret" in file.read_bytes()]

    idle = run("experiment=watermark", "length.tokens=48", "decoding.eos=ban", "watermark.strength=0")
    assert (idle.cost["forward_passes"], idle.rows[0]["auc"]) == (0, 0.5)
    assert run("experiment=watermark", "length.tokens=48", "decoding.eos=ban", "watermark=none").rows == [control]


def test_answers_too_short_to_score_are_counted(run):
    row = run("experiment=watermark", "length.tokens=4").rows[0]
    assert (row["n_unscored"], row["auc"]) == (24, None)


def test_human_text_serves_as_negatives(run, public_data):
    rows = run("experiment=watermark", "data=c4", "length.tokens=48").rows
    human = next(row for row in rows if (row["detector"], row["negatives"]) == ("per_key", "human"))
    assert human["n_negative"] > 600
    assert human["fpr_at_1pct"] < 0.03
    assert human["n_negative_at_0p1pct"] >= 4000 and human["fpr_at_0p1pct_hi"] < 0.001


def test_human_text_sets_thresholds_with_no_calibration_prompts_decoded(run, public_data):
    shared = "experiment=watermark", "data=c4", "length.tokens=32", "detector=z", "human_texts=120"
    without, with_them = (run(*shared, f"data.calibration_limit={count}").rows[1] for count in (0, 2))
    assert (without["negatives"], without["accuracy"]) == ("human", None)
    assert without["fpr_at_5pct"] is not None
    assert [without[name] for name in ("tpr_at_5pct", "fpr_at_5pct")] == [
        with_them[name] for name in ("tpr_at_5pct", "fpr_at_5pct")
    ]


def test_users_text_stays_text(run, tmp_path):
    Path("p.jsonl").write_text("".join(json.dumps({"prompt": f"<script>{n}</script>"}) + "\n" for n in range(8)))
    result = run("experiment=watermark", "data=file", "data.path=p.jsonl", "data.limit=2")
    page = (result.folder / "figures" / "marked_text.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page
    write_csv(tmp_path / "t.csv", [{"name": "=1+1", "gap": -1, "n": None}, {"name": "b", "gap": 0.5, "n": 3}])
    assert (tmp_path / "t.csv").read_text().splitlines()[1:] == ["'=1+1,-1,", "b,0.5,3"]
    assert markdown("t", [], ["h"], [["a|<b> *c* d_e"]]).splitlines()[-1] == r"| a\|\<b\> \*c\* d_e |"


@pytest.mark.parametrize("width", [80, 240])
def test_the_terminal_never_breaks_a_number(width, monkeypatch, capsys):
    monkeypatch.setattr("tracemark.evaluators.results.tables.console", lambda: Console(width=width))
    names = "auc", "accuracy", "tpr_at_5pct", "tpr_at_1pct", "fpr_at_1pct"
    metrics = {name + end: value for name in names for end, value in (("", 0.5), ("_lo", 0.25), ("_hi", 0.75))}
    shared = {"experiment": "attribution", "n_positive": 128, "n_negative": 128, **metrics}
    print_rows([shared | {"attribution": name} for name in ("gta", "bag_of_tokens")])
    out = capsys.readouterr().out
    assert out.count("[0.250, 0.750]") == 2 * (3 if width == 80 else 5)
    assert "bag_of_tokens" in out and "128+128" in out and "TPR at 5%" in out
