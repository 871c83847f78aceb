"""`tracemark download`, and the run that follows it with no network."""

import json
import re
import shlex
import threading
from pathlib import Path

import pytest
from huggingface_hub import constants

import tracemark
from tests.conftest import quick
from tests.fake_hub import fake_hub, lines, prose  # noqa: F401
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models import hub as files

SMALL = "model=tiny model.path=lab/model judge.path=lab/judge meaning.path=lab/encoder logger=none"
SHORT = "length.tokens=8 length.block=8 data.limit=2 data.calibration_limit=0"
MARKED = f"{SHORT} human_texts=2 decoding.eos=ban"
C4, TRAIN, TEST = "allenai--c4 validation", "openai--gsm8k train", "openai--gsm8k test"
DIPPER = "lab/dipper/pytorch_model.bin"
LINKS = "[{name:rewrite,path:lab/rewriter},{name:dipper,path:lab/dipper},{name:paraphrase,path:lab/paraphraser}]"
JOBS = {  # the overrides, the models whose safetensors they need, and their other large files
    "generate": (f"experiment=generate {SHORT} data=c4", "model", C4),
    "train": ("experiment=train data=gsm8k trainer.max_steps=1", "model", TRAIN),
    "speed": (f"experiment=speed {SHORT} experiment.only=[exact] experiment.rounds=1 batch_size=1", "model"),
    "tasks": (f"experiment=tasks task=gsm8k task.shots=1 {SHORT}", "model", TEST, TRAIN),
    "no shots": (f"experiment=tasks task=gsm8k task.shots=0 {SHORT}", "model", TEST),
    "attribution": (
        f"experiment=attribution scenario=custom scenario.models=[tiny_deep,lab/rival] {SHORT} data=gsm8k "
        "drift='data=c4'",
        *("rival", TRAIN, C4),
    ),
    "chain": (
        f"experiment=watermark {MARKED} data=c4 attack=chain attack.links={LINKS}",
        *("model judge encoder rewriter paraphraser", DIPPER, C4),
    ),
    "no watermark": (f"experiment=watermark watermark=none attack=rewrite attack.path=lab/x {SHORT}", "model judge"),
    "frontier": (
        "experiment=watermark_frontier scale=cpu watermark=kgw watermark.strength=1 attack=delete keys=1 data=builtin "
        "length.tokens=8 length.block=8 data.limit=2 data.calibration_limit=2 min_tokens=0",
        "model judge encoder",
    ),
    "forgery": (
        f"experiment=watermark_forgery scale=cpu watermark=kgw data=builtin min_tokens=0 {MARKED} "
        "experiment.forgers=[]",
        "model",
    ),
    "false positives": (
        "experiment=false_positives watermark=kgw data=c4 experiment.keys=2 length.tokens=32 data.limit=2",
        *("", C4),
    ),
    "corpus": ("experiment=corpus data=file data.path=texts.jsonl watermark=kgw", "judge"),
    "scores": ("experiment=corpus data=file data.path=scores.jsonl", ""),
    "quickstart": (f"experiment=quickstart {MARKED} trainer.max_steps=2 watermark=kgw", "model judge encoder"),
    "sweep": (f"-m experiment=generate {SHORT} data=c4,gsm8k model.path=lab/model,lab/rival", "model rival", C4, TRAIN),
}


@pytest.fixture
def hub(fake_hub, no_pictures, monkeypatch):  # noqa: F811
    monkeypatch.setattr("tracemark.evaluators.stats.bootstrap.RESAMPLES", 20)
    monkeypatch.setenv("COLUMNS", "200")
    return fake_hub


def job(overrides):
    own = overrides.split()
    given = {each.partition("=")[0] for each in own}
    return [*(each for each in SMALL.split() if each.partition("=")[0] not in given), *own]


def weights(models):
    return [f"lab/{name}/model.safetensors" for name in models.split()]


