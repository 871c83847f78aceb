"""`tracemark device`'s bfloat16 checks pass on a sound kernel, and fail on planted corruptions."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as sound

from tracemark.bench.models.base import Denoiser
from tracemark.evaluators.checks.bfloat16 import Bfloat16Checks

FORWARD, GRADIENTS, LOGITS = Bfloat16Checks(torch.device("cpu"), True).checks()


def loses_the_last_key(queries, keys, values, attn_mask=None, **options):
    mask = None if attn_mask is None else attn_mask[..., :-1]
    return sound(queries, keys[:, :, :-1], values[:, :, :-1], mask, **options)


def ignores_the_mask(queries, keys, values, attn_mask=None, **options):
    return sound(queries, keys, values, **options)


def swaps_grouped_heads(queries, keys, values, *rest, **options):
    return sound(queries, keys.flip(1) if options.get("enable_gqa") else keys, values, *rest, **options)


def spoils_one_vector(*given, **options):
    output = sound(*given, **options).clone()
    output[-1, -1, -1] *= 0.7
    return output


def with_query_gradient(change):
    def kernel(queries, *rest, **options):
        queries.register_hook(change)
        return sound(queries, *rest, **options)

    return kernel


def first_is_nan(gradient):
    return gradient.index_fill(-1, torch.tensor([0]), torch.nan)


CORRUPTIONS = {
    "a lost key": (FORWARD, loses_the_last_key, "LLaDA's heads", "is off by"),
    "an ignored mask": (FORWARD, ignores_the_mask, "Dream's grouped heads, one padded query", "is off by"),
    "one vector": (FORWARD, spoils_one_vector, "LLaDA's heads", "is off by"),
    "swapped key heads": (GRADIENTS, swaps_grouped_heads, "Dream's grouped heads", "is off by"),
    "a wrong gradient": (GRADIENTS, with_query_gradient(lambda given: given * 1.2), "LLaDA's heads", "is off by"),
    "a NaN gradient": (GRADIENTS, with_query_gradient(lambda given: given * torch.nan), "LLaDA's heads", "NaN"),
    "NaN at low scores": (GRADIENTS, with_query_gradient(first_is_nan), "very low scores under a mask", "NaN"),
}


def test_a_sound_device_passes_and_its_kernel_is_recorded(cuda):
    checks = Bfloat16Checks(torch.device("cuda"), small=True)
    assert [check() for check in checks.checks().values()] == [None] * 3
    cases = [*checks.figures["attention"].values(), *checks.figures["gradients"].values()]
    assert {case["kernel"] for case in cases} == {"flash_attention_for_cpu"}
    assert all(case["error"] > 0.001 for case in cases)  # so it did round to 16 bits
    assert not cuda.cudnn_allowed_by_line


def test_the_recorded_kernel_is_the_one_that_ran():
    checks = Bfloat16Checks(torch.device("cpu"), small=True)
    checks.cases = {"one": checks.cases["LLaDA's heads"]}
    with sdpa_kernel(SDPBackend.MATH):
        assert checks.checks()[FORWARD]() is None
    assert checks.figures["attention"]["one"]["kernel"] == "math"


@pytest.mark.slow
def test_the_whole_command_on_the_device(cuda, command):
    reply = command("device", "--small")
    assert reply.code == 0, reply.err
    assert not cuda.cudnn_allowed_by_line


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_corrupt_kernel_fails(monkeypatch, name):
    check, kernel, case, message = CORRUPTIONS[name]
    monkeypatch.setattr("tracemark.bench.models.cached_forward.scaled_dot_product_attention", kernel)
    monkeypatch.setattr("torch.nn.functional.scaled_dot_product_attention", kernel)
    checks = Bfloat16Checks(torch.device("cpu"), small=True)
    checks.cases = {case: checks.cases[case]}
    assert message in checks.checks()[check]()


def test_a_network_that_sees_its_padding_in_16_bits_fails(monkeypatch):
    read = Denoiser.read

    def unmasked(denoiser, ids, attention, *rest):
        return read(denoiser, ids, attention | (denoiser.network.dtype == torch.bfloat16), *rest)

    monkeypatch.setattr(Denoiser, "read", unmasked)
    assert "is off by" in Bfloat16Checks(torch.device("cpu"), small=True).logits()
