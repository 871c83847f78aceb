"""Multi-bit watermarks, through the manual's example."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import tracemark
from docs.examples.bytemark import chance_of_agreeing
from tracemark import TracemarkError, Watermark

PROMPTS = ["One", "A second prompt, which is longer", "Three", "Four and five"]
HOW = {"tokens": 48, "temperature": 1.0, "eos": "ban"}


@pytest.fixture(autouse=True)
def own_folder(isolated, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "docs" / "examples", tmp_path, dirs_exist_ok=True)


@pytest.fixture(scope="module")
def model():
    return tracemark.load_model("tiny")


def test_each_answer_carries_its_own_message_in_any_batch(model):
    mark = tracemark.load_watermark("bytemark", strength=8)
    answers = tracemark.generate(model, PROMPTS, mark, store="store", **HOW)
    messages = [each.message for each in answers]
    assert len(set(messages)) == 4 and mark.messages(1, range(4)) != messages
    assert [mark.detector().test(mark.key, each.token_ids).message for each in answers] == messages
    assert tracemark.generate(model, PROMPTS[:2], mark, batch_size=1, **HOW) == answers[:2]

    others = tracemark.generate(model, PROMPTS[:2], mark, message=[messages[0], 255], store="store", **HOW)
    assert others[0] == answers[0]
    assert mark.detector().test(mark.key, others[1].token_ids).message == others[1].message == 255
    fixed = tracemark.load_watermark(mark, message=np.int64(255))
    assert tracemark.generate(model, PROMPTS[:2], fixed, **HOW)[1] == others[1]


def test_a_run_says_what_each_text_carries_and_detect_reads_it(run, command):
    job = "experiment=generate watermark=bytemark watermark.strength=8 length.tokens=64 data.limit=2 decoding.eos=ban"
    found = run(*job.split(), "watermark.message=9", "watermark.message_bits=4")
    assert [line["message"] for line in found.jsonl("samples")] == [9, 9]
    read = command("detect", found.folder / "samples.jsonl", "--run", found.folder, "--column", "token_ids").lines
    assert [(line["watermarked"], line["message"]) for line in read] == [(True, 9)] * 2


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("bytemark", {"message": 256}, "from 0 to 255, not 256"),
        ("bytemark", {"message": -1}, "from 0 to 255"),
        ("bytemark", {"message": True}, "whole number"),
        ("bytemark", {"message": 4, "message_bits": 2}, "from 0 to 3"),
        ("bytemark", {"message_bits": 64}, "from 0 to 63"),
        ("bytemark", {"message_bits": 4, "rule": {"message_bits": 8}}, "carries 8 bits"),
        ("kgw", {"message": 0}, "carries no message"),
        ("kgw", {"message_bits": 8}, "carries no message"),
        ("none", {"message": 1}, "carries no message"),
    ],
)
def test_a_message_that_cannot_be_carried_is_refused(name, settings, cause):
    with pytest.raises(TracemarkError, match=cause):
        tracemark.load_watermark(name, **settings)


def test_generate_refuses_one_too(model):
    plain = Watermark(name="plain", rule=tracemark.TokenList(), channel=tracemark.Bias(strength=1))
    cases = [
        (None, 1, "needs a multi-bit"),
        (plain, 1, "carries no"),
        (tracemark.load_watermark("bytemark"), [1], "1 m"),
    ]
    for mark, message, cause in cases:
        with pytest.raises(TracemarkError, match=cause):
            tracemark.generate(model, PROMPTS, mark, message=message)


def test_the_examples_p_value_is_that_of_the_best_message():
    bits = np.array([0, 0, 0, 1, 1, 1, 1, 3])  # which bit each coin speaks for; none speaks for bit 2
    coins, messages = np.array([*product((0, 1), repeat=8)]), np.array([*product((0, 1), repeat=4)])
    best = (coins[:, None] == messages[:, bits]).sum(-1).max(-1)
    for agreeing in range(9):
        assert chance_of_agreeing(np.bincount(bits), agreeing) == pytest.approx((best >= agreeing).mean())
