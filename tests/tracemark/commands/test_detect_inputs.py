"""What `detect` makes of padding, token ids and nested files, and where its settings come from."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch

import tracemark
from tests.releases import FIXTURE, KEPT

NAMED = "model=tiny", "watermark=kgw"
TEXT = " the box is in a day and so are all the others that she buys for you"


@pytest.fixture
def mark():
    return tracemark.load_watermark("kgw")


@pytest.fixture
def released():
    """A finished run of kgw, and the model that it names."""
    shutil.copytree(FIXTURE / "model", "model")
    return Path(shutil.copytree(KEPT / "runs/kgw", "run"))


def save(*rows):
    Path("t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "t.jsonl"


def test_padding_and_token_ids_give_the_bare_texts_evidence(mark, tiny):
    codec, bare = tiny.codec, tracemark.detect(TEXT, mark, tiny)
    ids = codec.encode(TEXT)
    padded = [codec.pad_id, *ids, codec.end_ids[0], *[codec.pad_id] * 30]
    assert bare.status == "ok"
    for form in (TEXT + "<|eot_id|>" + "<|endoftext|>" * 30, codec.spell(padded), ids, padded, np.array(padded)):
        found = tracemark.detect(form, mark, tiny)
        assert found == bare and found._repr_html_() == bare._repr_html_()
    batch = tracemark.detect(torch.tensor([padded, [codec.pad_id] * len(padded)]), mark, tiny)
    assert batch[0] == bare and batch[1].status == "empty"
    others = tracemark.detect([[], ids[:3], [codec.tokenizer.unk_token_id] * 9, "<pad>" * 40], mark, tiny)
    assert [each.status for each in others] == ["empty", "too_short", "unknown_tokens", "empty"]


def test_ids_are_scored_as_they_are_and_not_as_their_text_would_be_tokenised(mark, tiny):
    by_letter = [tiny.codec.tokenizer.convert_tokens_to_ids(letter) for letter in TEXT]
    assert tiny.codec.spell(by_letter) == TEXT
    assert tracemark.detect(by_letter, mark, tiny, detector="z").tokens_scored == len(TEXT) - 1


def test_a_mention_of_an_end_token_shifts_no_position(tiny):
    mark = tracemark.load_watermark("dgmark")
    text = TEXT[:20] + "<|endoftext|>" + TEXT[20:]
    assert tracemark.detect(text, mark, tiny, detector="z").tokens_scored == len(tiny.codec.encode(text))


def test_ids_outside_the_vocabulary_are_refused(mark, tiny):
    for stray in (-1, tiny.codec.size, 10**30):
        with pytest.raises(tracemark.TracemarkError, match=f"text 0: the token id {stray} is outside"):
            tracemark.detect([*range(10, 30), stray], mark, tiny)


def test_the_command_reads_ids_by_a_path_beside_a_calibration_file_of_another_layout(command, mark, tiny):
    file = save({"out": [{"ids": tiny.codec.encode(TEXT)}]})
    given = "detect", file, *NAMED, "--column", "out.ids"
    assert command(*given, "--html", "page.html").lines == [asdict(tracemark.detect(TEXT, mark, tiny))]
    Path("own.txt").write_text(f"{TEXT}\n" * 3)
    Path("own.csv").write_text("body\n" + f"{TEXT}<pad><pad>\n" * 3)
    for own in (["own.txt", "--calibration-format", "lines"], ["own.csv", "--calibration-column", "body"]):
        assert command(*given, "--fpr", "0.25", "--calibration", *own).lines[0]["p_value"] == 1  # it ties with all
    assert "is for a calibration file" in command(*given, "--calibration-column", "body").error


def test_a_runs_own_file_is_tested_with_that_runs_settings(command, released):
    file = released / "samples.jsonl"
    lines = command("detect", file, "--run", released).lines
    assert command("detect", file).lines == lines
    assert list(map(asdict, tracemark.detect(file))) == lines
    assert "disagrees with the run" in command("detect", file, "watermark=dgmark").error
    assert command("detect", file, "watermark=dgmark", "model=tiny").lines != lines


@pytest.mark.parametrize(
    ("overrides", "needed"),
    [
        ("", "the watermark= and the model="),
        ("model=tiny experiment=watermark watermark.strength=1", "the watermark= that"),
        ("watermark=kgw", "the model= that"),
    ],
)
def test_the_watermark_and_the_model_are_never_guessed(command, released, overrides, needed):
    copy = shutil.copy(released / "samples.jsonl", released / "mine.jsonl")
    assert f"needs {needed}" in command("detect", copy, *overrides.split()).error


def test_one_of_a_studys_watermarks_is_not_chosen_unasked(command, released):
    results = json.loads((released / "results.json").read_text())
    results["rows"].append(results["rows"][0] | {"watermark": "unigram"})
    (released / "results.json").write_text(json.dumps(results))
    given = "detect", released / "samples.jsonl"
    for run in ((), ("--run", released)):
        assert "has texts of watermark=kgw,unigram" in command(*given, *run).error
    assert command(*given, "watermark=kgw").code == 0


def test_the_help_says_that_other_implementations_texts_are_not_detected(command, capsys):
    with pytest.raises(SystemExit):
        command("detect", "--help")
    for words in (capsys.readouterr().out, tracemark.detect.__doc__):
        assert "hashes are our own" in " ".join(words.split()) and "experiment=corpus" in words
