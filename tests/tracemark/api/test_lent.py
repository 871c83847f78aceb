"""`load_model` on a network and tokenizer that the user has loaded already."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file

import tracemark
from tracemark import TracemarkError
from tracemark.bench.models.tiny import perplexity_model_folder

PROMPTS = ["the box", "Ana has 12 pens and buys 3 more"]


def tokens(model, **settings):
    return [answer.token_ids for answer in tracemark.generate(model, PROMPTS, tokens=8, **settings)]


def loaded(folder, kind=transformers.AutoModelForMaskedLM):
    return kind.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)


def test_a_masked_lm_writes_as_its_folder_does_and_is_left_as_it_was(tiny):
    network, tokenizer = loaded(tiny.folder())
    network.train()
    modules, model = list(network.modules()), tracemark.load_model(network, tokenizer)
    for settings in ({}, {"cache": "dual"}):
        assert tokens(model, **settings) == tokens(tracemark.load_model("tiny"), **settings)
    assert list(network.modules()) == modules and all(each.training for each in modules)
    network(input_ids=torch.tensor([[1, 20]])).logits.sum().backward()
    assert all(weight.grad is not None for weight in network.parameters())


def test_further_training_is_seen_and_never_served_from_the_store(tiny):
    network, tokenizer = loaded(tiny.folder())
    model = tracemark.load_model(network, tokenizer)
    assert tokens(model, store="store") != [[40] * 8] * 2
    with torch.no_grad():
        network.decoder.bias[40] = 99
    assert tokens(model, store="store") == [[40] * 8] * 2


def test_a_peft_model_writes_as_its_merged_weights_do(tiny):
    from peft import LoraConfig, get_peft_model

    network, tokenizer = loaded(tiny.folder())
    plain = tokens(tracemark.load_model(network, tokenizer))
    torch.manual_seed(0)
    adapted = get_peft_model(network, LoraConfig(target_modules=["Wqkv"], init_lora_weights=False))
    found = tokens(tracemark.load_model(adapted, tokenizer))
    assert found == tokens(tracemark.load_model(adapted.merge_and_unload(), tokenizer)) != plain


def test_a_causal_class_is_read_both_ways_and_stays_causal_for_its_owner():
    network, tokenizer = loaded(perplexity_model_folder(), transformers.AutoModelForCausalLM)
    with pytest.raises(TracemarkError, match="name its family"):
        tracemark.load_model(network, tokenizer)
    from_files = tracemark.Decoder(
        name="own", path=str(perplexity_model_folder()), context=99, chat=False, shifted=True
    )
    assert tokens(tracemark.load_model(network, tokenizer, shifted=True)) == tokens(tracemark.load_model(from_files))
    first, second = (network(torch.tensor([[1, 20, last]])).logits[0, 0] for last in (30, 31))
    assert torch.equal(first, second)


@pytest.mark.parametrize("family", ["llada", "dream"])
def test_the_authors_own_class_runs_natively_on_the_same_tensors(checkpoint_files, family):
    """Their class is stood in for by a tree of modules with its config and its weights' names."""
    folder = checkpoint_files / "reference" / family
    network, weights = torch.nn.Module(), load_file(folder / "model.safetensors")
    for name, weight in weights.items():
        module = network
        for part in name.split(".")[:-1]:
            if part not in module._modules:
                module.add_module(part, torch.nn.Module())
            module = module._modules[part]
        module.register_parameter(name.rpartition(".")[2], torch.nn.Parameter(weight))
    stored = json.loads((folder / "config.json").read_text())
    network.config = type("Theirs", (transformers.PretrainedConfig,), {"model_type": stored["model_type"]})(**stored)
    network.dtype, network.device = torch.float32, torch.device("cpu")
    from_files = tracemark.load_model(family, path=folder, dtype="float32")
    model = tracemark.load_model(network, from_files.codec.tokenizer)
    assert tokens(model) == tokens(from_files)
    assert {each.data_ptr() for each in model.load().parameters()} == {each.data_ptr() for each in weights.values()}


def test_what_cannot_apply_to_it_is_refused(tiny):
    network, tokenizer = loaded(tiny.folder())
    for arguments, settings, message in (
        ((network,), {}, "needs its tokenizer"),
        ((network, tokenizer), {"dtype": "bfloat16"}, "dtype= does not apply"),
        ((network, tokenizer), {"device": "cpu"}, "device= does not apply"),
        (("modernbert", tokenizer), {"network": network.model}, "not a masked LM"),
        (("llada", tokenizer), {"network": network}, "modernbert model, not llada"),
        ((torch.nn.Linear(1, 1), tokenizer), {}, "not a transformers network"),
    ):
        with pytest.raises(TracemarkError, match=message):
            tracemark.load_model(*arguments, **settings)
