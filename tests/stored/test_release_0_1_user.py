"""A user's folder as the first release left it: a store, runs, copied YAML files and methods."""

import json
import shutil
from pathlib import Path

import pytest

import tracemark
from tests.conftest import Run, quick
from tests.releases import FIXTURE, KEPT, assert_same_figures, its_detector, overrides, upgraded
from tracemark.bench.store.stages import Store

RUNS = sorted(folder.name for folder in (KEPT / "runs").iterdir())
CASES = [json.loads(line) for line in (KEPT / "tokens.jsonl").read_text().splitlines()]
for case in CASES:
    then = {"eth": {"strength": 2.0}, "dmark": {"channel.order_by": "biased"}}.get(case["watermark"], {})
    case["marking"] = then | case["marking"]
AS_IT_WAS = {"eth": ["watermark.strength=2.0"], "dmark": ["watermark.channel.order_by=biased"]}
"""The changelog's steps for the presets that departed from their papers."""


@pytest.fixture(autouse=True)
def folder(isolated, tmp_path, monkeypatch):
    for each in (FIXTURE, KEPT):
        shutil.copytree(each, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("TRACEMARK_STORE", str(tmp_path / "store"))
    for file in (*Path().glob("*.py"), *Path("conf").rglob("*.yaml")):
        file.write_text(upgraded(file.read_text()))


@pytest.mark.parametrize("name", RUNS)
def test_each_command_is_served_whole_by_the_store(name, no_pictures):
    before = set(Store().root.glob("*/*/*"))
    tracemark.run(*map(upgraded, overrides(name)), *AS_IT_WAS.get(name, ()), "hydra.run.dir=again")
    then, now = Run(f"runs/{name}"), Run("again")
    assert now.cost | {"seconds": 0} == dict.fromkeys(now.cost, 0)
    after = {file for file in Store().root.glob("*/*/*") if file.name not in (".lock", ".index")}
    added = after - before
    assert before <= after and len(added) == (2 if name == "my_tasks" else 0)
    # Those two arms now stop early. Their stages stay empty, since the old ones stand in for them.
    assert all(file.name == "stage.json" and json.loads(file.read_text())["identity"]["stop"] for file in added)
    stopping = {file.parent.name: "generate" for file in added}
    assert now.results["provenance"]["stages"] == then.results["provenance"]["stages"] | stopping
    kept = [row for row in now.rows if row.get("detector") != "two_sided"]  # the first release has no such row
    for old, new in zip(then.rows, kept, strict=True):
        if name == "skipmark":  # the upgrade edits its file, and rows keep every edit apart
            del old["generation"]
        assert_same_figures(old, new)


@pytest.mark.parametrize("name", [name for name in RUNS if not name.startswith(("my_", "re", "like"))])
def test_each_presets_texts_are_detected_as_they_were(command, name):
    lines = command("detect", f"runs/{name}/samples.jsonl", "--run", f"runs/{name}", *its_detector(name)).lines
    assert [line["score"] for line in lines] == pytest.approx(
        [s["score"] for s in Run(f"runs/{name}").jsonl("scores")[:4]]
    )


def as_overrides(case):
    keys = {f"watermark.{key}": value for key, value in case["marking"].items()}
    keys |= {f"{'length' if key == 'steps' else 'decoding'}.{key}": value for key, value in case["decoding"].items()}
    return [f"watermark={case['watermark']}", *(f"{key}={value}" for key, value in keys.items())]


@pytest.mark.parametrize("part", quick(range(5), 0))  # every fifth case meets each preset and each sampler
def test_the_api_writes_its_tokens_for_every_preset_and_sampler(part):
    model, marks = tracemark.load_model("tiny", path="model", device="cpu"), {"none{}": None}
    prompts = [json.loads(line)["prompt"] for line in Path("prompts.jsonl").read_text().splitlines()]
    for case in CASES[part::5]:
        if (name := f"{case['watermark']}{case['marking']}") not in marks:
            marks[name] = tracemark.load_watermark(case["watermark"], "kept", **case["marking"])
        settings = {"watermark": marks[name], "tokens": 12, "block": 6, "seed": 3, **case["decoding"]}
        if case["token_ids"] is None:
            with pytest.raises(tracemark.TracemarkError, match=r"one token per step|greedy decoding has none"):
                tracemark.generate(model, prompts, **settings)
            continue
        answers = tracemark.generate(model, prompts, **settings)
        for field in ("token_ids", "commit_step"):
            assert [getattr(answer, field) for answer in answers] == case[field], as_overrides(case)


@pytest.mark.slow
def test_the_command_writes_its_tokens_for_each_preset_and_each_sampler(command, monkeypatch):
    monkeypatch.setenv("TRACEMARK_KEY", "kept")
    job = "experiment=generate model=tiny model.path=model device=cpu logger=none data=file data.path=prompts.jsonl"
    job += " length.tokens=12 length.block=6 seed=3 hydra.run.dir=now"
    presets, samplers = set(), set()
    for case in [case for case in CASES[::19] + CASES if case["token_ids"]]:  # a diagonal first, then what it missed
        preset, sampler = (case["watermark"], str(case["marking"])), str(case["decoding"])
        if preset not in presets or sampler not in samplers:
            presets.add(preset), samplers.add(sampler)
            assert command("run", *job.split(), *as_overrides(case)).code == 0
            assert [line["token_ids"] for line in Run("now").jsonl("samples")] == case["token_ids"]
    assert (len(presets), len(samplers)) == (14, 18)
