"""Any peft adapter gives what peft's merged model gives, whatever ran before it."""

import json
import warnings

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForMaskedLM

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.decoder import LLaDA

IDS = torch.tensor([[1, 30, 31, 32, 3, 3, 40]])
LORA = {"r": 2, "target_modules": ["Wqkv"]}
KINDS = {
    "saved rows": peft.LoraConfig(**LORA),
    "plain": peft.LoraConfig(**LORA),
    "embedding and head": peft.LoraConfig(r=2, target_modules=["tok_embeddings", "decoder"]),
    "dora": peft.LoraConfig(**LORA, use_dora=True, use_rslora=True),
    "saved head": peft.LoraConfig(**LORA, modules_to_save=["decoder"]),
    "token rows": peft.LoraConfig(**LORA, trainable_token_indices=[3, 30]),
    "biases": peft.LoraConfig(**LORA, bias="all"),
    "pissa": peft.LoraConfig(**LORA, init_lora_weights="pissa"),
    "ia3": peft.IA3Config(target_modules=["Wqkv", "Wi"], feedforward_modules=["Wi"]),
}


@torch.no_grad()
def trained(network, config, folder, rows=False):
    """Save a random adapter, and return the logits of peft's merged model."""
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        adapted = peft.get_peft_model(network, config)
        for weight in adapted.parameters():
            weight += 0.2 * torch.randn_like(weight) * weight.requires_grad
        if rows:
            network.get_input_embeddings().weight[3] += 1
            network.get_output_embeddings().weight[50] += 1
        adapted.save_pretrained(folder, save_embedding_layers=rows)
        return adapted.merge_and_unload().eval()(IDS).logits


@torch.inference_mode()
def logits_of(denoiser):
    return denoiser.logits(denoiser.read(IDS, torch.ones_like(IDS), False, slice(1, 7)))


def test_every_kind_in_any_order(tiny, workspace, tmp_path):
    with torch.no_grad():
        expected = {None: AutoModelForMaskedLM.from_pretrained(tiny.folder())(IDS).logits}
    for kind, config in KINDS.items():
        network = AutoModelForMaskedLM.from_pretrained(tiny.folder())
        expected[kind] = trained(network, config, tmp_path / kind, rows=kind == "saved rows")
        assert not torch.allclose(expected[kind], expected[None], atol=0.01)
    for kind in (each for first in KINDS for each in (first, "plain", None)):
        found = logits_of(workspace.denoiser(tiny.model_copy(update={"adapter": kind and str(tmp_path / kind)})))
        torch.testing.assert_close(found, expected[kind][:, 1:], atol=2e-3, rtol=0, msg=str(kind))


def test_no_stage_that_saved_rows_may_have_spoilt_is_served(tiny, workspace, tmp_path):
    folders = tmp_path / "plain", workspace.store.root / "train" / "own", tmp_path / "rows"
    for folder in folders:
        trained(AutoModelForMaskedLM.from_pretrained(tiny.folder()), KINDS["plain"], folder, folder.name == "rows")
    plain, own, rows = (tiny.model_copy(update={"adapter": str(folder)}) for folder in folders)
    as_released = [workspace.inference(each) == workspace.numerics(each) for each in (tiny, plain, own, rows, tiny)]
    assert as_released == [True, False, True, False, False]


def test_an_adapter_of_the_prompt_is_refused(tiny, tmp_path):
    peft.PromptTuningConfig(num_virtual_tokens=2, task_type="FEATURE_EXTRACTION").save_pretrained(tmp_path)
    save_file({"prompt_embeddings": torch.zeros(2, 32)}, tmp_path / "adapter_model.safetensors")
    with pytest.raises(TracemarkError, match="acts on the prompt"):
        tiny.model_copy(update={"adapter": str(tmp_path)}).load()


def test_a_lora_under_lladas_own_names(checkpoint_files, tmp_path):
    model = LLaDA(name="llada", path=str(checkpoint_files / "reference/llada"), context=64)
    native = {"target_modules": ["q_proj", "o_proj", "down_proj", "lm_head"], "rank_pattern": {"o_proj": 3}}
    config = peft.LoraConfig(r=2, **native, alpha_pattern={"lm_head": 3}, modules_to_save=["model.norm"])
    expected = trained(model.load(trainable=True).network, config, tmp_path)

    def own(name):
        renames = {"model.layers": "model.transformer.blocks", "self_attn.q": "q", "self_attn.o_proj": "attn_out"}
        renames |= {"mlp.down_proj": "ff_out", "lm_head": "model.transformer.ff_out", ".norm.": ".transformer.ln_f."}
        for ours, theirs in renames.items():
            name = name.replace(ours, theirs)
        return name

    weights, settings = tmp_path / "adapter_model.safetensors", tmp_path / "adapter_config.json"
    save_file({own(name): tensor.clone() for name, tensor in load_file(weights).items()}, weights)
    theirs = {"target_modules": ["q_proj", "attn_out", "ff_out"], "rank_pattern": {"attn_out": 3}}
    theirs |= {"alpha_pattern": {"transformer.ff_out": 3}, "modules_to_save": ["ln_f"]}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | theirs))
    found = logits_of(model.model_copy(update={"adapter": str(tmp_path)}).load())
    torch.testing.assert_close(found, expected[:, 1:], atol=2e-3, rtol=1e-4)
