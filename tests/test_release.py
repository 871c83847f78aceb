"""What the first release stored and offered must go on working, from a checkout or a wheel."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import tracemark
from tests.conftest import Run

ROOT = Path(__file__).parents[1]
FIXTURE = ROOT / "tests" / "fixtures" / "release_0_1"


@pytest.fixture
def released(isolated, tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)


def overrides(name):
    return [*json.loads(Path(f"runs/{name}/status.json").read_text())["overrides"], *its_detector(name)]


def its_detector(name):
    """The changelog's step for a run whose default detector was `exact`."""
    detectors = [row["detector"] for row in Run(f"runs/{name}").rows if row.get("detector")]
    return ["detector=exact"] if "exact" in detectors else []


def assert_same_figures(old, new):
    """Bounds and `arm` may differ from the first release's."""
    kept = {key: value for key, value in old.items() if key != "arm" and not key.endswith(("_lo", "_hi"))}
    if old.get("detector") == "scan":  # its nominal thresholds now hold for one key
        kept = {key: value for key, value in kept.items() if "pr_at_" not in key or key.startswith("calibrated")}
    assert {key: new[key] for key in kept} == pytest.approx(kept) and old.keys() <= new.keys()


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


def test_a_wheel_runs_outside_the_checkout_beside_folders_of_the_same_names(tmp_path, monkeypatch):
    for name in ("tracemark", "bench", "trainers", "evaluators", "conf"):
        shutil.copytree(ROOT / name, f"source/{name}", symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
        Path(name).mkdir()
        Path(name, "__init__.py").write_text("raise SystemExit('shadowed')")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    pip, offline = [sys.executable, "-m", "pip", "--disable-pip-version-check"], ["--no-deps", "--no-index", "--quiet"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "--wheel-dir", "dist", "./source"], check=True)
    subprocess.run([*pip, "install", *offline, "--no-compile", "--target", "site", *Path("dist").iterdir()], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    job = "model=tiny logger=none experiment=watermark data.limit=2 length.tokens=8 hydra.run.dir=run"
    for arguments in (f"run {job}", "report run --no-figures"):
        done = subprocess.run(["site/bin/tracemark", *arguments.split()], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert Run("run").results["provenance"]["commit"] is None
    assert str(tmp_path / "site" / "tracemark" / "conf") in Path("run/.hydra/hydra.yaml").read_text()
