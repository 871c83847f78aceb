"""No code from the hub, no cuDNN attention, no device that we cannot use, and no trace in the caller's settings."""

import json
import os
import shutil

import pytest
import torch
from torch.backends import cuda as kernels
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

import tracemark
from tests.simulated_cuda import CUDA, ReachedHub, simulated_cuda
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.attention import without_cudnn_attention
from tracemark.bench.execution.devices import choose_device
from tracemark.bench.models import hub
from tracemark.bench.models.block_causal import SDAR
from tracemark.bench.models.decoder import Dream, LLaDA
from tracemark.bench.models.llada2 import LLaDA2
from tracemark.bench.models.tiny import TinyBlock, perplexity_model_folder
from tracemark.evaluators.quality.perplexity import PerplexityModel
from tracemark.evaluators.quality.similarity import Similarity

HUB_KERNELS = {"attn_implementation": "kernels-community/flash-attn2", "experts_implementation": "sonicmoe"}
LOADERS = {
    "masked LM": lambda folder, workspace: workspace.denoiser(tracemark.MaskedLM(name="m", path=folder)).device,
    "decoder": lambda folder, workspace: workspace.denoiser(TinyBlock(name="m", path=folder, block=4)).device,
    "perplexity model": lambda folder, workspace: PerplexityModel(path=folder).losses(workspace, ["a"], [" box"]),
    "sentence encoder": lambda folder, workspace: Similarity(path=folder).embed(workspace, [" box"]),
}


@pytest.fixture(autouse=True)
def hub_kernels_allowed(monkeypatch):
    """As on a user's machine."""
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)


def checkpoint(loader, tiny, folder, changes):
    sources = {"decoder": TinyBlock(name="m", block=4).folder(), "perplexity model": perplexity_model_folder()}
    folder = shutil.copytree(sources.get(loader, tiny.folder()), folder / "checkpoint")
    (folder / "config.json").write_text(json.dumps(hub.stored_config(folder) | changes))
    return str(folder)


def test_a_planted_hub_kernel_fails():
    pytest.importorskip("transformers", "5.27")  # older ones need the `kernels` package to ask the hub
    with pytest.raises(ReachedHub), simulated_cuda():
        AutoModelForCausalLM.from_pretrained(perplexity_model_folder(), device_map=CUDA, use_kernels=True)


@pytest.mark.parametrize("loader", LOADERS)
def test_a_config_cannot_ask_for_a_hub_kernel(cuda, workspace, tiny, tmp_path, loader):
    workspace.device = CUDA
    LOADERS[loader](checkpoint(loader, tiny, tmp_path, HUB_KERNELS), workspace)
    assert cuda.attention_shapes
    assert "USE_HUB_KERNELS" not in os.environ


@pytest.mark.parametrize("loader", LOADERS)
def test_a_checkpoint_that_needs_hub_kernels_is_refused(cuda, workspace, tiny, tmp_path, loader):
    workspace.device = CUDA
    folder = checkpoint(loader, tiny, tmp_path, {"quantization_config": {"quant_method": "fp8"}})
    with pytest.raises(TracemarkError, match="quantised with fp8, which may run code from the hub"):
        LOADERS[loader](folder, workspace)


def test_an_architecture_built_on_hub_kernels_is_refused(cuda, workspace, tiny, tmp_path):
    folder = checkpoint("masked LM", tiny, tmp_path, {"model_type": "yoso"})
    with pytest.raises(TracemarkError, match="yoso model, which runs code from the hub"):
        LOADERS["masked LM"](folder, workspace)


@pytest.mark.parametrize(("family", "kind"), [("sdar", SDAR), ("llada2", LLaDA2), ("llada", LLaDA), ("dream", Dream)])
def test_the_authors_own_checkpoints_load(on_both, checkpoint_files, family, kind):
    block = {"block": 4} if kind in (SDAR, LLaDA2) else {}
    model = kind(name=family, path=str(checkpoint_files / "reference" / family), context=512, **block)

    @torch.inference_mode()
    def logits(workspace):
        denoiser = workspace.denoiser(model)
        return denoiser.logits(denoiser.hidden(*denoiser.pad([[5, 6, 7]], torch.tensor([[8]])))).tolist()

    torch.testing.assert_close(*on_both(logits), atol=1e-4, rtol=1e-4)


def allowed():
    checks = kernels.cudnn_sdp_enabled, kernels.flash_sdp_enabled, kernels.math_sdp_enabled
    return [check() for check in checks]


@pytest.mark.parametrize(
    ("chosen", "within"),
    [
        ([SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH], [False, False, True]),
        ([SDPBackend.FLASH_ATTENTION], [False, True, False]),
        ([SDPBackend.CUDNN_ATTENTION], [False, True, True]),
    ],
)
def test_the_callers_choice_of_kernels_is_kept_but_for_cudnn_and_restored(chosen, within):
    with sdpa_kernel(chosen):
        before = allowed()
        with pytest.raises(KeyError), without_cudnn_attention():
            assert allowed() == within
            raise KeyError
        assert allowed() == before


def test_a_users_network_on_the_gpu_runs_there_without_cudnn(cuda, tiny):
    network = AutoModelForMaskedLM.from_pretrained(tiny.folder(), use_kernels=False).to(CUDA)
    model = tracemark.load_model(network, AutoTokenizer.from_pretrained(tiny.folder()))
    tracemark.generate(model, ["a"], tokens=4, block=4)
    assert model.device == CUDA and cuda.attention_shapes and not cuda.cudnn_allowed_by_line


@pytest.fixture
def nothing_loads(monkeypatch):
    monkeypatch.setattr(hub, "load_network", lambda *_, **__: pytest.fail("weights were read"))
    monkeypatch.setattr(hub, "_download", lambda *_: pytest.fail("a download"))


@pytest.mark.parametrize("name", ["mps", "mps:0", "xpu", "meta"])
def test_other_devices_are_refused_before_anything_loads(command, nothing_loads, tiny, name):
    refusal = f"device={name} is not supported.*Use device=cpu"
    for call in (lambda: tracemark.load_model("llada", device=name), lambda: tiny.load(name)):
        with pytest.raises(TracemarkError, match=refusal):
            call()
    assert f"device={name} is not supported" in command("device", name).error


@pytest.mark.parametrize("words", ["run model=llada logger=none", "run dry_run=true logger=none", "check model=llada"])
def test_commands_refuse_mps(command, nothing_loads, words):
    assert "mps has no float64" in command(*words.split(), "device=mps").error


def test_a_gpu_that_is_not_there_is_refused(cuda):
    assert [choose_device(name).index for name in ("auto", "cuda", "cuda:0")] == [None, None, 0]
    for name in ("cuda:1", "cuda:255", "cuda:256"):
        with pytest.raises(TracemarkError, match="not usable"):
            choose_device(name)


def test_auto_does_not_choose_mps(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device("auto").type == "cpu"


def test_a_users_network_on_mps_is_refused(tiny):
    class OnMps(torch.nn.Parameter):
        device = torch.device("mps", 0)

    network = AutoModelForMaskedLM.from_pretrained(tiny.folder())
    network.decoder.weight = OnMps(network.decoder.weight.data)
    with pytest.raises(TracemarkError, match=r"a network on mps:0 is not supported.*network.to\('cpu'\)"):
        tracemark.load_model(network, AutoTokenizer.from_pretrained(tiny.folder()))
