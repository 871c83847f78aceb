"""A user's own folder: the worked examples, and a method of each other kind."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tracemark
from tests.conftest import Run
from tests.evaluators.checks.conftest import edit, failures
from tracemark.bench.models.tiny import perplexity_model_folder
from tracemark.evaluators.config.run_config import RunConfig


@pytest.mark.slow
def test_the_example_watermark_gets_the_store_detect_and_the_report(run, command):
    assert not failures(command, "watermark=skipmark")
    job = "experiment=watermark", "watermark=skipmark", "length.tokens=48", "data.limit=4", "decoding.eos=ban"
    first = run(*job, "data.calibration_limit=0")
    assert first.rows[0]["auc"] == 1
    found = command("detect", first.folder / "samples.jsonl", "--run", first.folder).lines
    assert [line["score"] for line in found] == [line["score"] for line in first.jsonl("scores")]
    assert run(*job, "data.calibration_limit=0").cost["forward_passes"] == 0
    edit("skipmark.py", "skip first", "another purpose")
    assert run(*job, "data.calibration_limit=0").cost["forward_passes"] == 4 * 48  # the control is still stored
    assert command("report", ".", "--no-figures").code == 0
    names = pd.read_csv("report/leaderboard.csv").method
    assert names.str.startswith("skipmark, per_key (rule.source=").sum() == 2, "the two versions are not averaged"

    shutil.rmtree("conf")  # a run from elsewhere must not get a file run
    assert "no watermark/skipmark.yaml of yours" in command("detect", "x.txt", "--run", first.folder).error


def test_the_example_scorer_from_a_folder_elsewhere(run, command, tmp_path, monkeypatch):
    assert not failures(command, "attribution=nearest")
    Path("trainers").mkdir()
    Path("conf/config.yaml").write_text("not: ours")
    Path("away").mkdir()
    monkeypatch.chdir("away")
    job = "experiment=attribution", "attribution=nearest", "scenario=custom", "scenario.models=[tiny,tiny_deep]"
    given = "model=tiny", "logger=none", "data.limit=6", "length.tokens=8", "hydra.run.dir=run"
    assert command("run", "--config-dir", tmp_path / "conf", *job, *given).code == 0
    row = json.loads(Path("run/results.json").read_text())["rows"][0]
    assert (row["attribution"], row["access"], row["n_positive"]) == ("nearest", "confidence", 6)


OTHERS = """
import random
from tracemark import Attack, Denoiser, Feature
from tracemark.bench.models.tiny import Tiny

class Shuffle(Attack):
    seeded: bool
    def apply(self, texts, means):
        streams = [means.stream(text) if self.seeded else random for text in texts]
        return [" ".join(sorted(text.split(), key=lambda _: own.random())) for text, own in zip(texts, streams)]

class Doubt(Feature):
    def extract(self, trajectories):
        return 1 - trajectories.confidence

class Careless(Denoiser):
    def hidden(self, ids, attention):
        return super().hidden(ids, attention * 0 + 1)

class Mine(Tiny):
    careless: bool
    def make_denoiser(self, folder, device):
        made = super().make_denoiser(folder, device)
        return Careless(made.network, made.head_names, made.codec) if self.careless else made