@pytest.mark.parametrize("name", quick(JOBS, "tasks", "attribution", "chain", "false positives", "corpus"))
def test_it_fetches_what_the_run_needs_once_and_the_run_then_asks_for_nothing(name, hub, command, monkeypatch):
    overrides, models, *others = JOBS[name]
    Path("texts.jsonl").write_bytes(lines({"text": prose(n), "label": n % 2} for n in range(4)))
    Path("scores.jsonl").write_bytes(lines({"score": n, "label": n % 2} for n in range(4)))
    with monkeypatch.context() as patch:
        patch.setattr(files, "load_network", lambda *_, **__: pytest.fail("weights were loaded"))
        reply = command("download", *job(overrides))
    assert reply.code == 0, reply.err
    assert hub.large_files() == sorted([*weights(models), *others])
    assert len(told := re.findall("Downloading .*", reply.err)) == len(set(told))
    assert not any("onnx" in each for each in hub.fetched)
    assert not Path("outputs").exists() and not Path("store").exists()

    hub.cut()
    assert re.search("To fetch: nothing|Nothing has to be downloaded", command("download", *job(overrides)).out)
    reply = command("run", *job(overrides))
    assert reply.code == 0, reply.err
    assert hub.requests == []


def test_sizes_come_before_weights_and_a_dry_run_stops_there(hub, command, capsys, monkeypatch):
    arguments = job("experiment=watermark attack=rewrite attack.path=lab/model meaning.path=null judge.path=null")
    served = hub.repositories["lab/model"]
    large = len(served["model.safetensors"]) / 1000
    small = sum(len(served[name]) for name in ("config.json", "tokenizer.json", "tokenizer_config.json")) / 1000
    total = f"In all: {small + large:.1f} kB. There already: {small:.1f} kB. To fetch: {large:.1f} kB."
    reply = command("download", *arguments, "dry_run=true")
    assert total in reply.out and reply.out.count("lab/model") == 1 and hub.large_files() == []

    def fetch(*given, real=files._fetch):
        assert total in capsys.readouterr().out
        return real(*given)

    monkeypatch.setattr(files, "_fetch", fetch)
    assert command("download", *arguments).code == 0 and hub.large_files() == weights("model")


def test_a_size_that_the_hub_does_not_give_is_not_guessed(hub, command):
    hub.tells_sizes = False
    assert "To fetch: size unknown." in command("download", *job("experiment=generate dry_run=true")).out


@pytest.mark.parametrize(
    "overrides",
    [
        "experiment=generate watermark=kgw device=cuda devices=8 nodes=2",
        "experiment=speed device=cuda devices=auto experiment.only=[exact]",
        "-m experiment=generate launcher=slurm device=cuda devices=8 seed=0,1",
    ],
)
def test_a_login_node_needs_no_gpu_key_or_scheduler(overrides, hub, command, no_key):
    if "slurm" in overrides:
        pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    reply = command("download", *job(overrides))
    assert reply.code == 0 and hub.large_files() == weights("model"), reply.err
    assert [each.name for each in Path().iterdir()] == ["hf"]


def test_a_users_own_config_and_sweep(hub, command):
    Path("own/multirun").mkdir(parents=True)
    Path("own/mine.yaml").write_text("defaults: [config, _self_]\njudge: {path: lab/paraphraser}\n")
    sweep = "hydra: {mode: MULTIRUN, sweeper: {params: {model.path: 'lab/model,lab/rival'}}}"
    Path("own/multirun/two.yaml").write_text(f"# @package _global_\n{sweep}\n")
    flags = "--config-dir own --config-name mine"
    reply = command("download", *flags.split(), "experiment=watermark", "model=tiny", "multirun=two")
    assert reply.code == 0 and hub.large_files() == weights("model paraphraser rival"), reply.err


def test_an_adapter_on_the_hub_comes_with_its_base(hub, command):
    hub.repositories["lab/lora"] = {"adapter_config.json": b"{}", "adapter_model.safetensors": b"weights"}
    assert command("download", *job("experiment=generate model.adapter=lab/lora")).code == 0
    assert hub.large_files() == ["lab/lora/adapter_model.safetensors", *weights("model")]
    hub.cut()
    assert files.is_local("lab/lora") and files.locate("lab/lora") and not hub.requests


def test_a_users_attack_fetches_its_own_files(hub, command):
    Path("own.py").write_text(
        "import tracemark\n"
        "from huggingface_hub import snapshot_download\n"
        "class Own(tracemark.Attack):\n"
        "    def fetch(self, workspace): snapshot_download('lab/rival', allow_patterns='*.safetensors')\n"
        "    def apply(self, texts, means): return list(texts)\n"
    )
    Path("conf/attack").mkdir(parents=True)
    Path("conf/attack/own.yaml").write_text("_target_: own.py:Own\n")
    arguments = "experiment=watermark", "model=tiny", "attack=own"
    assert "To fetch: size unknown" in command("download", *arguments, "dry_run=true").out and not hub.requests
    assert command("download", *arguments).code == 0 and hub.large_files() == weights("rival")


