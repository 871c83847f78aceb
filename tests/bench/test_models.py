import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.masked_lm import MaskedLM


def copy_of(tiny, tmp_path):
    shutil.copytree(tiny.folder(), tmp_path / "copy")
    return tiny.model_copy(update={"path": str(tmp_path / "copy")})


def random_encoder(family, tiny, folder):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
    extra = {"local_attention": 8, "cls_token_id": 1, "sep_token_id": 2} if family == "modernbert" else {}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=tiny.codec.size, pad_token_id=0, initializer_range=0.3, **sizes, **extra
    )
    torch.manual_seed(0)
    network = transformers.AutoModelForMaskedLM.from_config(config).eval()
    network.save_pretrained(folder)
    tiny.codec.tokenizer.save_pretrained(folder)
    return network


@pytest.mark.parametrize("family", ["roberta", "modernbert", "bert"])
@torch.no_grad()
def test_a_padded_prompt_gets_the_logits_that_it_gets_alone(tiny, tmp_path, family):
    network = random_encoder(family, tiny, tmp_path / family)
    denoiser = MaskedLM(name=family, path=str(tmp_path / family)).load()
    short, long, masks = [1, 20, 21, 22, 23], list(range(10, 50)), [tiny.codec.mask_id] * 6
    batched = denoiser.logits(denoiser.hidden(*denoiser.pad([short, long], torch.tensor([masks] * 2))))
    for row, prompt in enumerate((short, long)):
        alone = network(torch.tensor([prompt + masks])).logits[0]
        torch.testing.assert_close(batched[row, -len(alone) :], alone, atol=2e-4, rtol=1e-4)


def test_a_head_that_does_not_reproduce_the_network_is_refused(tiny):
    with pytest.raises(TracemarkError, match=r"model\.head"):
        tiny.model_copy(update={"head": ("decoder",)}).load()


@pytest.mark.parametrize("fault", ["lacks", "has unexpected"])
def test_a_missing_or_unexpected_weight_is_an_error(tiny, tmp_path, fault):
    model, file = copy_of(tiny, tmp_path), tmp_path / "copy" / "model.safetensors"
    weights = load_file(file)
    weights["stray.weight"] = weights.pop("head.dense.weight") if fault == "lacks" else torch.zeros(1)
    save_file(weights, tmp_path / "new", {"format": "pt"})
    (tmp_path / "new").replace(file)
    assert model.fingerprint() != tiny.fingerprint()
    with pytest.raises(TracemarkError, match=fault):
        model.load()


def test_the_fingerprint_follows_content_not_place(tiny, tmp_path):
    assert copy_of(tiny, tmp_path).fingerprint() == tiny.fingerprint()


@pytest.mark.parametrize(("lost", "message"), [("*.safetensors", "no .safetensors"), ("tokenizer*", "tokenizer")])
def test_an_incomplete_folder_is_named(tiny, tmp_path, lost, message):
    model = copy_of(tiny, tmp_path)
    for file in (tmp_path / "copy").glob(lost):
        file.unlink()
    with pytest.raises(TracemarkError, match=message):
        model.load()


def test_text_round_trips_and_stops_at_the_end_token(tiny):
    codec, text = tiny.codec, "  the box , is 12 .\n"
    assert codec.decode([*codec.encode(text), codec.end_ids[0], 50]) == text
    assert codec.encode_answer("the") == [*codec.encode(" the"), codec.end_ids[0]]
