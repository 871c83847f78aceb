"""A randomly initialised network of a real one's shape, built on the device: speed can be measured with no download."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import torch
from pydantic import NonNegativeInt, PositiveInt

from tracemark.bench.execution.devices import own_randomness
from tracemark.bench.models.base import Denoiser
from tracemark.bench.models.block_causal import BlockDecoder
from tracemark.bench.models.decoder import Decoder
from tracemark.bench.models.tiny import scratch_folder, write_tokenizer

PATH = "random"


class RandomShape(Decoder):
    """Random weights in a real model's shape, for timings.

    Its text is noise, and no candidate ever reaches a confidence threshold.
    """

    kind = "random_shape"
    path: str = PATH
    chat: bool = False
    layers: PositiveInt = 32
    """The number of layers."""
    width: PositiveInt = 4096
    """The size of the hidden states."""
    inner: PositiveInt = 12288
    """The inner size of each MLP."""
    heads: PositiveInt = 32
    """The number of attention heads."""
    vocabulary: PositiveInt = 126464
    """The number of tokens."""

    def folder(self, weights: bool = True) -> Path:
        return _folder(json.dumps(self.settings()), self.vocabulary)

    def settings(self) -> dict[str, Any]:
        """Its config.json."""
        sizes = {"num_hidden_layers": self.layers, "hidden_size": self.width, "intermediate_size": self.inner}
        sizes |= {"num_attention_heads": self.heads, "vocab_size": self.vocabulary, "max_position_embeddings": 4096}
        return {"model_type": "llama", "dtype": "bfloat16", "tie_word_embeddings": False, "eos_token_id": 2, **sizes}

    def is_local(self) -> bool:
        return True

    def make_denoiser(self, folder: Path, device: torch.device) -> Denoiser:
        from transformers import AutoModelForCausalLM

        with own_randomness(device), device:
            torch.manual_seed(0)
            network = AutoModelForCausalLM.from_config(self.config(folder), dtype=getattr(torch, self.dtype))
        return self._denoiser(network, self.codec)


class RandomBlockShape(RandomShape, BlockDecoder):
    """Random weights in SDAR's architecture, or with `experts` in LLaDA 2's."""

    kind = "random_block_shape"
    native_types = ("qwen3", "glm4_moe")
    key_heads: PositiveInt = 8
    """The number of key and value heads."""
    experts: NonNegativeInt = 0
    """The number of experts in a layer. 0 is a dense model."""
    expert_inner: PositiveInt = 512
    """The inner size of each expert."""

    def settings(self) -> dict[str, Any]:
        own = {"model_type": "qwen3", "num_key_value_heads": self.key_heads, "head_dim": self.width // self.heads}
        if self.experts:
            own |= {"model_type": "glm4_moe", "use_qk_norm": True, "n_routed_experts": self.experts}
            own |= {"moe_intermediate_size": self.expert_inner, "n_group": 8, "topk_group": 4}
        return super().settings() | own


@cache
def _folder(config: str, vocabulary: int) -> Path:
    folder = scratch_folder()
    write_tokenizer(folder, vocabulary)
    (folder / "config.json").write_text(config)
    return folder
