"""Every experiment and the Python API on block-causal models."""

import json
from pathlib import Path

import numpy as np
import pytest

import tracemark
from tests.conftest import first_few, quick
from tests.evaluators.experiments.test_dgmark import table
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.quality.text_metrics import tokens_per_step

SMALL = "model=tiny_block", "data.limit=4", "length.tokens=8", "length.block=4"


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("sdar", (4, "sdar", 0.85, None)),
        ("llada2", (32, "llada2", 0.95, None)),
        ("llada21", (32, "llada21", 0.95, 0.9)),
    ],
)
def test_each_defaults_to_its_authors_settings(model, expected):
    for experiment in ("generate", "watermark", "attribution", "tasks"):
        config = RunConfig.compose([f"experiment={experiment}", f"model={model}", "length.tokens=16"])
        config.check()
        how = config.decoding
        assert (config.length.effective()["block"], how.sampler, how.threshold, how.edit_threshold) == expected
    for chosen in ("length=t64_b16", "length.block=16"):
        assert RunConfig.compose([f"model={model}", chosen]).length.block == 16


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("model=sdar mode=dual", "always caches"),
        ("model=sdar decoding.guidance=1", "no guidance"),
        ("model=sdar decoding=dream_entropy", "sdar is block-causal"),
        ("model=llada2 length.block=null", "decodes in blocks"),
        ("model=llada2 decoding.edit_steps=3", "needs a decoding.edit_threshold"),
        ("model=llada decoding.edit_threshold=0.5", "for block-causal models"),
        ("model=llada decoding.sampler=sdar", "llada is not block-causal"),
        ("model=sdar experiment=attribution scenario=cma scenario.models=[sdar,llada]", "llada is not block-causal"),
    ],
)
def test_what_cannot_work_is_refused_before_any_download(command, overrides, cause, monkeypatch):
    monkeypatch.setattr("tracemark.bench.models.hub._download", lambda *_: pytest.fail("a download began"))
    assert cause in command("run", "experiment=generate", "logger=none", *overrides.split()).error


@pytest.mark.parametrize(
    "job",
    first_few(
        [
            "scenario=cma attribution=replay decoding.edit_threshold=0.1",
            "scenario=ira trainer.lora_rank=2 attribution=likelihood attribution.draws=2",
            "scenario=cca feature=summaries attribution=logistic data.reference_limit=6 decoding.edit_threshold=0.1",
        ]
    ),
)
def test_attribution(run, job):
    row = run("experiment=attribution", *SMALL, "trainer.max_steps=2", *job.split()).rows[0]
    assert row["auc"] == 1 if "replay" in job else 0 <= row["auc"] <= 1


def test_the_api_gives_the_commands_tokens(run, tmp_path):
    (tmp_path / "prompts.jsonl").write_text(
        "\n".join(json.dumps({"prompt": each}) for each in ("a box", "the new day"))
    )
    job = "experiment=generate", *SMALL, "data=file", "data.path=prompts.jsonl", "watermark=dgmark"
    samples = run(*job).jsonl("samples")
    model, mark = tracemark.load_model("tiny_block"), tracemark.load_watermark("dgmark")
    answers = tracemark.generate(model, ["a box", "the new day"], mark, tokens=8, trajectories=True)
    assert [each.token_ids for each in answers] == [each["token_ids"] for each in samples]
    assert answers.trajectories.writes.shape == (2, 11, 4)


def test_the_plain_loop_writes_the_same_tokens_without_a_cache(run):
    edits = "decoding.threshold=0.1", "decoding.edit_threshold=0.08", "decoding.edit_steps=2"
    rows = run(
        "experiment=speed", *SMALL, "batch_size=2", "experiment.rounds=1", "experiment.prompt_tokens=6", *edits
    ).rows
    timed = {row["timed"]: row for row in rows}
    assert timed["exact"]["same_tokens"] == timed["plain"]["same_tokens"] == 1
    assert "lookahead" in timed and "dual" not in timed


@pytest.mark.slow
def test_tasks_and_check(run, command):
    assert run("experiment=tasks", *SMALL, "watermark=dgmark", "trainer.max_steps=1").rows[0]["task_accuracy"] == 0
    reply = command("check", "model=tiny_block", "watermark=dgmark", "attribution=gta")
    assert reply.code == 0 and "lossless cache" in reply.out


