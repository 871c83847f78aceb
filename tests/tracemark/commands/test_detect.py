import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tracemark
from tests.releases import FIXTURE, KEPT, upgraded
from tracemark.bench.models.codec import Codec
from tracemark.bench.watermarks.detectors import NO_CELL, Cells, published_z
from tracemark.bench.watermarks.keys import Key

NAMED = "model=tiny", "watermark=dgmark"


@pytest.fixture
def marked(run, monkeypatch):
    monkeypatch.setenv("TRACEMARK_KEY", "right")
    sizes = "length.tokens=96", "length.block=32", "data.limit=4", "data.calibration_limit=0"
    return run("experiment=watermark", "decoding.eos=ban", "decoding.temperature=3", *sizes)


def test_detect_repeats_the_runs_scores_without_weights(command, marked, monkeypatch):
    monkeypatch.setattr("tracemark.bench.models.hub.load_network", lambda *_, **__: pytest.fail("weights were loaded"))
    file, scores = marked.folder / "samples.jsonl", marked.jsonl("scores")
    lines = command("detect", file, "--run", marked.folder).lines
    assert [(line["id"], line["score"]) for line in lines] == [(line["id"], line["score"]) for line in scores[:8]]
    assert [line["watermarked"] for line in lines] == [True] * 4 + [False] * 4
    assert command("detect", file, "model=tiny", "watermark=dgmark").lines == lines
    assert command("detect", file, "--run", marked.folder, "model=tiny", "watermark.lookahead=1").lines == lines
    z = command("detect", file, "--run", marked.folder, "detector=z").lines
    assert [line["score"] for line in z] == [line["score"] for line in scores[8:16]]


def test_settings_that_differ_from_the_runs_are_errors(command, marked, monkeypatch, tiny):
    given = marked.folder / "samples.jsonl", "--run", marked.folder
    for override in ("watermark.lookahead=3", "watermark=none", "seed=4", "length=t32_b16", "decoding=margin"):
        assert "disagrees with the run" in command("detect", *given, override).error
    assert command("detect", *given, "seed=0", "length.tokens=96", "data=builtin").code == 0
    tokenizer = Path(shutil.copytree(tiny.folder(), "other")) / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace('" box"', '" bag"'))
    assert "tokenizer differs" in command("detect", *given, "model.path=other").error
    monkeypatch.setenv("TRACEMARK_KEY", "wrong")
    assert "another key" in command("detect", *given).error
    assert not any(line["watermarked"] for line in command("detect", given[0], *NAMED).lines)


def test_unscored_texts_keep_their_place(command):
    texts = ["<b>long enough to be scored</b>", "hi", " "]
    Path("t.jsonl").write_text("".join(json.dumps({"Body": text}) + "\n" for text in texts))
    lines = command("detect", "t.jsonl", *NAMED, "--column", "body", "--html", "page.html").lines
    assert [(line["id"], line["status"]) for line in lines] == [(0, "ok"), (1, "too_short"), (2, "empty")]
    assert lines[1] == {"id": 1, "status": "too_short", "tokens_scored": 0} | dict.fromkeys(
        ("score", "p_value", "watermarked")
    )
    assert "<b>" not in Path("page.html").read_text()


def test_the_users_own_unmarked_texts_can_set_the_p_values(command, marked):
    file = marked.folder / "samples.jsonl"
    Path("own.jsonl").write_text("".join(file.read_text().splitlines(keepends=True)[4:]))
    options = file, "--run", marked.folder, "--calibration", "own.jsonl"
    lines = command("detect", *options, "--fpr", "0.2").lines
    assert [line["p_value"] for line in lines[:4]] == [1 / 5] * 4
    assert [line["watermarked"] for line in lines] == [True] * 4 + [False] * 4
    assert "Give at least 999" in command("detect", *options).error


def test_a_terminal_gets_a_table(command, monkeypatch):
    Path("t.csv").write_text("id,text\n[red]first,some words that are long enough\n")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    out = command("detect", "t.csv", *NAMED).out
    assert "[red]first" in out and "p_value" in out and "{" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("model=tiny watermark=kgw", "No such file"), ("--fpr 5", "between 0 and 1"), ("--run .", "no results.json")],
)
def test_bad_arguments_get_one_line(command, arguments, message):
    assert message in command("detect", "absent.jsonl", *arguments.split()).error


