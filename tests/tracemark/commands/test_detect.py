import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture
def marked(run, monkeypatch):
    monkeypatch.setenv("TRACEMARK_KEY", "right")
    sizes = "length.tokens=96", "length.block=32", "data.limit=4", "data.calibration_limit=0"
    return run("experiment=watermark", "decoding.eos=ban", "decoding.temperature=3", *sizes)


def test_detect_repeats_the_runs_scores_without_weights(command, marked, monkeypatch):
    monkeypatch.setattr("bench.models.hub.load_network", lambda *_, **__: pytest.fail("weights were loaded"))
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
    assert not any(line["watermarked"] for line in command("detect", given[0], "model=tiny").lines)


def test_unscored_texts_keep_their_place(command):
    texts = ["<b>long enough to be scored</b>", "hi", " "]
    Path("t.jsonl").write_text("".join(json.dumps({"Body": text}) + "\n" for text in texts))
    lines = command("detect", "t.jsonl", "model=tiny", "--column", "body", "--html", "page.html").lines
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
    out = command("detect", "t.csv", "model=tiny").out
    assert "[red]first" in out and "p_value" in out and "{" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("model=tiny", "No such file"), ("--fpr 5", "between 0 and 1"), ("--run .", "no results.json")],
)
def test_bad_arguments_get_one_line(command, arguments, message):
    assert message in command("detect", "absent.jsonl", *arguments.split()).error
