"""A preset may have keys of its own, and hand them on to its rule or channel."""

from pathlib import Path

import pytest

import tracemark

PRESET = """
name: mine
share: 0.25
rule: {_target_: tracemark.TokenList, gamma: "${watermark.share}"}
channel: {_target_: tracemark.Bias, strength: 8.0}
"""


@pytest.fixture(autouse=True)
def preset(isolated):
    Path("conf/watermark").mkdir(parents=True)
    Path("conf/watermark/mine.yaml").write_text(PRESET)


def test_it_reaches_the_rule_and_the_runs_texts_are_detected(run, command):
    assert tracemark.load_watermark("mine", share=0.5).rule.gamma == 0.5
    job = "experiment=generate watermark=mine watermark.share=0.1 data.limit=1 length.tokens=48 decoding.eos=ban"
    folder = run(*job.split(), "sampling=model", "decoding.repeat_penalty=3").folder
    assert command("detect", folder / "samples.jsonl", "--run", folder).lines[0]["watermarked"]


def test_one_that_nothing_takes_is_refused():
    with pytest.raises(tracemark.TracemarkError, match=r"watermark\.shar is not a setting"):
        tracemark.load_watermark("mine", shar=0.5)
