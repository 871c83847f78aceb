import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import tracemark
from tests.conftest import Run
from tracemark.bench.data.file import PromptFile
from tracemark.bench.data.labelled import read_labelled
from tracemark.bench.errors import TracemarkError
from tracemark.bench.files import write_jsonl
from tracemark.evaluators.report.load.runs import find_runs
from tracemark.evaluators.report.rank.leaderboards import leaderboards
from tracemark.evaluators.report.rank.sides import side

OURS = "experiment=watermark", "watermark=unigram", "data.limit=8", "data.calibration_limit=2", "decoding.eos=ban"
PAIR = [{"id": 1, "label": 1, "score": 2.5}, {"id": 1, "label": 0, "score": -1}]


@pytest.fixture
def bring(command, no_pictures):
    """As `run`, without its settings of decoding."""
    folders = (Path(f"brought{number}") for number in range(99))

    def call(*overrides):
        folder = next(folders)
        reply = command("run", "model=tiny", "logger=none", *overrides, f"hydra.run.dir={folder}")
        assert reply.code == 0, reply.err
        return Run(folder)

    return call


def saved(lines, name="theirs.jsonl"):
    write_jsonl(Path(name), lines)
    return "experiment=corpus", f"data.path={name}"


def read(path, **settings):
    return read_labelled(PromptFile(name="file", path=str(path), **settings), "text")[0]


def boards(*runs):
    found = leaderboards(find_runs([each.folder for each in runs], whole=True)[0])
    return [{entry.name: entry for entry in board.entries if entry.competes} for board in found if board.metric]


def test_scores_get_the_metrics_of_our_own_rows_and_load_no_model(bring, monkeypatch):
    monkeypatch.setattr("tracemark.bench.models.hub.locate", lambda *_, **__: pytest.fail("a model was looked up"))
    frame = pd.DataFrame(
        [(m, s, y) for m in ("=near", "far") for s in ("test", "calibration") for y in (0, 1) for _ in range(119)],
        columns=["method", "split", "label"],
    )
    frame["score"] = np.random.default_rng(0).normal(frame.label * (1 + (frame.method == "far")))
    frame.loc[120, "score"] = math.nan
    frame.to_csv("theirs.csv", index=False)
    result = bring("experiment=corpus", "model=llada", "data.path=theirs.csv")
    assert [(row["watermark"], row["source"]) for row in result.rows] == [
        ("=near", "theirs.csv"),
        ("far", "theirs.csv"),
    ]
    for row in result.rows:
        own = frame[frame.method == row["watermark"]].fillna(-99)
        test, highest = own[own.split == "test"], own.query("split != 'test' and label == 0").score.max()
        assert row["auc"] == pytest.approx(roc_auc_score(test.label, test.score))
        assert row["tpr_at_1pct"] == pytest.approx((test.query("label == 1").score > highest).mean())
    assert result.rows[0]["n_unscored"] == 1 and "theirs.csv, line 122" in result.rows[0]["notice"]
    (board,) = boards(result)
    assert list(board) == ["far, from theirs.csv", "=near, from theirs.csv"]


