"""Overrides as users type them, and folders that were used before."""

import json
import shutil
from pathlib import Path

import pytest

import tracemark
from tests.conftest import Run
from tests.releases import FIXTURE
from tracemark.evaluators.config.compose import Config
from tracemark.evaluators.config.overrides import screened
from tracemark.evaluators.runtime.folders import delete, job_files
from tracemark.evaluators.runtime.tracking import bounded

JOB = "experiment=generate", "model=tiny", "logger=none", "length.tokens=2", "data.limit=1"
SECRET = "hunter2"


def files(folder="."):
    return sorted(file.relative_to(folder).as_posix() for file in Path(folder).rglob("*") if file.is_file())


@pytest.fixture
def jobs(monkeypatch):
    """Each job's values. Nothing is run."""
    seen = []
    monkeypatch.setattr(
        "tracemark.evaluators.runtime.runner.run_job", lambda config, *_, **__: seen.append(config.values)
    )
    return seen


def test_a_key_of_a_swept_group_can_be_set(command, jobs):
    assert command("run", "attack=delete,insert", "-m", "attack.rate=0.3", "data.shares=[1,0,0,0]").code == 0
    assert [(job["attack"]["operation"], job["attack"]["rate"]) for job in jobs] == [("delete", 0.3), ("insert", 0.3)]
    twin = "multirun=attacks", "watermark=kgw", "attack=delete,insert", "attack.rate=0.1", "attack.unit=word"
    assert command("run", *twin).code == 0
    assert [job["attack"]["unit"] for job in jobs[2:]] == ["word", "word"]


@pytest.mark.parametrize("name", ["données.csv", "prompts (1).csv", "l'été (2)\\", "a=b.csv"])
def test_a_files_name_needs_no_quotes(name):
    assert Config.compose(["data=file", f"data.path={name}"]).values["data"]["path"] == name


def test_such_a_name_runs_and_an_ambiguous_one_is_shown_quoted(command):
    Path("données (1).csv").write_text("prompt\nthe box\n")
    assert command("run", *JOB, "data=file", "data.path=données (1).csv", "hydra.run.dir=été").code == 0
    assert Run("été").jsonl("samples")[0]["prompt"] == "the box"
    assert "\"data.path='é,b.csv'\"" in command("run", "data=file", "data.path=é,b.csv").error


@pytest.mark.parametrize(
    "spelt",
    [
        *("+key={}", "++key={}", "key={}", "+KEY={}é,", "+watermark.key={}", "watermark.rule.key={}", "--key={}"),
        *("+secret={}", "+my_key={}", "+watermark={{key:{}}}", "+hydra.job.env_set.TRACEMARK_KEY={}"),
        *("+anything={}", "hydra.job.env_copy=[TRACEMARK_KEY]", "logger.name=${{oc.env:TRACEMARK_KEY}}"),
    ],
)
def test_a_secret_is_refused_before_anything_is_written(command, monkeypatch, spelt):
    monkeypatch.setenv("TRACEMARK_KEY", SECRET)
    for start in (["run"], ["run", "-m"], ["check"]):
        reply = command(*start, spelt.format(SECRET))
        assert "TRACEMARK_KEY" in reply.error and SECRET not in reply.err
    with pytest.raises(tracemark.TracemarkError, match="TRACEMARK_KEY"):
        tracemark.run(spelt.format(SECRET))
    assert files() == []


def test_settings_that_only_look_like_secrets_pass():
    plain = [
        "key_index=1",
        "watermark=dgmark_unkeyed",
        "data.path=my.key",
        "data.column=key",
        "+sort_key=1",
        "data.column=a,key",
    ]
    assert screened(plain) == plain


@pytest.mark.parametrize("key", ["sede", "my.word", "watermark.salt", "decoding.salt", "model.recommended.salt"])
def test_an_added_key_that_nothing_reads_is_refused_before_anything_is_written(command, key):
    reply = command("run", *JOB, f"+{key}={SECRET}")
    assert "is not a setting" in reply.error and SECRET not in reply.err and files() == []


def test_a_sweep_over_a_key_that_does_not_exist_writes_nothing(command):
    assert "no such key" in command("run", "-m", f"watermark.salt={SECRET},b").error and files() == []