@pytest.mark.parametrize(("name", "real"), [("sdar", "SDAR-8B-Chat"), ("llada2", "LLaDA2.0-mini")])
def test_the_random_models_have_the_real_shapes(checkpoint_files, name, real):
    real = RunConfig.compose([f"model={name}"]).model.model_copy(update={"path": str(checkpoint_files / real)})
    assert RunConfig.compose([f"model={name}_shape"]).model.shape() == real.shape()


@pytest.mark.parametrize("study", quick(["watermark_commits", "attribution_commits"], "attribution_commits"))
def test_the_commit_studies_sweep_quotas_on_a_stand_in(run, study):
    own = ["watermark=dgmark", "human_texts=0"] if "watermark" in study else ["scenario=cma"]
    result = run(f"experiment={study}", "scale=cpu", "data=builtin", "data.limit=4", "decoding.eos=ban", *own)
    assert sorted({row["tokens_per_step"] for row in result.rows}) == [1, 2, 4, 8]
    header, _, *lines = table(result, "commits")
    steps, a_step = header.index("Steps"), header.index("Tokens unmasked a step")
    assert {line[a_step][:4] for line in lines if line[steps] == "2"} == {"8.00"}


@pytest.mark.slow
def test_the_commit_study_sweeps_thresholds_on_a_block_causal_model():
    config = RunConfig.compose(["experiment=watermark_commits"])
    points = config.group("experiment").points(config)
    assert points[0].values == config.values and config.model.name == "llada2"
    assert len({(point.length.block, point.decoding.threshold) for point in points}) == 3 * 6


def test_table_8_stands_beside_the_published_figures(run):
    job = "experiment=dgmark_table8", "scale=cpu", *SMALL, "data=builtin", "watermark=dgmark", "human_texts=0"
    result = run(*job)
    assert "LLaDA 2.0-mini" in (result.folder / "tables/table8.md").read_text()
    assert any({"dgmark k=3", "4+4", "8.15", "0.980", "1.0000"} <= set(line) for line in table(result, "table8"))


def test_a_dry_run_of_table_8_tells_its_stages_apart(command):
    job = "experiment=dgmark_table8", "scale=cpu", "model=tiny", "data=builtin", "watermark=kgw", "logger=none"
    assert command("run", *job, "data.calibration_limit=0", "dry_run=true", "hydra.run.dir=dry").code == 0
    labels = [line["of"] for line in json.loads(Path("dry/plan.json").read_text())]
    assert len(set(labels)) == len(labels) == 2 * 2 * (3 + 1)
    assert "kgw, test, t64_b32, temperature=0.0, strength=3.0" in labels


def test_a_users_experiment_keeps_the_models_block_unless_it_chooses_one(tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    for name, extra, block in (("silent", "", 4), ("chooses", "length: { block: 8 }", 8)):
        (tmp_path / f"conf/experiment/{name}.yaml").write_text(
            f"# @package _global_\ndefaults: [generate, _self_]\n{extra}"
        )
        assert RunConfig.compose([f"experiment={name}", "model=sdar"]).composed.length.block == block


@pytest.mark.parametrize("model", ["sdar", "llada2", "llada21"])
def test_a_quota_is_honoured_and_names_its_own_stage(model):
    asked, even = (
        RunConfig.compose([f"model={model}", "length.tokens=8", "length.block=16", each])
        for each in ("+length.commits=5", "length.steps=2")
    )
    assert asked.sampler.quotas() == [5, 5, 5, 5] and asked.length.effective() != even.length.effective()


@pytest.mark.parametrize(
    ("setting", "powerless"), [("decoding.top_k=1", True), ("+length.commits=4", True), ("+length.commits=3", False)]
)
def test_an_order_mark_with_no_order_to_choose_says_so(setting, powerless):
    config = RunConfig.compose(["model=sdar", "watermark=dgmark", setting])
    assert bool(config.watermark.powerless(config.length, config.decoding)) == powerless


def test_tokens_a_step_count_edits_and_leave_out_the_padding():
    """Steps 1 and 2 of the first answer were edited away. Step 0 of the second wrote only padding."""
    found = tokens_per_step(np.array([[0, 3, 3, 3], [1, 1, 0, 2]]), np.array([4, 2]))
    assert found["tokens_per_step"] == 6 / (4 + 1)
