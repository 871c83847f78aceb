"""Each command once, through the Hydra that users run."""

import json
import os
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from tests.conftest import Run, isolate
from tracemark import cli
from tracemark.evaluators.checks.device import DeviceChecks

pytestmark = pytest.mark.usefixtures("real_hydra")
ATTRIBUTION = "experiment=attribution scenario=ira trainer.max_steps=2 length.tokens=8 data.limit=4"
WATERMARKS = "experiment=watermark watermark=dgmark,kgw length.tokens=48 decoding.eos=ban data.limit=4"
SMALL = "model=tiny logger=none human_texts=0 data.calibration_limit=0"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with one job in single/, a sweep in sweep/, and their store. A module's fixtures have no shortcuts."""
    folder = tmp_path_factory.mktemp("made")
    commands = {
        "single": f"run {ATTRIBUTION} {SMALL} hydra.run.dir=single",
        "sweep": f"run -m {WATERMARKS} {SMALL} hydra.sweep.dir=sweep",
    }
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, folder)
        patch.setattr("sys.argv", ["tracemark"])
        patch.setattr("matplotlib.figure.Figure.savefig", lambda _, path: path.touch())
        for name, arguments in commands.items():
            with Path(f"{name}.txt").open("w") as out, redirect_stdout(out), mock.patch.dict(os.environ):
                assert cli.main(arguments.split()) == 0
    return folder


def test_run(made):
    run = Run(made / "single")
    assert (run.rows[0]["scenario"], run.rows[0]["n_positive"], run.cost["train_steps"]) == ("ira", 4, 2 * 2)
    assert run.results["config"]["trainer"]["learning_rate"] == 3e-3, "model=tiny chooses trainer=tiny"
    assert f"{run.cost['forward_passes']} forward passes" in " ".join((made / "single.txt").read_text().split())
    assert "- scenario=ira" in (run.folder / ".hydra/overrides.yaml").read_text()


def test_run_a_sweep(made):
    jobs = [Run(made / "sweep" / number) for number in "01"]
    assert [(job.rows[0]["watermark"], job.rows[0]["auc"]) for job in jobs] == [("dgmark", 1), ("kgw", 1)]
    assert [job.cost["forward_passes"] for job in jobs] == [2 * 4 * 48] * 2


def test_detect(made, command):
    job = Run(made / "sweep/1")
    lines = command("detect", job.folder / "samples.jsonl", "--run", job.folder).lines
    assert [line["score"] for line in lines] == pytest.approx([line["score"] for line in job.jsonl("scores")[:8]])
    assert command("detect", job.folder / "samples.jsonl", "model=tiny", "watermark=kgw").lines == lines
    assert lines[0]["watermarked"] and not lines[-1]["watermarked"]


def test_attribute(made, command):
    files = made / "single/trajectories"
    references = [f"--reference={name}={files}/tiny-{name}-reference.npz" for name in "RI"]
    lines = command("attribute", files / "tiny-R-test.npz", *references, "attribution=gta", "feature=ddm").lines
    margins = [line["score"] for line in Run(made / "single").jsonl("scores")[:4]]
    assert [line["scores"]["R"] - line["scores"]["I"] for line in lines] == pytest.approx(margins)


def test_report(made, command):
    assert "from 3 runs; 0 jobs failed" in command("report", made, "--out", "report", "--no-figures").out
    methods = " ".join(pd.read_csv("report/leaderboard.csv").method).lower()
    assert all(name in methods for name in ("dgmark", "kgw", "gta"))


def test_table(made, command):
    table = command("table", made / "sweep", "--metrics", "auc", "--error", "none").out
    rows = [line for line in table.lower().splitlines() if "&" in line and ("dgmark" in line or "kgw" in line)]
    assert r"\begin{tabular}" in table and rows and all("100" in row or "1.0" in row for row in rows), table


def test_store(made, command, monkeypatch):
    monkeypatch.setenv("TRACEMARK_STORE", str(made / "store"))
    unused = command("store", "prune", "--keep", made / "sweep").lines
    assert {line["stage"] for line in unused} == set(Run(made / "single").results["provenance"]["stages"])
    assert [line["kind"] for line in command("store").lines].count("train") == 2


def test_check(command):
    lines = command("check", "attack=delete", "attack.rate=0.5").lines
    assert [(line["subject"], line["check"], line["passed"]) for line in lines] == [
        ("attack=delete", name, True) for name in ("determinism", "batch invariance", "short input")
    ]


def test_device_records_every_check_and_goes_on_after_a_failure(command, monkeypatch):
    assert DeviceChecks("cpu", True, Path()).hashes() is None
    monkeypatch.setattr("tracemark.bench.models.hub._download", lambda *_: pytest.fail("a download"))
    monkeypatch.setattr(DeviceChecks, "hashes", lambda self: 1 / 0)
    assert "1 checks failed. The first is equal to the detector's: ZeroDivisionError" in command("device", "cpu").error
    found = json.loads(Path("outputs/device.json").read_text())
    assert [line["passed"] for line in found["checks"]] == [False] + [True] * 29
    assert all(case["kernel"] for case in found["bfloat16"]["attention"].values())
    assert len(found["speed"]) == 16 and found["lora"]["bytes"] > 0 and len(found["peak_memory"]) == 3


def test_leaderboard(command):
    views = command("leaderboard", "--entity", "team", "--project", "marks", "--print").lines
    assert [(view["entity"], view["project"]) for view in views] == [("team", "marks")] * 4
