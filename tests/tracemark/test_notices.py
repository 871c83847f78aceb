"""Each call gives its own notices, once."""

import pytest

import tracemark

NO_MARK = "will leave no watermark"


@pytest.fixture
def count(monkeypatch):
    given = []
    monkeypatch.setattr(
        "tracemark.bench.execution.progress.log.warning", lambda form, *values: given.append(form % values)
    )
    return lambda words: sum(words in message for message in given)


def test_a_second_call_repeats_the_first_ones_notice(count):
    model, mark = tracemark.load_model("tiny"), tracemark.load_watermark("dgmark", "a key")
    for calls in (1, 2):
        tracemark.generate(model, ["a box"], mark, tokens=4, steps=1)
        tracemark.detect(["it is the box that she buys each day"] * 2, mark, model, detector="z")
        assert count(NO_MARK) == count("detector=z") == calls


def test_so_does_a_second_command_and_a_second_run(command, count):
    job = "experiment=generate", "model=tiny", "watermark=dgmark", "watermark.strength=0", "logger=none", "dry_run=true"
    for calls in (1, 2):
        assert command("run", *job).code == 0
        assert count(NO_MARK) == calls
    tracemark.run(*job)
    assert count(NO_MARK) == 3
