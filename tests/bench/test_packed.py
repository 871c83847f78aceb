"""The linear layers that a CPU is given. Both kinds are tested on any x86 CPU, whichever it would get."""

import platform

import numpy as np
import pytest
import torch
from torch import nn

from tests.stubs import decode
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.execution import packed
from tracemark.bench.execution.packed import PackedLinear, TiledLinear, pack_linears

pytestmark = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs an x86 CPU")


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("kind", [PackedLinear, TiledLinear])
@torch.inference_mode()
def test_a_layer_gives_the_product_at_any_shape(kind, bias):
    layer = nn.Linear(24, 40, bias=bias)
    for states in (torch.randn(24), torch.randn(3, 7, 24), torch.randn(2, 9, 24)[:, 3:]):
        expected = (states[..., None, :] * layer.weight).sum(-1) + (layer.bias if bias else 0)
        torch.testing.assert_close(kind(layer)(states), expected)


@torch.inference_mode()
def test_a_row_rounds_alike_among_any_number_of_rows():
    network, states = nn.Sequential(nn.Linear(32, 96)), torch.randn(40, 32)
    pack_linears(network)
    together = network(states)
    for count in range(1, 18):
        assert torch.equal(network(states[5 : 5 + count]), together[5 : 5 + count]), count


@pytest.mark.parametrize(
    ("features", "writes", "kind"),
    [
        ("sse4a avx2", False, TiledLinear),
        ("sse4a avx2", True, PackedLinear),
        ("sse4a avx2 avx512_f", False, PackedLinear),
        ("avx2", False, PackedLinear),
    ],
)
def test_the_cpu_and_the_work_choose_the_kind(features, writes, kind, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features.split(), True))
    monkeypatch.setattr(torch.backends.mkl, "is_available", lambda: True)
    network = nn.Sequential(nn.Linear(4, 4))
    if writes:
        network.generate = print
    pack_linears(network)
    assert type(network[0]) is kind


def test_both_kinds_decode_the_same_tokens(tiny, monkeypatch):
    prompts, found = [tiny.codec.template("the box has " * words) for words in (1, 4)], []
    for tiled in (False, True):
        monkeypatch.setattr(packed, "mkl_is_faster", lambda tiled=tiled: tiled)
        denoiser = tiny.load()
        assert denoiser.cached_forward
        assert any(isinstance(module, TiledLinear) for module in denoiser.modules()) == tiled
        found.append(decode(denoiser, prompts, ["a", "b"], Length(tokens=10, block=5), Decoding()))
    np.testing.assert_array_equal(found[0]["token_ids"], found[1]["token_ids"])
    np.testing.assert_allclose(found[0]["token_logprob"], found[1]["token_logprob"], atol=1e-4)
