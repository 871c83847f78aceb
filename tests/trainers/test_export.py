"""A merged export computes what its adapter does."""

from pathlib import Path

import pytest
import torch
import transformers

from tracemark.bench.data.builtin import word_problems
from tracemark.bench.models.decoder import Decoder
from tracemark.bench.models.masked_lm import MaskedLM
from tracemark.bench.models.tiny import write_tokenizer
from tracemark.trainers.export import export
from tracemark.trainers.finetune import finetune
from tracemark.trainers.recipe import Recipe

EXAMPLES = word_problems()[:4]
LORA = Recipe(max_steps=2, batch_size=2, learning_rate=3e-3, answer_tokens=6, lora_rank=4)
IDS = torch.tensor([[1, 20, 21, 3, 3]])


def tied(family, size, **settings):
    """A random checkpoint whose output embeddings are its input embeddings."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
    tokens = {"vocab_size": size, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(family, tie_word_embeddings=True, **sizes, **tokens)
    loader = transformers.AutoModelForCausalLM if family == "llama" else transformers.AutoModelForMaskedLM
    torch.manual_seed(0)
    loader.from_config(config).save_pretrained("base")
    write_tokenizer(Path("base"))
    place = {"name": family, "path": str(Path("base").resolve()), **settings}
    return Decoder(context=512, chat=False, **place) if family == "llama" else MaskedLM(**place)


@torch.no_grad()
def logits(model):
    denoiser = model.load()
    return denoiser.logits(denoiser.hidden(IDS, torch.ones_like(IDS)))


@pytest.mark.parametrize(
    ("family", "target", "bits"),
    [
        ("modernbert", "decoder", None),
        ("modernbert", "tok_embeddings", None),
        ("bert", "decoder", None),  # its bias is tied too
        ("llama", "lm_head", None),
        ("modernbert", "Wqkv", 3),
    ],
)
def test_a_merged_export_equals_its_adapter(workspace, tiny, tmp_path, family, target, bits):
    base = tied(family, tiny.codec.size, lora_targets=(target,), weight_bits=bits)
    variant = finetune(workspace, base, EXAMPLES, LORA).final
    export(variant, tmp_path / "merged", merge=True)
    merged = base.model_copy(update={"path": str(tmp_path / "merged"), "weight_bits": None})
    expected = logits(variant.model)
    assert (expected - logits(base)).abs().max() > 1e-4
    torch.testing.assert_close(logits(merged), expected, atol=1e-5, rtol=0)


def test_full_tuning_starts_from_what_a_tied_adapter_computes(workspace, tiny):
    adapted = finetune(workspace, tied("modernbert", tiny.codec.size, lora_targets=("decoder",)), EXAMPLES, LORA).final
    standstill = Recipe(max_steps=1, batch_size=2, learning_rate=1e-12, answer_tokens=6)
    tuned = finetune(workspace, adapted.model, EXAMPLES, standstill).final
    torch.testing.assert_close(logits(tuned.model), logits(adapted.model), atol=1e-5, rtol=0)


def test_merging_with_nothing_to_export_is_refused(command):
    reply = command("run", "experiment=train", "model=tiny", "logger=none", "experiment.merge=true")
    assert "experiment.export=" in reply.error
