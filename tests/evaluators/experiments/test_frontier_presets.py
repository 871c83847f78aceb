"""Frontiers of presets whose strength is unusual: one that the detector must know, and one whose null is weakest."""

import json

import pytest

JOB = "experiment=watermark_frontier scale=cpu data=builtin data.limit=2 keys=2 attack=none decoding.temperature=1"
JOB += " decoding.eos=ban length.tokens=8 human_texts=0 experiment.added_strengths=0 experiment.bigram_drop=1"
JOB += " experiment.cost=kl"


def test_layers_are_never_a_fraction_and_detect_does_not_guess_them(run, command):
    found = run(*JOB.split(), "watermark=synthid", "+experiment.strengths.synthid=[1,2,30]", "experiment.budgets=0.2")
    row = found.rows[0]
    assert (row["choice"], row["strength_above"], row["strength"]) == ("on the curve", 30, None)
    reply = command("detect", found.folder / "samples.jsonl")
    assert reply.code and "varied watermark.strength" in reply.err and "keys=2" in reply.err


@pytest.mark.slow
def test_detect_takes_the_layers_of_a_run_that_had_one_number_of_them(run, command):
    job = "experiment=generate data=builtin data.limit=1 watermark=synthid watermark.strength=4"
    reply = command("detect", run(*job.split(), "decoding.temperature=1").folder / "samples.jsonl")
    assert reply.code == 0 and "ignores" not in reply.err


def test_a_budget_just_above_distortion_free_and_the_detector_of_its_run(run, command):
    found = run(
        *JOB.split(), "watermark=racemark", "+experiment.strengths.racemark=[null,1]", "experiment.budgets=0.01"
    )
    assert found.rows[0]["kl_basis"] == "token"
    assert "| below 1 |" in (found.folder / "curves" / "budgets.md").read_text()

    file = found.folder / "results.json"
    results = json.loads(file.read_text())
    results["rows"] = [row | {"detector": "per_key/scan"} for row in results["rows"]]  # as when the halves disagree
    file.write_text(json.dumps(results))
    assert command("detect", found.folder / "samples.jsonl").code == 0


@pytest.mark.slow
def test_a_null_that_is_distortion_free_is_not_called_no_limit(run):
    found = run(*JOB.split(), "watermark=racemark", "watermark.strength=null", "experiment.budgets=0.01")
    assert "| none (fixed) |" in (found.folder / "curves" / "budgets.md").read_text()
