"""SDAR and LLaDA 2 against what their authors' code gave on tiny checkpoints, and against their real configs."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.stubs import decode
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.block_causal import SDAR
from tracemark.bench.models.llada2 import LLaDA2, places

FAMILIES = {"sdar": SDAR, "llada2": LLaDA2, "llada21": LLaDA2}


def model_at(family, folder):
    return FAMILIES[family](name=family, path=str(folder), context=512, block=4)


def settings_of(family, args):
    tokens, block = args["gen_length"], args["block_length"]
    if family == "sdar":
        strategy = args["remasking_strategy"]
        how = {"order": "left_to_right" if strategy == "sequential" else "confidence"}
        how |= {"threshold": args["confidence_threshold"] if strategy.endswith("dynamic") else None}
        how |= {"top_k": 1, "temperature": 1} if args["top_k"] else {}
        steps = args["denoising_steps"] * tokens // block
    elif family == "llada2":
        how, steps = {"threshold": args["threshold"]}, args["steps"] * tokens // block
    else:
        how, steps = {"threshold": args["threshold"]}, tokens // args["num_to_transfer"]
        how |= {"edit_threshold": args["editing_threshold"], "edit_steps": args["max_post_steps"]}
    return Length(tokens=tokens, block=block, steps=steps), Decoding(sampler=family, **how)


def writes_of(found, row):
    """For each pass, the [position, id] pairs that it wrote."""
    passes = zip(found["block_start"][row].tolist(), found["writes"][row].tolist(), strict=True)
    return [
        [[start + slot, token] for slot, token in enumerate(tokens) if token >= 0]
        for start, tokens in passes
        if start < found["token_ids"].shape[1]
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_stored_case_alone_and_in_a_mixed_batch(checkpoint_files, family):
    model = model_at(family, checkpoint_files / "reference" / family)
    denoiser, expected = model.load(), json.loads((model.folder() / "expected.json").read_text())
    prompts, passes = [model.codec.template(each["text"]) for each in expected["prompts"]], []
    assert prompts == [each["prompt_ids"] for each in expected["prompts"]] and denoiser.cached_forward
    denoiser.on_pass = passes.append
    for setting in expected["settings"]:
        length, decoding = settings_of(family, setting["args"])
        passes.clear()
        together = decode(denoiser, prompts, list("abcd"), length, decoding, record=True)
        assert sum(passes) == sum(result["denoising_passes"] for result in setting["results"]), setting["name"]
        for result in setting["results"]:
            row, ids = result["prompt"], result["generated_ids"][: length.tokens]
            alone = decode(denoiser, [prompts[row]], ["a"], length, decoding)
            assert together["token_ids"][row].tolist() == alone["token_ids"][0].tolist() == ids, setting["name"]
            assert writes_of(together, row) == [sorted(each) for each in result["writes"]], setting["name"]

    stored = np.load(model.folder() / "logits.npz")
    ids = torch.from_numpy(stored["input_ids"])[None]
    with torch.no_grad():
        states = denoiser.in_blocks(int(stored["block_length"])).hidden(ids, torch.ones_like(ids))
    np.testing.assert_allclose(denoiser.logits(states)[0], stored["logits"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_stored_stop(checkpoint_files, family):
    model = model_at(family, checkpoint_files / "reference" / family)
    denoiser, expected = model.load(), json.loads((model.folder() / "expected.json").read_text())
    for case in expected["stop_cases"]:
        args, passes = case["args"], []
        (end,) = args.get("stopping_criteria_idx") or [args["eos_id"]]
        denoiser.codec, denoiser.on_pass = replace(model.codec, end_ids=(end,)), passes.append
        length, decoding = settings_of(family, args)
        found = decode(denoiser, [expected["prompts"][case["prompt"]]["prompt_ids"]], ["a"], length, decoding)
        theirs = [end if token == model.codec.mask_id else token for token in case["generated_ids"][: length.tokens]]
        assert found["token_ids"][0, : len(theirs)].tolist() == theirs
        if args.get("eos_early_stop", False) == (family == "llada21"):  # these stop where the block ends, as we do
            assert sum(passes) == case["denoising_passes"]


def on_meta(family, folder):
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(model_at(family, folder).config(folder))


def test_the_real_configs_build_and_sdars_index_fits(checkpoint_files, monkeypatch):
    monkeypatch.setattr("tracemark.bench.models.own_keys.notice", pytest.fail)
    weights = on_meta("sdar", checkpoint_files / "SDAR-8B-Chat").state_dict()
    index = json.loads((checkpoint_files / "SDAR-8B-Chat/model.safetensors.index.json").read_text())
    assert sorted(weights) == sorted(index["weight_map"])
    assert 2 * sum(weight.numel() for weight in weights.values()) == index["metadata"]["total_size"]

    folder = checkpoint_files / "LLaDA2.0-mini"
    network, shape = on_meta("llada2", folder), model_at("llada2", folder).shape()
    assert round(network.num_parameters() / 1e9) == round(shape.parameters / 1e9) == 16
    attention, expert = 2048 * 128 * (16 + 4 + 4 + 16), 3 * 2048 * 512
    assert shape.matrices == 20 * attention + 3 * 2048 * 5120 + 19 * (9 * expert + 256 * 2048)
    assert [len(part) for part in places(network)["model.layers.3.attention.query_key_value.weight"]] == [
        2048,
        512,
        512,
    ]


def test_llada2_loads_from_shards_with_no_ids_in_its_config_and_misses_no_weight(checkpoint_files, tmp_path):
    source, folder = checkpoint_files / "reference/llada2", tmp_path / "shards"
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"), copy_function=shutil.copyfile)
    folder.chmod(0o755)
    config = json.loads((source / "config.json").read_text()) | {"model_type": "llada2_moe_veomni"}
    del config["mask_token_id"], config["eos_token_id"]
    (folder / "config.json").write_text(json.dumps(config))

    def load(weights):
        shards = {name: f"part{number % 3}.safetensors" for number, name in enumerate(weights)}
        for shard in set(shards.values()):
            save_file({name: weights[name] for name in weights if shards[name] == shard}, folder / shard)
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
        return model_at("llada2", folder).load()

    weights, lost = load_file(source / "model.safetensors"), "model.layers.1.mlp.experts.3.up_proj.weight"
    denoiser = load(weights)
    assert (denoiser.codec.mask_id, denoiser.codec.end_ids) == (259, (256, 258))
    torch.testing.assert_close(denoiser.state_dict(), model_at("llada2", source).load().state_dict())
    with pytest.raises(TracemarkError, match=f"lacks weights .1, such as {lost}"):
        load({name: weight for name, weight in weights.items() if name != lost})
    with pytest.raises(TracemarkError, match="does not fit its config: extra"):
        load(weights | {"extra": torch.zeros(1)})
