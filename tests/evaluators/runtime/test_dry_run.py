"""What a dry run foretells: stages, passes, time and memory."""

import json
from pathlib import Path

import pytest

import tracemark
from tests.conftest import quick
from tracemark.trainers import finetune

JOB = ["model=tiny", "logger=none", "length.tokens=8", "data.limit=4", "trainer.max_steps=2", "batch_size=2"]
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


def plan(command, *overrides):
    reply = command("run", *JOB, *overrides, "dry_run=true", "hydra.run.dir=dry")
    assert reply.code == 0 and "Nothing was run" in reply.out, reply.err
    assert not Path("dry/status.json").exists()
    return json.loads(Path("dry/plan.json").read_text())


@pytest.mark.parametrize(
    "job",
    quick(
        ["experiment=quickstart", "experiment=tasks", "experiment=watermark attack=paraphrase"], "experiment=quickstart"
    ),
)
def test_a_dry_run_foretells_the_work_and_does_none(command, run, job):
    before = plan(command, *job.split())
    assert not Path("store").exists()
    assert all(line["missing"] == line["items"] for line in before)
    assert all(line["seconds"] > 0 for line in before if line["stage"] in ("train", "generate"))
    cost = run(*JOB, *job.split()).cost

    def foretold(kind):
        return sum(line["missing"] for line in before if line["stage"] == kind)

    assert [foretold("train"), 8 * foretold("generate")] == [cost["train_steps"], cost["forward_passes"]]
    assert [foretold("judge"), foretold("attack")] == [cost["judge_passes"], cost["paraphrases"]]
    assert {line["state"] for line in plan(command, *job.split())} == {"stored"}
    larger = plan(command, *job.split(), "data.limit=7")
    assert {line["missing"] for line in larger if line["stage"] == "generate"} == {3}


def test_a_dry_run_downloads_no_weights(command, tiny, monkeypatch):
    def fetch(repo, revision, weights):
        assert not weights
        return tiny.folder()

    monkeypatch.setattr("tracemark.bench.models.hub._download", fetch)
    (line,) = plan(command, "experiment=generate", "model.path=nobody/nothing")
    assert (line["state"], line["missing"]) == ("to do, after download", 4)


def test_a_sweep_counts_shared_stages_once(command):
    job = [*JOB, "experiment=watermark", "watermark=dgmark,unigram", "attack=none,delete", "dry_run=true"]
    frame = tracemark.run(*job)
    assert (frame.passes.sum(), frame.attrs["total"]["passes"]) == (4 * 2 * 8 * 8, 3 * 8 * 8)
    out = " ".join(command("run", "-m", *job, "hydra.sweep.dir=sweep").out.split())
    assert "8 tokens in blocks of 8" in out and "t8_b8" not in out
    assert "The sweep's 4 jobs, with shared stages counted once: 0 of 12 stages" in out and "192 forward passes" in out


@pytest.mark.parametrize("scorer", ["likelihood attribution.draws=3", "replay attribution.steps=2"])
@pytest.mark.slow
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


def test_the_memory_of_a_dry_run_counts_racemarks_pair_clocks(command):
    def peak(*more):
        (line,) = plan(command, "experiment=generate", "watermark=racemark", "sampling=top3", *more)
        return line["device_bytes"]

    rows, copies, float64, neighbours, spellings = 2, 8, 8, 8 + 1, 100
    assert peak() - peak("watermark.rule.pair_weight=0") == rows * copies * float64 * neighbours * spellings


@pytest.mark.slow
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
