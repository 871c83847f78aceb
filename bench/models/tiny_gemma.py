"""A small random DiffusionGemma for tests, written to a scratch folder and loaded like any checkpoint."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from safetensors.torch import save_file

from tracemark.bench.hashing import generator
from tracemark.bench.models import hub
from tracemark.bench.models.diffusion_gemma import VISION, DiffusionGemma
from tracemark.bench.models.tiny import PATH, scratch_folder, write_tokenizer

CANVAS, STEPS, HEAD = 16, 8, 16


class TinyGemma(DiffusionGemma):
    """An untrained DiffusionGemma, with a sliding window and experts. Any other `path` is one of its checkpoints."""

    path: str = PATH
    chat: bool = False
    layers: PositiveInt = 2
    """The number of layers."""
    width: PositiveInt = 32
    """The size of the hidden states."""

    def folder(self, weights: bool = True) -> Path:
        return _folder(self.layers, self.width) if self.path == PATH else super().folder(weights)

    def is_local(self) -> bool:
        return self.path == PATH or super().is_local()

    @property
    def own_block(self) -> int:
        return self.block or CANVAS if self.path == PATH else super().own_block


def tiny_config(
    vocabulary: int, layers: int = 2, width: int = 32, canvas: int = CANVAS, window: int = 64, **changes: Any
) -> Any:
    """`changes` are to its text config."""
    from transformers import DiffusionGemmaConfig

    text = {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": layers,
        "layer_types": ["sliding_attention"] * (layers - 1) + ["full_attention"],
        "sliding_window": window,
        "num_attention_heads": max(width // HEAD, 1),
        "num_key_value_heads": 1,
        "head_dim": HEAD,
        "global_head_dim": HEAD,
        "num_experts": 4,
        "top_k_experts": 2,
        "moe_intermediate_size": HEAD,
        "max_position_embeddings": 1024,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    vision = {"model_type": "gemma4_vision", "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 8, "position_embedding_size": 4}
    return DiffusionGemmaConfig(text_config=text | changes, vision_config=vision, canvas_length=canvas)


@cache
def _folder(layers: int, width: int) -> Path:
    from transformers import DiffusionGemmaForBlockDiffusion

    folder = scratch_folder()
    write_tokenizer(folder)
    with torch.random.fork_rng(devices=[]):
        network = DiffusionGemmaForBlockDiffusion(tiny_config(len(hub.load_tokenizer(folder)), layers, width))
    for key, weight in network.named_parameters():
        if weight.ndim > 1:  # wide enough that context moves the predictions
            drawn = generator(f"gemma-{layers}", key).normal(0, (0.3 / width) ** 0.5, weight.shape)
            weight.data = torch.from_numpy(drawn).float()
    network.model.decoder.norm.weight.data *= 5  # so that some predictions are sure
    write_checkpoint(network, folder)
    return folder


def write_checkpoint(network: Any, folder: Path, steps: int = STEPS) -> None:
    network.config.to_json_file(folder / "config.json")  # save_pretrained writes nothing in a job's other processes
    tied = network.all_tied_weights_keys
    own = {key: each for key, each in network.state_dict().items() if key not in tied and not _is_vision(key)}
    save_file(own, folder / "model.safetensors", {"format": "pt"})
    generation = {"max_denoising_steps": steps, "eos_token_id": 2, "pad_token_id": 0}
    (folder / "generation_config.json").write_text(json.dumps(generation))


def _is_vision(key: str) -> bool:
    return any(name in key for name in VISION)
