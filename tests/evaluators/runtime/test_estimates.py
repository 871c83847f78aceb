import json
from pathlib import Path

import pytest

import tracemark
from tracemark.evaluators.checks.device import DeviceChecks
from tracemark.trainers import finetune

JOB = ["model=tiny", "logger=none", "length.tokens=8", "data.limit=4", "batch_size=2"]
LARGE = [
    "experiment=generate",
    "model=llada_shape",
    "logger=none",
    "length=t256_b32",
    "dry_run=true",
    "hydra.run.dir=dry",
]


@pytest.fixture
def small_vocabulary(monkeypatch):
    """The tokenizer's, which takes seconds to make. The network keeps its size."""
    from tracemark.bench.models import random_shape

    real = random_shape.write_tokenizer
    monkeypatch.setattr(random_shape, "write_tokenizer", lambda folder, size: real(folder))
    yield
    random_shape._folder.cache_clear()


def test_a_sweep_counts_shared_stages_once(command):
    job = [*JOB, "experiment=watermark", "watermark=dgmark,unigram", "attack=none,delete", "dry_run=true"]
    frame = tracemark.run(*job)
    assert (frame.passes.sum(), frame.attrs["total"]["passes"]) == (4 * 2 * 8 * 8, 3 * 8 * 8)
    out = " ".join(command("run", "-m", *job, "hydra.sweep.dir=sweep").out.split())
    assert "The sweep's 4 jobs, with shared stages counted once: 0 of 12 stages" in out and "192 forward passes" in out


@pytest.mark.parametrize("scorer", ["likelihood attribution.draws=3", "replay attribution.steps=2"])
def test_the_passes_of_scorers_are_foretold(run, scorer):
    job = [*JOB, "experiment=attribution", "scenario=cma", "trainer.max_steps=1", *f"attribution={scorer}".split()]
    total = tracemark.run(*job, "dry_run=true").attrs["total"]
    assert total["unknown"] == 0 and 0.8 * total["passes"] < run(*job).cost["forward_passes"] <= total["passes"]


def test_a_named_gpu_by_hand(command, small_vocabulary):
    reply = command("run", *LARGE, "estimate_for=h100", "experiment.record=false")
    assert "This is an estimate, for an H100 SXM, at 60%" in " ".join(reply.out.split()) and "not fit" not in reply.err
    (line,) = json.loads(Path("dry/plan.json").read_text())
    least = 32 * 256 * 256 * 2 * 6.98e9 / (0.6 * 989e12)  # texts × passes × tokens × FLOPs, with no prompt
    assert least < line["seconds"] < 2 * least and 16e9 < line["device_bytes"] < 80e9
    assert "will not fit: generate" in command("run", *LARGE, "estimate_for=rtx4090", "batch_size=64").err
    assert "Choose from a100" in command("run", *LARGE, "estimate_for=tpu").error
    assert "Add dry_run=true" in command("run", *JOB, "estimate_for=h100").error


def test_the_papers_studies_mark_no_calibration_text_unless_asked(run):
    job = [*JOB, "experiment=dgmark_table2", "data=builtin", "min_tokens=0", "dry_run=true", "estimate_for=h100"]
    spared, whole = (tracemark.run(*job, *more).attrs["total"]["passes"] for more in ([], ["validate_marks=true"]))
    assert spared / whole == pytest.approx((23 + 4) / (46 + 4))
    with_them, without = (
        run("experiment=watermark", "human_texts=8", f"validate_marks={each}").rows for each in ("true", "false")
    )
    for full, row in zip(with_them, without, strict=True):
        changed = {name for name in full if row.get(name) != full[name]}
        assert all(name.startswith(("val/", "accuracy")) for name in changed), changed
        assert {row.get(name) for name in ("accuracy", "val/auc", "val/tpr_at_1pct", "val/ppl")} == {None}
    assert with_them[0]["accuracy"] and with_them[0]["val/auc"]


def test_a_dry_run_prepares_each_training_set_once(monkeypatch):
    seen, real = [], finetune.encode_pairs
    monkeypatch.setattr(finetune, "encode_pairs", lambda *given: seen.append(given[2].seed) or real(*given))
    lines = tracemark.run("experiment=attribution", "model=tiny", "scenario=ira", "logger=none", "dry_run=true")
    assert len(lines) > 2 and sorted(seen) == [0, 1]


def test_the_device_command_records_every_check_and_goes_on_after_a_failure(command, monkeypatch):
    monkeypatch.setattr("tracemark.bench.models.hub._download", lambda *_: pytest.fail("a download"))
    monkeypatch.setattr(DeviceChecks, "hashes", lambda self: 1 / 0)
    assert "1 checks failed. First, equal to the detector's: ZeroDivisionError" in command("device", "cpu").error
    found = json.loads(Path("outputs/device.json").read_text())
    assert [line["passed"] for line in found["checks"]] == [False] + [True] * 23
    assert len(found["speed"]) == 16 and found["lora"]["bytes"] > 0 and len(found["peak_memory"]) == 3
    monkeypatch.undo()
    assert DeviceChecks("cpu", True, Path()).hashes() is None
