"""What the first release stored must go on working."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import tracemark
from tests.conftest import Run
from tests.releases import FIXTURE, assert_same_figures, overrides


@pytest.fixture
def released(isolated, tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("name", ["attribution", "watermark"])
def test_its_store_serves_its_commands_whole(released, command, name):
    assert command("run", *overrides(name), "hydra.run.dir=again").code == 0
    then, now = Run(f"runs/{name}"), Run("again")
    assert now.cost["forward_passes"] == now.cost["train_steps"] == 0
    for old, new in zip(then.rows, now.rows, strict=True):
        assert_same_figures(old, new)


def test_its_training_resumes_and_its_adapter_loads(released, command):
    longer = [*overrides("attribution"), "trainer.max_steps=3", "experiment=train", "hydra.run.dir=longer"]
    assert command("run", *longer).code == 0
    assert Run("longer").cost["train_steps"] == 1
    assert command("run", *overrides("attribution"), "attribution=replay", "hydra.run.dir=replay").code == 0
    assert Run("replay").rows[0]["auc"] == 1


def test_its_marked_texts_trajectories_and_results_open(released, command):
    marked = Run("runs/watermark")
    lines = command("detect", marked.folder / "samples.jsonl", "--run", marked.folder, "detector=exact").lines
    assert [line["score"] for line in lines] == pytest.approx([line["score"] for line in marked.jsonl("scores")[:8]])
    assert [line["watermarked"] for line in lines] == [True] * 4 + [False] * 4

    folder = Path("runs/attribution/trajectories")
    references = [f"--reference={name}={folder}/tiny-{name}-reference.npz" for name in "RC"]
    found = command("attribute", folder / "tiny-R-test.npz", *references, "attribution=gta", "feature=ddm").lines
    leads = [line["score"] for line in Run("runs/attribution").jsonl("scores")[:4]]
    assert [line["scores"]["R"] - line["scores"]["C"] for line in found] == pytest.approx(leads)

    assert "0 jobs failed" in command("report", "runs", "--no-figures").out
    assert len(pd.read_csv("runs/report/leaderboard.csv")) == len(tracemark.load_results("runs"))
    assert all("intervals" in names for names in tracemark.load_results("runs").dropna(subset="auc").uncorrected)
    assert {line["kind"] for line in command("store").lines} == {"train", "generate"}
