"""Sentence vectors against the network's own states, pooled by hand."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models import hub
from tracemark.bench.models.tiny import perplexity_model_folder
from tracemark.evaluators.quality.similarity import Similarity

TEXTS = [" the box is new ", "a", "she buys 12 boxes each day of the week"]


def write(file, value):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(json.dumps(value))


def encoder(source, pooling=None, *more):
    folder = shutil.copytree(source, Path("encoder").resolve())
    if pooling:
        paths = {"Transformer": "", "Pooling": "1_Pooling", **{kind: f"2_{kind}" for kind in more}}
        listed = [{"name": k, "path": path, "type": f"sentence_transformers.models.{k}"} for k, path in paths.items()]
        write(folder / "modules.json", listed)
        write(folder / "1_Pooling/config.json", {"word_embedding_dimension": 32, **pooling})
    return folder


@torch.no_grad()
def states(folder, texts=TEXTS):
    network, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    return [network(tokenizer(text, return_tensors="pt")["input_ids"])[0][0] for text in texts]


def assert_embeds(workspace, folder, expected):
    found = Similarity(path=str(folder)).embed(workspace, TEXTS)
    np.testing.assert_allclose(found, torch.nn.functional.normalize(torch.stack(expected)), atol=1e-5)


def has_the_first_releases_stage(workspace, folder):
    used = list(workspace.store.used)
    workspace.store.stage(
        "embed", {"version": 1, "model": hub.fingerprint(folder), "dtype": "float32", "device": "cpu"}
    )
    return list(workspace.store.used) == used


@pytest.mark.parametrize("pooling", [{"pooling_mode_mean_tokens": True}, {"pooling_mode": "mean"}])
def test_a_mean_keeps_its_stage_and_reads_the_whole_context(workspace, tiny, pooling):
    folder = encoder(tiny.folder(), pooling, "Normalize")
    write(folder / "sentence_bert_config.json", {"max_seq_length": 2, "do_lower_case": False})
    assert_embeds(workspace, folder, [each.mean(0) for each in states(folder)])
    assert has_the_first_releases_stage(workspace, folder)


def test_a_chat_model_without_modules_takes_the_mean_of_the_bare_text(workspace):
    folder = encoder(perplexity_model_folder())
    (folder / "chat_template.jinja").write_text("user: {{ messages[0].content }}")
    assert_embeds(workspace, folder, [each.mean(0) for each in states(folder)])


def test_cls_pooling_is_honoured_in_a_stage_of_its_own(workspace, tiny):
    folder = encoder(tiny.folder(), {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False})
    assert_embeds(workspace, folder, [each[0] for each in states(folder)])
    assert not has_the_first_releases_stage(workspace, folder)


def test_a_default_prompt_is_honoured(workspace, tiny):
    folder = encoder(tiny.folder(), {"pooling_mode": "mean"})
    write(folder / "config_sentence_transformers.json", {"prompts": {"own": "q:"}, "default_prompt_name": "own"})
    assert_embeds(workspace, folder, [each.mean(0) for each in states(folder, [f"q:{text}" for text in TEXTS])])
    assert not has_the_first_releases_stage(workspace, folder)


def test_a_dense_layers_weights_are_part_of_the_stage(workspace, tiny):
    folder = encoder(tiny.folder(), {"pooling_mode": "mean"}, "Dense")
    write(folder / "2_Dense/config.json", {"in_features": 32, "out_features": 8, "bias": False})
    for weight in (torch.eye(32)[:8].clone(), torch.eye(32)[8:16].clone()):
        save_file({"linear.weight": weight}, folder / "2_Dense/model.safetensors")
        assert_embeds(workspace, folder, [(weight @ each.mean(0)).tanh() for each in states(folder)])


def test_a_missing_weight_is_refused(workspace, tiny):
    file = encoder(tiny.folder()) / "model.safetensors"
    save_file({name: weight.clone() for name, weight in load_file(file).items() if "1.mlp.Wo" not in name}, file)
    with pytest.raises(TracemarkError, match="lacks weights"):
        Similarity(path=str(file.parent)).embed(workspace, TEXTS)


def test_an_encoders_own_code_is_not_run(workspace, tiny):
    folder = encoder(tiny.folder())
    write(folder / "modules.json", [{"name": "0", "path": "", "type": "own.Encoder"}])
    (folder / "own.py").write_text("open('ran', 'w')")
    with pytest.raises(TracemarkError, match="cannot load the sentence encoder"):
        Similarity(path=str(folder)).embed(workspace, TEXTS)
    assert not Path("ran").exists()
