"""What `generate` decodes with when it is not told, and what `attack` takes from a loaded model."""

import json
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

import tracemark
from tracemark.bench.attacks.paraphrase import Paraphrase
from tracemark.bench.models.tiny import Tiny
from tracemark.evaluators.config.run_config import RunConfig

PLAIN = {"order": "confidence", "temperature": 0, "top_k": None, "repeat_penalty": 0, "eos": "allow"}
SAMPLED = {"order": "random", "temperature": 1, "top_k": 50, "repeat_penalty": 1, "eos": "ban"}


@pytest.mark.parametrize(
    ("overrides", "tokens", "decoding"),
    [
        ("model=modernbert", 32, PLAIN),
        ("model=modernbert watermark=dgmark", 128, SAMPLED),
        ("model=modernbert watermark=racemark length.tokens=8 decoding.top_k=3", 8, SAMPLED | {"top_k": 3}),
        ("model=modernbert watermark=dgmark decoding=confidence", 128, SAMPLED | {"order": "confidence"}),
        ("model=modernbert watermark=dgmark decoding.temperature=0", 128, PLAIN),
        ("model=modernbert watermark=dgmark sampling.temperature=1", 128, PLAIN | {"temperature": 1}),
        ("model=modernbert watermark=dgmark sampling=greedy length=t32_b16", 32, PLAIN),
        ("model=llada watermark=gumbel", 256, PLAIN | {"temperature": 1, "top_k": 3}),
        ("model=tiny watermark=dgmark", 32, PLAIN),
    ],
)
def test_a_watermark_brings_its_defaults_and_a_temperature_sends_them_away(overrides, tokens, decoding):
    config = RunConfig.compose(["experiment=generate", *overrides.split()])
    assert (config.length.tokens, config.decoding.model_dump(include=set(PLAIN))) == (tokens, decoding)


@pytest.fixture(scope="module")
def model(tiny):
    """ModernBERT's settings, on small weights."""
    return tracemark.load_model("modernbert", path=tiny.folder())


def test_the_first_call_is_detected_and_gives_the_commands_tokens(model, command, monkeypatch):
    monkeypatch.setenv("TRACEMARK_KEY", "a secret")
    mark = tracemark.load_watermark("gumbel")
    (answer,) = tracemark.generate(model, ["the box"], watermark=mark)
    assert tracemark.detect(answer.token_ids, mark, model).watermarked
    Path("p.jsonl").write_text('{"prompt": "the box"}\n')
    job = "experiment=generate data=file data.path=p.jsonl model=modernbert watermark=gumbel logger=none"
    assert command("run", *job.split(), f"model.path={model.path}", "hydra.run.dir=run").code == 0
    assert json.loads(Path("run/samples.jsonl").read_text())["token_ids"] == answer.token_ids


@pytest.mark.parametrize("given", [{"temperature": 0}, {"temperature": 1.0, "top_k": 3}])
def test_a_temperature_inherits_nothing(model, given):
    mark = tracemark.load_watermark("dgmark", key="a secret")
    spelt_out = tracemark.generate(model, "the box", mark, tokens=16, **PLAIN | given)
    assert tracemark.generate(model, "the box", mark, tokens=16, **given) == spelt_out
    assert tracemark.generate(model, "the box", mark, tokens=16) != spelt_out


def lent(tiny):
    network = AutoModelForMaskedLM.from_pretrained(tiny.folder(), dtype=torch.bfloat16)
    return tracemark.load_model("tiny", network=network, tokenizer=AutoTokenizer.from_pretrained(tiny.folder()))


@pytest.mark.parametrize(
    "load",
    [
        lambda tiny: tracemark.load_model("tiny", dtype="bfloat16"),
        lambda tiny: tracemark.load_model(Tiny(name="mine", dtype="bfloat16")),
        lent,
    ],
)
def test_a_paraphraser_takes_the_loaded_models_dtype(tiny, load, monkeypatch):
    monkeypatch.setattr(Paraphrase, "_generate", lambda self, network, _, texts: [str(network.dtype)] * len(texts))
    model = load(tiny)
    assert tracemark.attack("the box", "paraphrase", model) == "torch.bfloat16"
    assert tracemark.attack("the box", "chain", model, links=["paraphrase"]) == "torch.bfloat16"
    assert tracemark.attack("the box", "paraphrase", model, dtype="float32") == "torch.float32"