"""


def test_an_attack_a_feature_and_a_model_of_ones_own(run, command):
    Path("others.py").write_text(OTHERS)
    model = (
        "_target_: others.py:Mine\nname: mine\npath: tiny\ncareless: false\nrecommended: {judge: tiny, encoder: tiny}"
    )
    files = {"attack": "_target_: others.py:Shuffle\nseeded: true", "feature": "_target_: others.py:Doubt"}
    for group, text in (files | {"model": f"defaults: [_stand_in, _self_]\n{model}"}).items():
        Path(f"conf/{group}").mkdir()
        Path(f"conf/{group}/mine.yaml").write_text(text)
    assert not failures(command, "attack=mine", "feature=mine", "model=mine")
    assert "determinism" in failures(command, "attack=mine", "attack.seeded=false")
    assert list(failures(command, "model=mine", "model.careless=true")) == ["batch invariance"]
    job = "experiment=watermark", "model=mine", "attack=mine", "data.limit=2", "data.calibration_limit=0"
    assert [run(*job).rows[0][name] for name in ("model", "attack")] == ["mine", "shuffle"]
    edit("others.py", "import random", "import random  # a comment")
    assert run(*job).cost["forward_passes"] == 0
    edit("others.py", "attention * 0 + 1", "attention * 0 + 2")
    assert run(*job).cost["forward_passes"] == 2 * 2 * 16


def test_a_bidirectional_llama_needs_only_a_yaml_file(command, run):
    Path("conf/model").mkdir()
    settings = f"name: mine\npath: {perplexity_model_folder()}\ncontext: 512\nchat: false\nshifted: true"
    Path("conf/model/mine.yaml").write_text(f"defaults: [_large, _self_]\n_target_: tracemark.Decoder\n{settings}")
    assert not failures(command, "model=mine")
    assert run("experiment=generate", "model=mine", "mode=dual", "data.limit=2").cost["forward_passes"] == 2 * 16


def test_a_module_beside_the_file_is_importable_and_watched(monkeypatch):
    Path("own_constants.py").write_text("SHARE = 0.5")
    edit("skipmark.py", "import numpy as np", "import numpy as np\nimport own_constants")
    rule = RunConfig.compose(["watermark=skipmark"]).watermark.rule
    before = rule.identity()
    edit("own_constants.py", "0.5", "0.25")
    assert rule.identity() != before
    monkeypatch.delitem(sys.modules, "own_constants")


def test_a_broken_file_is_named_with_its_line(command):
    edit("nearest.py", "neighbours: int = 5", "neighbours: int = five")
    assert "nearest.py, line 10: NameError" in command("check", "attribution=nearest").error
    Path("nearest.py").unlink()
    assert "nearest.py is not in the working folder" in command("check", "attribution=nearest").error


@pytest.mark.slow
def test_the_example_channel_gets_check_sweeps_the_store_and_detect(command):
    assert not failures(command, "watermark=quotamark")
    job = "model=tiny logger=none experiment=generate watermark=quotamark sampling=top3 data.limit=4 length.tokens=48"

    def sweep(folder):
        axes = "watermark.channel.share=0.6,1", "mode=exact,dual_parallel", f"hydra.sweep.dir={folder}"
        assert command("run", "-m", *job.split(), "decoding.top_k=null", "decoding.eos=ban", *axes).code == 0
        return [Run(f"{folder}/{number}") for number in range(4)]

    def green_share(result):
        mark = tracemark.load_watermark("quotamark")
        return np.mean([mark.rule.cells(mark.key, np.array(s["token_ids"])).green for s in result.jsonl("samples")])

    first = sweep("first")
    assert [green_share(each) for each in first] == pytest.approx([0.62, 0.62, 1, 1], abs=0.06)
    assert all(line["watermarked"] for line in command("detect", "first/2/samples.jsonl", "--run", "first/2").lines)
    assert [each.cost["forward_passes"] for each in sweep("again")] == [0] * 4
    edit("quotamark.py", "<= self.settings.share", "< self.settings.share")
    assert all(each.cost["forward_passes"] for each in sweep("edited"))


def test_a_detector_that_needs_the_tokenizer_can_be_named(command):
    with Path("skipmark.py").open("a") as file:
        file.write(
            "\n    def detectors(self, codec):\n        import tracemark\n"
            "        return [tracemark.Detector('spelt', lambda key, ids: tracemark.Evidence.of(0.25, ids * 0), 9)]\n"
        )
    Path("a.txt").write_text("the box is in a day and so are all the others")
    for named in ([], ["detector=spelt"]):
        assert command("detect", "a.txt", "model=tiny", "watermark=skipmark", *named).lines[0]["p_value"] == 0.25
