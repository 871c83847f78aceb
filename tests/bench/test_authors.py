"""LLaDA and Dream against what their authors' code gave on tiny checkpoints, and against their samplers' rules."""

import json
import shutil

import numpy as np
import pytest
import torch

from tests.stubs import Fixed, decode
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.decoder import Dream, LLaDA
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.bias import Bias
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.pairs import Pairs

FAMILIES = {"llada": LLaDA, "dream": Dream}
DREAM_ORDERS = {"entropy": "entropy", "maskgit_plus": "confidence", "topk_margin": "margin"}


@pytest.fixture
def reference(checkpoint_files):
    def model(family, folder=None):
        return FAMILIES[family](name=family, path=str(folder or checkpoint_files / "reference" / family), context=512)

    return model


def settings_of(family, args):
    if family == "llada":
        length = Length(tokens=args["gen_length"], block=args["block_length"], steps=args["steps"])
        return length, Decoding(guidance=args["cfg_scale"])
    decoding = Decoding(sampler="dream", order=DREAM_ORDERS[args["alg"]], top_k=args["top_k"], top_p=args["top_p"])
    return Length(tokens=args["max_new_tokens"], steps=args["steps"]), decoding


@pytest.mark.parametrize("family", FAMILIES)
def test_every_stored_case(reference, family):
    model = reference(family)
    denoiser, expected = model.load(), json.loads((model.folder() / "expected.json").read_text())
    prompts = [model.codec.template(each["text"]) for each in expected["prompts"]]
    assert prompts == [each["prompt_ids"] for each in expected["prompts"]]
    for setting in expected["settings"]:
        found = decode(denoiser, prompts, list("abcd"), *settings_of(family, setting["args"]))
        for result in setting["results"]:
            steps = {position: step for step, writes in enumerate(result["writes"]) for position, _ in writes}
            assert found["token_ids"][result["prompt"]].tolist() == result["generated_ids"], setting["name"]
            assert dict(enumerate(found["commit_step"][result["prompt"]].tolist())) == steps, setting["name"]

    stored = np.load(model.folder() / "logits.npz")
    ids = torch.from_numpy(stored["input_ids"])[None]
    with torch.no_grad():
        logits = denoiser.logits(denoiser.hidden(ids, torch.ones_like(ids)))[0]
    np.testing.assert_allclose(logits, stored["shifted_logits" if family == "dream" else "logits"], atol=2e-4)


def table(codec, *rows):
    """Each row maps tokens to their probabilities."""
    logits = np.full((len(rows), codec.size), -60.0)
    for logit, row in zip(logits, rows, strict=True):
        logit[list(row)] = np.log(list(row.values()))
    return Fixed(codec, logits)


@pytest.mark.parametrize(
    ("cut", "first"),
    [({}, 0), ({"top_k": 2}, 1), ({"top_p": 0.55}, 1), ({"top_p": 0.95}, 0), ({"top_k": 1, "temperature": 1}, 0)],
)
def test_greedy_dream_rewards_the_cut_distribution(tiny, cut, first):
    """Of its best two, position 1 has 0.45 / 0.6, and position 0 only 0.5 / 0.9."""
    rows = (
        {20: 0.5, 21: 0.4, 22: 0.1},
        {20: 0.45, 21: 0.15, 22: 0.14, 23: 0.13, 24: 0.13},
        {20: 0.34, 21: 0.33, 22: 0.33},
    )
    found = decode(table(tiny.codec, *rows), [[1]], ["a"], Length(tokens=3), Decoding(sampler="dream", **cut))
    assert found["token_ids"].tolist() == [[20] * 3] and found["commit_step"].argmin() == first


def test_a_cut_that_decides_nothing_shares_the_greedy_stage():
    for idle in ({}, {"sampler": "dream", "order": "random"}):
        assert Decoding(top_k=3, **idle).identity() == Decoding(**idle).identity()
    assert Decoding(top_k=3, sampler="dream").identity() != Decoding(sampler="dream").identity()


