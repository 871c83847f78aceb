"""The check that decides whether our own pass through the layers is used."""

import pytest
import torch
import transformers

from tests.bench.test_modes import FAMILIES, SIZES
from tracemark.bench.models import cached_forward
from tracemark.bench.models.cached_forward import _rotate, attend, cached_forward_of

MISTAKES = {
    "_rotate": lambda states, cos, sin: _rotate(states, cos, -sin),
    "unpadded": lambda attention: [(slice(None), 0)],
    "attend": lambda queries, *rest: attend(queries * 1.2, *rest),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("family", "layers"), [*((family, 3) for family in FAMILIES), ("llama", 32)])
def test_rounding_passes_at_any_depth_and_a_mistake_does_not(family, layers, dtype, monkeypatch):
    settings = SIZES | FAMILIES[family] | {"num_hidden_layers": layers, "vocab_size": 32, "pad_token_id": 0}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **settings), dtype=dtype)
        for weight in network.parameters():
            if weight.ndim == 2:
                weight.data = (0.3 * torch.randn(weight.shape)).to(dtype)
        if family == "qwen2":  # large biases on queries and keys magnify rounding
            for projection in (network.layers[0].self_attn.q_proj, network.layers[0].self_attn.k_proj):
                projection.bias.data = (30 * torch.randn(projection.bias.shape)).to(dtype)
    assert cached_forward_of(network.eval())
    for name, mistake in MISTAKES.items():
        with monkeypatch.context() as patch:
            patch.setattr(cached_forward, name, mistake)
            assert cached_forward_of(network) is None, name


@pytest.mark.parametrize("family", FAMILIES)
def test_a_gpus_way_of_masking_the_padding(family, monkeypatch):
    monkeypatch.setattr(cached_forward, "unpadded", lambda attention: [])
    settings = SIZES | FAMILIES[family] | {"vocab_size": 32, "pad_token_id": 0}
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **settings)).eval()
    assert cached_forward_of(network)
    monkeypatch.setattr(cached_forward, "_mask", lambda *_: None)
    assert cached_forward_of(network) is None


def test_a_run_records_the_fallback_and_writes_the_same_tokens(run, monkeypatch):
    job = "experiment=generate", "data.limit=2"
    fast = run(*job)
    monkeypatch.setenv("TRACEMARK_STORE", "other")
    monkeypatch.setattr(cached_forward, "attend", MISTAKES["attend"])
    slow = run(*job)
    assert [each.results["provenance"]["fast_pass_fallbacks"] for each in (fast, slow)] == [[], ["tiny"]]
    assert slow.jsonl("samples") == fast.jsonl("samples")