def test_a_runs_texts_go_out_and_come_back(run, bring):
    ours = run(*OURS, "keys=2")
    texts = ours.jsonl("attacked")
    assert {(line["id"], line["prompt"]) for line in texts} == {(p["id"], p["prompt"]) for p in ours.jsonl("prompts")}

    attacked = run(*OURS, "keys=2", "attack=delete")
    again = bring(*saved(texts), "watermark=unigram", "attack=delete")
    figures = "auc", "auc_lo", "tpr_at_1pct", "val/auc", "ppl", "ppl_hi", "val/ppl", "distinct_bigrams", "meaning_kept"
    assert [again.rows[0][name] for name in figures] == pytest.approx([attacked.rows[0][name] for name in figures])
    assert again.rows[0]["unmarked_ppl"] == pytest.approx(ours.rows[-1]["ppl"])
    assert again.jsonl("attacked") == attacked.jsonl("attacked") != texts
    assert not any(again.cost[name] for name in ("forward_passes", "judge_passes"))

    rewrites = [old | {"text": new["text"]} for old, new in zip(texts, attacked.jsonl("attacked"), strict=True)]
    write_jsonl(Path("rewrites.jsonl"), rewrites[::-1])
    back = run(*OURS, "keys=2", "attack=file", "attack.path=rewrites.jsonl")
    assert (back.jsonl("scores"), back.cost["forward_passes"]) == (attacked.jsonl("scores"), 0)

    scored = [line | {"score": len(line["text"]), "method": "mine"} for line in attacked.jsonl("attacked")]
    theirs = bring(*saved(scored + rewrites, "both.jsonl"), "watermark=unigram")
    assert [(row["attack"], row["ppl"]) for row in theirs.rows] == [("delete 0.2", None), ("rewritten", None)]
    own = {"unigram, per_key", "unigram, z"}
    assert [set(board) - own for board in boards(ours, attacked, again, theirs)] == [
        set(),
        {"unigram, per_key, from theirs.jsonl", "mine, from both.jsonl"},
        {"unigram, per_key, from both.jsonl"},
    ]


def test_a_board_is_shared_only_on_the_same_prompts_and_pairs_by_them(run, bring, command):
    ours = run(*OURS, "watermark.strength=1")
    prompts = {line["id"]: line["prompt"] for line in ours.jsonl("prompts")}
    lines = [
        {"label": line["label"], "score": line["score"], "prompt": f" {prompts[line['id']]}\r\n"}
        for line in ours.jsonl("scores")[15::-1]
    ]
    copy = bring(*saved(lines, "copy.jsonl"))
    assert copy.rows[0]["threshold_source"] == "test_roc"
    fewer, bare = (
        bring(*saved(lines[:-1], "fewer.jsonl")),
        bring(*saved([e | {"prompt": ""} for e in lines], "bare.jsonl")),
    )
    shared, *apart = boards(ours, copy, fewer, bare)
    assert [list(board) for board in apart] == [["fewer, from fewer.jsonl"], ["bare, from bare.jsonl"]]
    guest, host = shared["copy, from copy.jsonl"], shared["unigram, per_key"]
    assert side(guest, "auc").prompts.influences == pytest.approx(side(host, "auc").prompts.influences)
    assert guest.values["tpr_at_10pct"] is None
    assert command("report", ".", "--out", "report", "--no-figures", "--baseline", "unigram").code == 0
    assert "scores made elsewhere (copy.jsonl)" in Path("report/leaderboard.md").read_text()


@pytest.mark.parametrize(
    ("third", "message"),
    [
        ({"score": 1}, "'label' is missing"),
        ({"label": 2, "score": 1}, "the label '2'"),
        ({"label": "yes", "score": 1}, "the label 'yes'"),
        ({"id": "1", "label": 1.0, "score": 1}, "the id '1' is also at bad.jsonl, line 1"),
        ({"label": 1, "score": "high"}, "the score 'high'"),
        ({"label": 1, "score": "1,234"}, "the score '1,234'"),
        ({"label": 1, "score": "inf"}, "the score is infinite"),
        ({"label": 1, "score": 1, "split": "train"}, "the split 'train'"),
        ({"label": 1, "score": 1, "key_index": -1}, "the key_index '-1'"),
        ({"label": 0, "score": 1, "method": "None"}, "'None' cannot name a method"),
    ],
)
def test_a_bad_line_is_named(third, message):
    saved([*PAIR, third], "bad.jsonl")
    with pytest.raises(TracemarkError, match=f"bad.jsonl, line 3: {message}"):
        read("bad.jsonl")