def test_the_shared_inputs_give_three_rows_in_the_command_and_in_python(command, public_data, tiny):
    inputs, mark = public_data.parent / "inputs", tracemark.load_watermark("dgmark")
    clean = [each.score for each in tracemark.detect(inputs / "three.csv", mark, tiny)]
    assert len(clean) == 3
    for name, format in (("chat.jsonl", None), ("dataset_folder", None), ("one_per_line.txt", "lines")):
        assert [each.score for each in tracemark.detect(inputs / name, mark, tiny, format=format)] == clean
    shutil.copy(inputs / "three.csv", "three")
    assert "--format csv" in command("detect", "three", *NAMED).error
    calibrated = "--calibration", inputs / "three.json", "--fpr", "0.25"
    lines = command("detect", "three", *NAMED, "--format", "csv", *calibrated).lines
    assert [line["score"] for line in lines] == clean


def test_a_text_with_no_evidence_is_not_scored(tiny):
    texts = [
        "渡轮每天早上九点出发",
        "渡轮 每天 早上 九点 出发 最后",
        " " * 20,
        "a" * 20,
        "the café has a new box for you",
    ]
    found = tracemark.detect(texts, tracemark.load_watermark("tango"), tiny)
    assert [each.status for each in found] == ["unknown_tokens", "unknown_tokens", "empty", "nothing_to_count", "ok"]
    assert [each.watermarked for each in found] == [None] * 4 + [False]
    no_cells = published_z(lambda key, ids: Cells(np.full(len(ids), NO_CELL), ids < 0), 0.5)
    assert no_cells.test(Key("any"), range(9)).p_value == 1


def test_a_rate_that_the_detector_cannot_reach_is_refused(tiny):
    mark = tracemark.load_watermark("dgmark_unkeyed")
    text = tiny.codec.spell(range(10, 50))
    assert tracemark.detect(text, mark, tiny, detector="window", fpr=0.0005).watermarked
    with pytest.raises(tracemark.TracemarkError, match=r"no p-value below 0\.0005"):
        tracemark.detect(text, mark, tiny, detector="window", fpr=0.0001)
    assert [each.watermarked for each in tracemark.detect([text, text[1:]], mark, tiny)] == [True, True]
    with pytest.raises(tracemark.TracemarkError, match="one record"):
        tracemark.detect({"id": "a", "text": text}, mark, tiny)


def test_long_texts_are_tokenised_a_few_at_a_time(tiny, monkeypatch):
    batches = []
    monkeypatch.setattr(Codec, "encode_all", lambda _, texts: batches.append(len(texts)) or [[]] * len(texts))
    tracemark.detect(["a" * 60_000] * 4 + ["a"] * 40, tracemark.load_watermark("dgmark"), tiny)
    assert batches == [2, 2, 32, 8]


def test_an_override_of_how_texts_were_made_gets_a_notice_and_one_that_would_change_them_is_refused(command):
    Path("t.txt").write_text("some words that are long enough")
    given = "model=tiny", "watermark=kgw", "watermark.rule.gamma=0.3", "watermark.strength=3", "seed=1", "data=c4"
    ignored = [line for line in command("detect", "t.txt", *given).err.splitlines() if "ignores" in line]
    assert ignored == [f"detect ignores {key}" for key in ("watermark.strength", "seed", "data")]
    assert "Give it as --column" in command("detect", "t.txt", *NAMED, "data=file", "data.column=body").error
    for override in ("attack=delete", "min_tokens=50", "data.limit=1"):
        assert "has no setting" in command("detect", "t.txt", *NAMED, override).error
    assert "give their folder" in command("detect", "t.txt", "u.txt").error


def test_a_rule_that_was_edited_since_the_run_is_refused(command, run):
    shutil.copytree(KEPT / "runs/skipmark", "released")
    for folder in (KEPT / "conf", FIXTURE / "model"):
        shutil.copytree(folder, folder.name)
    rule = Path(shutil.copy(KEPT / "skipmark.py", "."))
    for file in (rule, Path("conf/watermark/skipmark.yaml")):
        file.write_text(upgraded(file.read_text()))
    folders = Path("released"), run("experiment=generate", "watermark=skipmark", "data.limit=1").folder
    for folder in folders:
        assert command("detect", folder / "samples.jsonl", "--run", folder).code == 0
    rule.write_text(rule.read_text() + "# a comment")
    assert command("detect", folders[1] / "samples.jsonl", "--run", folders[1]).code == 0
    rule.write_text(rule.read_text().replace("skip first", "skip 1st"))
    for folder in folders:
        assert "rule has changed" in command("detect", folder / "samples.jsonl", "--run", folder).error


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", ["detect t.txt model=tiny watermark=kgw", "run --help"])
def test_a_full_disk_is_named(command, monkeypatch, arguments):
    Path("t.txt").write_text("some words that are long enough")
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", full)
        assert "cannot write the output: No space left" in command(*arguments.split()).error
