"""Whatever makes or tests text for use needs a key. Only measuring may do with the public one."""

from pathlib import Path

import pytest

import tracemark
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import Key

pytestmark = pytest.mark.usefixtures("no_key")
PUBLIC = "tracemark public demo key"  # as docs/detect.md gives it


def test_the_public_key_and_those_derived_from_it_are_known():
    assert Key(PUBLIC).is_public and Key(PUBLIC).at(3).is_public
    assert not Key("mine").is_public and not Key("mine").at(3).is_public


def test_python_refuses_without_a_key(tiny):
    keyed = tracemark.load_watermark("dgmark", key="mine")
    bare = Watermark(name="dgmark", rule=keyed.rule, channel=keyed.channel)
    for call in (
        lambda: tracemark.load_watermark("dgmark"),
        lambda: tracemark.generate(tracemark.load_model(tiny), ["a"], bare),
        lambda: tracemark.detect("some words that are long enough", bare, tiny),
    ):
        with pytest.raises(tracemark.TracemarkError, match="export TRACEMARK_KEY="):
            call()


def test_the_commands_refuse_without_a_key(command):
    Path("t.txt").write_text("some words that are long enough")
    given = "model=tiny", "watermark=dgmark"
    assert "export TRACEMARK_KEY=" in command("detect", "t.txt", *given).error
    assert "export TRACEMARK_KEY=" in command("run", "experiment=generate", *given, "hydra.run.dir=run").error
    assert not Path("run/samples.jsonl").exists()


def test_a_run_that_only_measures_uses_the_public_key_and_its_texts_stay_detectable(command, run, monkeypatch):
    job = run("experiment=watermark", "data.limit=2", "data.calibration_limit=0", "decoding.eos=ban")
    given = "detect", job.folder / "samples.jsonl", "--run", job.folder
    unset = command(*given)
    assert "public benchmark key" in unset.err
    monkeypatch.setenv("TRACEMARK_KEY", PUBLIC)
    assert command(*given).lines == unset.lines
    monkeypatch.setenv("TRACEMARK_KEY", "mine")
    assert "unset TRACEMARK_KEY" in command(*given).error


def test_a_run_under_a_secret_key_is_not_tested_under_the_public_one(command, run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TRACEMARK_KEY", "mine")
        folder = run("experiment=generate", "watermark=kgw", "data.limit=1", "length.tokens=8").folder
    assert "Set TRACEMARK_KEY" in command("detect", folder / "samples.jsonl", "--run", folder).error