@pytest.mark.parametrize(
    ("lines", "overrides", "message"),
    [
        (PAIR[:1], "", "line 1: theirs, which starts here, has no unwatermarked test line"),
        ([PAIR[0], PAIR[1] | {"score": None}], "", "line 2: no unwatermarked test line of theirs has a score"),
        (PAIR, "attack=delete", "has only scores"),
        (PAIR, "keys=2", "key_index"),
        (PAIR, "data.limit=1 length.tokens=8", "Leave out data.limit, length.tokens"),
        (PAIR, "watermark=kgw", "has scores of its own"),
        (PAIR, "detector=z", "Give watermark= too"),
        ([PAIR[0] | {"prompt": "Why?"}, PAIR[1]], "", "line 2: 'prompt' is missing"),
        ([{"label": 1, "text": "A"}, {"label": 0, "text": "B"}], "", "name its watermark with watermark="),
    ],
)
def test_what_cannot_be_measured_is_refused(command, lines, overrides, message):
    assert message in command("run", *saved(lines), "model=tiny", "logger=none", *overrides.split()).error


def test_the_tokenizer_that_scores_texts_is_never_guessed(command, monkeypatch):
    monkeypatch.setattr("tracemark.bench.models.hub.locate", lambda *_, **__: pytest.fail("a model was looked up"))
    job = saved([{"label": 1, "text": "A"}, {"label": 0, "text": "B"}])
    assert "Name it with model=" in command("run", *job, "watermark=kgw", "logger=none").error


def test_a_dry_run_lists_the_judge_and_the_attack(command):
    job = *saved([line | {"text": "the box"} for line in PAIR]), "model=tiny", "attack=chain", "logger=none"
    assert command("run", *job, "dry_run=true", "hydra.run.dir=dry").code == 0
    plan = json.loads(Path("dry/plan.json").read_text())
    assert [(line["stage"], line["missing"]) for line in plan] == [("attack", 1), ("judge", 1)]  # one distinct text


def test_every_format_gives_the_same_lines():
    frame = pd.DataFrame({"label": [True, False], "text": [" a, b", "c"], "score": [0.25, math.nan]})
    frame.to_parquet("a.parquet"), frame.to_json("a.json", orient="records"), frame.to_csv("a.tsv.gz", sep="\t")
    Path("a.csv").write_text("Our scores\r\n\r\nLabel;Text;Score\r\n1,0; a, b;0,25\r\nFALSE;c;#N/A\r\n", "utf-16")
    for name in ("a.parquet", "a.json", "a.tsv.gz", "a.csv"):
        found = [(line.marked, line.text, str(line.score)) for line in read(name)]
        assert found == [(True, " a, b", "0.25"), (False, "c", "nan")], name
    for name, text in {"marked/1.txt": " a", "calibration/unmarked/1.md": "b"}.items():
        Path("folder", name).parent.mkdir(parents=True)
        Path("folder", name).write_text(text)
    chat = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "c"}]
    Path("folder/unmarked.jsonl").write_text(json.dumps({"messages": chat}))
    assert [(line.marked, line.part, line.prompt, line.text) for line in read("folder")] == [
        (False, "calibration", "", "b"),
        (True, "test", "", " a"),
        (False, "test", "Why?", "c"),
    ]


def test_padding_is_no_part_of_a_text_or_a_rewrite():
    saved([{"label": 1, "original": "asked", "text": "an answer<|eot_id|><|endoftext|>"}])
    assert read("theirs.jsonl")[0].text == "an answer"
    assert tracemark.attack(["asked"], "file", tracemark.load_model("tiny"), path="theirs.jsonl") == ["an answer"]


def test_an_outside_attacker_must_rewrite_every_text():
    saved([{"original": "a  b", "text": "c"}], "r.jsonl")
    model = tracemark.load_model("tiny")
    assert tracemark.attack([" a b", ""], "file", model, path="r.jsonl") == ["c", ""]
    with pytest.raises(TracemarkError, match="no rewrite of 1 of 2 texts, such as 'd'"):
        tracemark.attack(["a b", "d"], "file", model, path="r.jsonl")
    saved([{"original": "a", "text": "a", "rewrite": "b"}], "same.jsonl")
    with pytest.raises(TracemarkError, match="changes no text"):
        tracemark.attack(["a"], "file", model, path="same.jsonl")