def test_a_key_of_ones_own_may_be_interpolated(command, jobs):
    assert command("run", "+n=3", "seed=${n}", "+tag=mine", "hydra.run.dir=${tag}").code == 0
    assert jobs[0]["seed"] == 3 and Path("mine").is_dir()


@pytest.mark.parametrize(
    ("line", "said"), [("sede: 1", "sede is not"), ("detector: ${oc.env:TRACEMARK_KEY}", "secret")]
)
def test_a_file_may_hold_no_stray_key_or_secret(command, monkeypatch, line, said):
    monkeypatch.setenv("TRACEMARK_KEY", SECRET)
    Path("conf/scale").mkdir(parents=True)
    Path("conf/scale/mine.yaml").write_text(f"# @package _global_\n{line}")
    assert said in command("run", *JOB, "scale=mine").error
    assert not any(SECRET in Path(file).read_text() for file in files())


@pytest.mark.parametrize(
    ("name", "meant"), [("TRACEMARK_KEYS", "KEY"), ("tracemark_key", "KEY"), ("TRACEMARK_DAAT", "DATA")]
)
def test_a_misspelt_variable_is_refused(command, monkeypatch, no_key, name, meant):
    monkeypatch.setenv(name, SECRET)
    assert f"Set TRACEMARK_{meant}" in command("store").error
    with pytest.raises(tracemark.TracemarkError, match=name):
        tracemark.load_watermark("dgmark")


def test_a_job_removes_an_earlier_jobs_files_and_no_others(command):
    assert command("run", *JOB, "hydra.run.dir=run").code == 0
    assert "trajectories.npz" in files("run")
    assert (
        "reads run/samples.jsonl"
        in command("run", *JOB, "data=file", "data.path=run/samples.jsonl", "hydra.run.dir=run").error
    )
    Path("run/figures").mkdir()
    Path("run/figures/loss.png").write_text("the user's")
    before = files("run")
    assert command("run", *JOB, "experiment.record=false", "hydra.run.dir=run").code == 0
    assert files("run") == [name for name in before if name != "trajectories.npz"]
    Path("samples.jsonl").write_text("the user's")
    assert "not from a run" in command("run", *JOB, "hydra.run.dir=.").error
    assert Path("samples.jsonl").read_text() == "the user's"


def test_a_run_of_the_first_release_is_cleared_by_its_files_names():
    shutil.copytree(FIXTURE / "runs/attribution", "run", ignore=shutil.ignore_patterns(".hydra", "*.log"))
    Path("run/figures").mkdir(exist_ok=True)
    for name in ("figures/ddm_heatmap.png", "figures/mine.png", "trajectories/mine.npz"):
        Path("run", name).touch()
    delete(job_files(Path("run")), Path("run"))
    assert files("run") == ["figures/mine.png", "trajectories/mine.npz"]


def test_a_smaller_sweep_leaves_no_job_of_a_larger_one(command):
    tracemark.run(*JOB, "decoding=margin,entropy", "hydra.sweep.dir=sweep")
    Path("sweep/1/notes.txt").touch()
    assert "no such key" in command("run", "-m", *JOB, "decoding.heat=1,2", "hydra.sweep.dir=sweep").error
    assert len(tracemark.load_results("sweep")) == 2
    assert command("run", "-m", *JOB, "decoding=entropy", "hydra.sweep.dir=sweep").code == 0
    found = tracemark.load_results("sweep")
    assert (list(found.decoding), found.attrs["problems"]) == (["entropy"], [])
    assert files("sweep/1") == ["notes.txt"]
    assert json.loads(Path("sweep/0/status.json").read_text())["files"] == ["trajectories.npz"]


def test_wandb_names_are_bounded_and_stay_distinct(command):
    names = [bounded(f"{'é' * 99} seed={seed} {'x' * 99} end", 128) for seed in (0, 1)]
    assert names[0] != names[1] and all(len(name.encode()) <= 128 and name.endswith("end") for name in names)
    assert "at most 64" in command("run", *JOB, f"logger.tags=[{'x' * 65}]").error
