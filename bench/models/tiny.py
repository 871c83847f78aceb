"""Small random models for tests, written to a scratch folder and loaded like any checkpoint."""

import atexit
import shutil
import string
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from tracemark.bench.hashing import generator
from tracemark.bench.models.block_causal import BlockDecoder
from tracemark.bench.models.masked_lm import MaskedLM

PATH = "tiny"
SPECIAL = {"pad": "[PAD]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]", "unk": "[UNK]"}
WORDS = (
    "the a an and of to in on at for with from by is are was were has have had buys gives gets each every "
    "how many much more less left now then than all total day days week box boxes it he she they we you "
    "this that there not but or as if when what which will would can do does one two three new old after"
)


class Tiny(MaskedLM):
    """An untrained ModernBERT of a few layers. Any other `path` is one of its checkpoints."""

    path: str = PATH
    layers: int = 2
    """The number of layers."""

    def folder(self, weights: bool = True) -> Path:
        return _denoiser_folder(self.layers) if self.path == PATH else super().folder(weights)

    def is_local(self) -> bool:
        return self.path == PATH or super().is_local()


class TinyBlock(BlockDecoder):
    """An untrained block-causal Qwen3 of a few layers. Any other `path` is one of its checkpoints."""

    path: str = PATH
    layers: int = 2
    """The number of layers."""
    context: int = 1024
    chat: bool = False

    def folder(self, weights: bool = True) -> Path:
        return _block_folder(self.layers) if self.path == PATH else super().folder(weights)

    def is_local(self) -> bool:
        return self.path == PATH or super().is_local()


@cache
def _block_folder(layers: int) -> Path:
    from transformers import Qwen3Config, Qwen3ForCausalLM

    config = Qwen3Config(num_hidden_layers=layers, num_key_value_heads=1, head_dim=16, **_sizes())
    return _write(lambda: Qwen3ForCausalLM(config), f"block-{layers}")


@cache
def _denoiser_folder(layers: int) -> Path:
    from transformers import ModernBertConfig, ModernBertForMaskedLM

    config = ModernBertConfig(
        num_hidden_layers=layers, cls_token_id=1, sep_token_id=2, tie_word_embeddings=False, **_sizes()
    )
    return _write(lambda: ModernBertForMaskedLM(config), f"denoiser-{layers}")


@cache
def perplexity_model_folder() -> Path:
    """An untrained causal LM with the same tokenizer."""
    from transformers import LlamaConfig, LlamaForCausalLM

    return _write(lambda: LlamaForCausalLM(LlamaConfig(num_hidden_layers=1, **_sizes())), "judge")


@cache
def seq2seq_folder() -> Path:
    """An untrained T5 with the same tokenizer."""
    from transformers import T5Config, T5ForConditionalGeneration

    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_heads": 2, "num_layers": 1}
    config = T5Config(vocab_size=len(_pieces()), pad_token_id=0, eos_token_id=2, decoder_start_token_id=0, **sizes)
    return _write(lambda: T5ForConditionalGeneration(config), "seq2seq")


def _pieces() -> list[str]:
    characters = string.ascii_letters + string.digits + string.punctuation + " \n"
    words = [f" {word}" for word in (*WORDS.split(), *map(str, range(100)))]
    return [*SPECIAL.values(), *characters, *words]


def _sizes() -> dict[str, int]:
    return {
        "vocab_size": len(_pieces()),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_attention_heads": 2,
        "max_position_embeddings": 1024,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }


def scratch_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="tracemark-tiny-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def write_tokenizer(folder: Path, size: int = 0, more: Sequence[str] = ()) -> None:
    """Characters, common words and `more`, filled up to `size` with made-up ones."""
    from tokenizers import Tokenizer, decoders, models
    from transformers import PreTrainedTokenizerFast

    pieces = [*_pieces(), *more]
    pieces += [f" w{number}" for number in range(size - len(pieces))]
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=4))
    backend.decoder = decoders.Fuse()
    tokens = {f"{role}_token": token for role, token in SPECIAL.items()}
    PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="[CLS]", **tokens).save_pretrained(folder)


def _write(build: Any, name: str) -> Path:
    folder = scratch_folder()
    with torch.random.fork_rng(devices=[]):
        network = build()
    for key, weight in network.named_parameters():
        if weight.ndim == 2:  # wide enough that context moves the predictions
            weight.data = torch.from_numpy(generator(name, key).normal(0, 0.25, weight.shape)).float()
    network.config.to_json_file(folder / "config.json")  # save_pretrained writes nothing in a job's other processes
    weights = {key: weight.clone() for key, weight in network.state_dict().items()}  # tied ones may not share memory
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    write_tokenizer(folder)
    return folder
