"""A randomly initialised network of LLaDA-8B's shape, built on the device: speed can be measured with no download."""

import json
from functools import cache
from pathlib import Path

import torch
from pydantic import PositiveInt

from bench.devices import own_randomness
from bench.models.base import Denoiser
from bench.models.decoder import Decoder
from bench.models.tiny import scratch_folder, write_tokenizer

PATH = "random"


class RandomShape(Decoder):
    """Its text is noise, and no candidate ever reaches a confidence threshold."""

    kind = "random_shape"
    path: str = PATH
    chat: bool = False
    layers: PositiveInt = 32
    width: PositiveInt = 4096
    inner: PositiveInt = 12288
    heads: PositiveInt = 32
    vocabulary: PositiveInt = 126464

    def folder(self, weights: bool = True) -> Path:
        return _folder(self.layers, self.width, self.inner, self.heads, self.vocabulary)

    def is_local(self) -> bool:
        return True

    def make_denoiser(self, folder: Path, device: torch.device) -> Denoiser:
        from transformers import AutoModelForCausalLM

        with own_randomness(device), device:
            torch.manual_seed(0)
            network = AutoModelForCausalLM.from_config(self.config(folder), dtype=getattr(torch, self.dtype))
        return Denoiser(network, ["lm_head"], self.codec)


@cache
def _folder(layers: int, width: int, inner: int, heads: int, vocabulary: int) -> Path:
    folder = scratch_folder()
    write_tokenizer(folder, vocabulary)
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner}
    sizes |= {"num_attention_heads": heads, "vocab_size": vocabulary, "max_position_embeddings": 4096}
    config = {"model_type": "llama", "dtype": "bfloat16", "tie_word_embeddings": False, "eos_token_id": 2, **sizes}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
