"""A DiffusionGemma that is small enough to train on `task=builtin` from random weights, in minutes on a CPU."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor

from tracemark.bench.hashing import generator
from tracemark.bench.models import hub
from tracemark.bench.models.base import Denoiser
from tracemark.bench.models.diffusion_gemma import DiffusionGemma, GemmaDenoiser
from tracemark.bench.models.gemma_reader import GemmaReader
from tracemark.bench.models.tiny import PATH, scratch_folder, write_tokenizer
from tracemark.bench.models.tiny_gemma import tiny_config, write_checkpoint

CANVAS, STEPS = 20, 48  # as many denoising steps as the released model takes
# Embeddings start far apart and attention starts soft, or the model is slow to learn to copy a number.
EMBEDDING_SPREAD, MATRIX_SPREAD, QUERY_SCALE, OUTPUT_SCALE = 0.5, 0.03, 0.25, 0.2


class _WholeBatches(GemmaDenoiser):
    """One row of so small a network cannot keep a CPU busy, so its rows run together, as on a GPU."""

    def reader(
        self, attention: Tensor, tokens: int, guidance: float = 0.0, padded: bool = True, caching: str = "none"
    ) -> GemmaReader:
        return GemmaReader(self, attention, tokens)


class ToyGemma(DiffusionGemma):
    """Untrained. Any other `path` is one of its checkpoints."""

    path: str = PATH
    chat: bool = False
    layers: PositiveInt = 3
    """The number of layers."""
    width: PositiveInt = 64
    """The size of the hidden states."""
    words: str = ""
    """Each is one token. A capitalised one is another at a text's start, where it follows no space."""

    def folder(self, weights: bool = True) -> Path:
        return _folder(self.layers, self.width, self.words) if self.path == PATH else super().folder(weights)

    def is_local(self) -> bool:
        return self.path == PATH or super().is_local()

    def make_denoiser(self, folder: Path, device: torch.device) -> Denoiser:
        denoiser = _WholeBatches(super().make_denoiser(folder, device).network, ["lm_head"], self.codec)
        denoiser.block = self.own_block
        return denoiser

    @property
    def own_block(self) -> int:
        return self.block or CANVAS if self.path == PATH else super().own_block


@cache
def _folder(layers: int, width: int, words: str) -> Path:
    from transformers import DiffusionGemmaForBlockDiffusion

    folder = scratch_folder()
    pieces = [f" {word}" for word in words.split()] + [word for word in words.split() if word.istitle()]
    write_tokenizer(folder, more=pieces)
    with torch.random.fork_rng(devices=[]):
        network = DiffusionGemmaForBlockDiffusion(_config(len(hub.load_tokenizer(folder)), layers, width))
    decoder = network.model.decoder
    for key, weight in decoder.named_parameters():
        if weight.ndim > 1:
            spread = EMBEDDING_SPREAD if weight is decoder.embed_tokens.weight else MATRIX_SPREAD
            weight.data = torch.from_numpy(generator("toy gemma", key).normal(0, spread, weight.shape)).float()
    for layer in decoder.layers:
        layer.self_attn.q_norm.weight.data.fill_(QUERY_SCALE)
    decoder.norm.weight.data.fill_(OUTPUT_SCALE)
    write_checkpoint(network, folder, STEPS)
    return folder


def _config(vocabulary: int, layers: int, width: int) -> Any:
    """`tiny_gemma`'s, with keys and values for every head, and with fewer experts."""
    from transformers import DiffusionGemmaConfig

    config = tiny_config(vocabulary, layers, width, CANVAS).to_dict()
    heads = config["text_config"]["num_attention_heads"]
    config["text_config"] |= {"num_key_value_heads": heads, "intermediate_size": width}
    config["text_config"] |= {"num_experts": 2, "top_k_experts": 1}
    return DiffusionGemmaConfig.from_dict(config)