def test_each_thing_that_fails_is_named_and_the_rest_is_fetched(hub, command):
    hub.gated.add("lab/model")
    overrides = "experiment=watermark mode=dual data=c4 attack=paraphrase attack.path=lab/absent judge.revision=v9"
    reply = command("download", *job(overrides))
    failures = [line for line in reply.err.splitlines() if line.startswith("tracemark: ")]
    assert reply.code == 2 and len(failures) == 3 and "needs no network" not in reply.out
    assert re.search(r"lab/model is gated. Ask for access at \S+/lab/model, then run `hf auth login`", failures[0])
    assert "lab/judge has no revision v9" in failures[1] and "lab/absent is not a folder" in failures[2]
    assert hub.large_files() == [C4, *weights("encoder")]


def test_bad_settings_are_refused_before_any_download(hub, command):
    assert "applies no attack" in command("download", *job("experiment=generate attack=delete")).error
    assert "--cfg" in command("download", "--cfg", "job").error and not hub.requests


@pytest.mark.parametrize("absent", ["model.path=lab/rival", "judge.path=lab/judge", "data=c4", "-m data=c4,gsm8k"])
def test_an_offline_node_is_given_the_command_before_any_work(absent, hub, command):
    hub.cut()
    arguments = ["model=tiny", "logger=none", "experiment=watermark", *MARKED.split(), *absent.split()]
    arguments += ["logger.tags=[a,b]"] if "-m" not in absent else []
    reply = command("run", *arguments)
    assert sum(bool(re.search("lab|c4", each.url.path)) for each in hub.requests) == 1
    assert not list(Path().glob("store/*/*")) and reply.err.count("tracemark download") == 1
    assert shlex.split(reply.error.partition("run: ")[2]) == ["tracemark", "download", *arguments]


def test_a_hub_that_never_answers_is_not_waited_for(hub, monkeypatch):
    ended = threading.Event()
    monkeypatch.setattr(type(hub), "__call__", lambda *_: ended.wait(30))
    monkeypatch.setattr("tracemark.bench.downloads.PATIENCE", 0.01)
    with pytest.raises(TracemarkError, match=r"no answer in 0.01 s.*tracemark download"):
        files.locate("lab/model")
    ended.set()


def test_python_calls_are_given_a_command_that_serves_them(hub, command, monkeypatch):
    model = tracemark.load_model("tiny")
    calls = [
        lambda: tracemark.load_model("tiny", path="lab/model").codec,
        lambda: tracemark.attack("the old box", "dipper", model, path="lab/dipper"),
        lambda: tracemark.run(*f"model=tiny logger=none experiment=generate {SHORT} data=c4 seed=0,1".split()),
    ]
    for call in calls:
        with monkeypatch.context() as patch, pytest.raises(TracemarkError, match="HF_HUB_OFFLINE is set") as caught:
            patch.setattr(constants, "HF_HUB_OFFLINE", True)
            call()
        assert command(*shlex.split(str(caught.value).partition("run: tracemark ")[2])).code == 0
        hub.cut()
        call()
        hub.is_up = True


def test_download_itself_says_where_to_run_it(hub, command):
    hub.cut()
    assert command("download", *job("experiment=generate")).error.endswith(
        "Run this command on a machine that can reach it"
    )


@pytest.mark.parametrize(
    "overrides", ["experiment=generate", "experiment=train", "experiment=watermark attack=rewrite attack.path=./bare"]
)
def test_a_dry_run_takes_a_folder_without_weights(overrides, tiny, command):
    Path("bare").mkdir()
    for file in tiny.folder().glob("*.json"):
        Path("bare", file.name).write_bytes(file.read_bytes())
    arguments = job(f"{overrides} model.path=./bare judge.path=./bare meaning.path=./bare {SHORT} hydra.run.dir=out")
    assert command("run", *arguments, "dry_run=true").code == 0
    plan = json.loads(Path("out/plan.json").read_text())
    assert plan and all(line["missing"] and line["seconds"] for line in plan)
    for name in ("run", "download"):
        assert "./bare holds no .safetensors" in command(name, *arguments).error
