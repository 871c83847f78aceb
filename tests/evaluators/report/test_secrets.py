"""Earlier releases recorded any override. Nothing that is made from their runs repeats a secret."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import tracemark
from tests.releases import FIXTURE
from tracemark.bench.watermarks.keys import Key

SECRET = "hunter2"


@pytest.fixture(autouse=True)
def no_plotly(monkeypatch):
    monkeypatch.setattr("plotly.offline.get_plotlyjs", str)


def old_run(folder, override, settings, fingerprint=None):
    """A run of the first release, which put every unknown setting among its rows' conditions."""
    folder = shutil.copytree(FIXTURE / "runs" / "watermark", Path(folder))
    results, status = (json.loads((folder / name).read_text()) for name in ("results.json", "status.json"))
    for name, value in settings.items():
        *groups, last = name.split(".")
        place = results["config"]
        for group in groups:
            place = place[group]
        place[last] = value
        for arm in results["arms"].values():
            arm["conditions"][name] = value
    if fingerprint:
        results["provenance"]["key_fingerprint"] = fingerprint
    (folder / "results.json").write_text(json.dumps(results))
    (folder / "status.json").write_text(json.dumps(status | {"overrides": [*status["overrides"], override]}))


def failed_job(folder, overrides, error):
    Path(folder).mkdir(parents=True)
    Path(folder, "status.json").write_text(json.dumps({"status": "failed", "overrides": overrides, "error": error}))


def everything_shown(command):
    replies = [command("report", "runs", "--no-figures", "--out", "out"), command("table", "runs")]
    assert [reply.code for reply in replies] == [0, 0]
    frame = tracemark.load_results("runs")
    files = [file.read_text() for file in Path("out").iterdir() if file.is_file()]
    return "\n".join([*files, *(reply.out + reply.err for reply in replies), frame.to_csv(), str(frame.attrs)])


@pytest.mark.parametrize(
    ("override", "name", "value"),
    [
        ("+key=hunter2", "key", SECRET),
        ("++watermark.rule.hash_key=15485863", "watermark.rule.hash_key", 15485863),
        ("+watermark={key:hunter2}", "watermark.key", SECRET),
        (r"+passphrase='hunter2 \'horse\' / a,b'", "passphrase", "hunter2 'horse' / a,b"),
        ("+anything=hunter2", "anything", SECRET),
        ("+hashkey=15485863", "hashkey", 15485863),
        ("+wm_seed=15485863", "wm_seed", 15485863),
        ("+mine=[horse,hunter2]", "mine", ["horse", SECRET]),
        ("+logger.wandb_token=hunter2", "logger.wandb_token", SECRET),
        ("seed=0", "my_secret", SECRET),
    ],
)
def test_no_output_holds_an_old_runs_secret(command, override, name, value):
    old_run("runs/plain", "seed=0", {})
    old_run(f"runs/seed=0,{override}", override, {name: value})
    failed_job("runs/failed", ["model=tiny", override], f"no setting takes {value!r}" * ("+" in override))
    shown = everything_shown(command)
    assert SECRET not in shown and "15485863" not in shown and "horse" not in shown
    assert "[hidden-1]" in shown and "judge.path=null" in shown


@pytest.mark.parametrize("known_by", ["variable", "fingerprint", "interpolation"])
def test_the_key_is_hidden_under_an_innocent_name(command, monkeypatch, known_by):
    if known_by == "variable":
        monkeypatch.setenv("TRACEMARK_KEY", SECRET)
    value = "${oc.env:TRACEMARK_KEY}" if known_by == "interpolation" else SECRET
    fingerprint = Key(SECRET).fingerprint if known_by == "fingerprint" else None
    old_run(f"runs/by-{SECRET}", f"logger.name={value}", {"logger.name": SECRET}, fingerprint)
    assert SECRET not in everything_shown(command)
    assert SECRET not in command("report", f"runs/by-{SECRET}", "--no-figures").out


def test_a_sweeps_secrets_stay_apart_and_its_lost_jobs_show_none(command):
    keys = ["first-hunter2-of-many", "second-hunter2", "xq", "last-hunter2"]
    for number, key in enumerate(keys[:2]):
        old_run(f"runs/{key}/{number}", f"+key={key}", {"key": key})
    failed_job("runs/0", [f"+key={keys[0]}"], "bad value 'first-hunter2-...")
    hydra = {"sweeper": {"_target_": "BasicSweeper"}, "overrides": {"task": [f"+key={','.join(keys)}"]}}
    Path("runs/multirun.yaml").write_text(yaml.safe_dump({"hydra": hydra}))
    assert SECRET not in everything_shown(command)
    frame = tracemark.load_results("runs")
    assert list(frame.run.unique()) == ["runs/[hidden-1]/0", "runs/[hidden-2]/1"]
    missing = [each["overrides"] for each in frame.attrs["problems"] if each["status"] == "missing"]
    assert missing[-2:] == ["+key=[hidden-3]", "+key=[hidden-4]"]


def test_what_is_no_secret_is_kept():
    old_run("runs/0", "+attribution.prior=w.npz", {"attribution.prior": "w.npz", "rate": 3, "key_index": 1})
    old_run("runs/dgmark", "+tag=dgmark", {"tag": "dgmark"})
    old_run("runs/unmarked", "+label=unmarked", {"label": "unmarked"})
    failed_job("runs/1", ["+attribution.prior=w.npz", "+scale=cpu"], "cannot read w.npz")
    frame = tracemark.load_results("runs")
    assert list(frame.iloc[-1][["config.attribution.prior", "config.rate", "config.key_index"]]) == ["w.npz", 3, 1]
    assert list(frame.run.unique()) == ["runs/dgmark", "runs/unmarked", "runs/0"]
    (problem,) = frame.attrs["problems"]
    assert (problem["overrides"], problem["cause"]) == ("+attribution.prior=w.npz +scale=cpu", "cannot read w.npz")