def test_lladas_two_ways_with_end_tokens(reference):
    codec = reference("llada").codec
    (eos, eot), length = codec.end_ids, Length(tokens=3)
    model = table(codec, {eos: 0.6, eot: 0.3, 20: 0.1}, {20: 0.6, 21: 0.4}, {20: 0.5, eos: 0.2, eot: 0.2, 21: 0.1})

    def outcome(option):
        found = decode(model, [[1]], ["a"], length, Decoding(eos=option))
        return found["token_ids"][0, 0], found["commit_step"][0].argsort().tolist()

    assert outcome("last") == (eos, [1, 2, 0])
    assert outcome("last_renormalised") == (eos, [2, 1, 0]), "0.5 / 0.6 beats 0.6"
    assert (outcome("ban")[0], outcome("ban_eos")) == (20, (eot, [0, 2, 1]))


@torch.no_grad()
def test_dmark_can_choose_the_position_before_it_biases_the_token(denoiser):
    key, rule, codec, prompt = Key("dmark"), Pairs(predictive=True), denoiser.codec, [1, 30, 31]
    every, answer = np.arange(codec.size), [codec.mask_id] * 12
    for _ in answer:
        ids = torch.tensor([prompt + answer])
        logits = denoiser.logits(denoiser.hidden(ids, torch.ones_like(ids)))[0, len(prompt) :]
        probs, guesses = logits.softmax(-1).numpy(), logits.argmax(-1).tolist()
        probs[:, codec.barred_ids] = 0
        at = max((j for j in range(12) if answer[j] == codec.mask_id), key=lambda j: probs[j].max())
        near = [guess if token == codec.mask_id else token for token, guess in zip(answer, guesses, strict=True)]
        green = np.zeros(codec.size)
        if at > 0:
            green += rule.is_green(key, np.full_like(every, near[at - 1]), every)
        if at < 11:
            green += rule.is_green(key, every, np.full_like(every, near[at + 1]))
        answer[at] = int((probs[at] * np.exp(2 * green)).argmax())

    def marked(**channel):
        mark = Watermark(name="dmark", rule=rule, channel=Bias(strength=2, **channel))
        found = decode(denoiser, [prompt], ["a"], Length(tokens=12), Decoding(), steering=mark.steering(key))
        return found["token_ids"][0].tolist(), mark.identity(key)

    (theirs, stage), (released, released_stage) = marked(order_by="unbiased"), marked()
    assert theirs == answer != released
    assert stage != released_stage and "order_by" not in released_stage["channel"]


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("llada", "scale_logits", True),
        ("llada", "input_emb_norm", True),
        ("llada", "rope_scaling", {"rope_type": "yarn", "factor": 4.0}),
        ("llada", "yarn", True),
        ("llada", "rope", False),
        ("llada", "alibi", True),
        ("llada", "clip_qkv", 8),
        ("llada", "activation_type", "gelu"),
        ("llada", "layer_norm_type", "gemma_rms"),
        ("dream", "rope_scaling", {"type": "linear", "factor": 2.0}),
        ("dream", "hidden_act", "gelu"),
        ("dream", "use_sliding_window", True),
        ("dream", "quantization_config", {"bits": 4}),
    ],
)
def test_a_key_that_changes_the_network_is_refused(reference, tmp_path, family, key, value):
    config = json.loads((reference(family).folder() / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {key: value}))
    with pytest.raises(TracemarkError, match=f"sets {key}="):
        reference(family, tmp_path).shape()


def test_only_an_unknown_key_gets_a_notice(reference, checkpoint_files, tmp_path, monkeypatch):
    notices = []
    monkeypatch.setattr("tracemark.bench.models.own_keys.notice", notices.append)
    shutil.copyfile(checkpoint_files / "Dream-v0-Instruct-7B/config.json", tmp_path / "config.json")
    reference("dream").config(tmp_path)
    config = json.loads((checkpoint_files / "LLaDA-8B-Instruct/config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"made_by": "me"}))
    reference("llada").config(tmp_path)
    assert len(notices) == 1 and "'made_by'" in notices[0]
