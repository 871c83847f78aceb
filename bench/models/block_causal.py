"""Networks that attend both ways inside a block and causally across blocks, such as SDAR."""

from copy import copy
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.functional import pad

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.attention import without_cudnn_attention
from tracemark.bench.execution.progress import notice
from tracemark.bench.models import hub
from tracemark.bench.models.base import Denoiser
from tracemark.bench.models.cached_forward import Cache, additive, positions_of
from tracemark.bench.models.codec import Codec
from tracemark.bench.models.decoder import Decoder
from tracemark.bench.models.own_keys import OwnKeys


class Layout(NamedTuple):
    positions: Tensor
    """[B, S]"""
    visible: Tensor
    """[B, S, S] true where the row may see the column."""


class BlockDenoiser(Denoiser):
    """Blocks count from each row's first real token."""

    block: int
    boundary: int | None = None
    """A column that they count from instead, both ways."""

    @without_cudnn_attention()
    def hidden(self, ids: Tensor, attention: Tensor | Layout) -> Tensor:
        self.on_pass(len(ids))
        if not isinstance(attention, Layout):
            positions = positions_of(attention)
            if self.boundary is None:
                blocks = positions // self.block
            else:
                blocks = (torch.arange(ids.shape[1], device=ids.device)[None] - self.boundary) // self.block
            attention = Layout(positions, attention[:, None].bool() & (blocks[:, None] <= blocks[..., None]))
        itself = torch.eye(ids.shape[1], dtype=torch.bool, device=ids.device)  # or padding would see nothing
        mask = additive((attention.visible | itself)[:, None], self.network.dtype)
        return self.network.base_model(input_ids=ids, attention_mask=mask, position_ids=attention.positions)[0]

    def read(self, ids: Tensor, attention: Tensor, padded: bool, wanted: slice, cache: Cache | None = None) -> Tensor:
        return self.hidden(ids, attention)[:, wanted]

    def in_blocks(self, size: int) -> Self:
        other = copy(self)
        other.block, other.on_pass = size, lambda sequences: self.on_pass(sequences)
        return other

    def speed_up(self) -> None:
        """`BlockReader` runs the layers that this checks."""
        self._check_fast_pass()

    def noised(self, clean: Tensor, attention: Tensor, masked: Tensor) -> tuple[Tensor, Layout, Tensor]:
        """The clean row, then a noisy copy in which each block sees itself and the clean blocks before it.

        Masks fill up the copy's last block, as they do in decoding.
        """
        width, extra = clean.shape[1], self.block - 1
        copied = slice(max(int(masked.any(0).byte().argmax()) - extra, 0), None)
        positions = positions_of(attention)
        beyond = positions[:, -1:] + torch.arange(1, self.block, device=clean.device)
        noisy = pad(clean.masked_fill(masked, self.codec.mask_id)[:, copied], (0, extra), value=self.codec.mask_id)
        positions = torch.cat([positions, positions[:, copied], beyond], dim=1)
        real = pad(torch.cat([attention, attention[:, copied]], dim=1), (0, extra), value=1).bool()
        is_copy = torch.arange(positions.shape[1], device=clean.device) >= width
        own, other = (positions // self.block)[..., None], (positions // self.block)[:, None]
        visible = ((other == own) & (is_copy == is_copy[:, None])) | ((other < own) & ~is_copy)
        chosen = pad(masked[:, copied], (width, extra))
        return torch.cat([clean, noisy], dim=1), Layout(positions, visible & real[:, None]), chosen


def counted_from(denoiser: Denoiser, column: int) -> Denoiser:
    """The same weights with a block starting at that column, if they have blocks."""
    if not isinstance(denoiser, BlockDenoiser):
        return denoiser
    other = denoiser.in_blocks(denoiser.block)
    other.boundary = column
    return other


class BlockDecoder(Decoder):
    """A Llama or Qwen checkpoint that was trained to be causal across blocks."""

    kind = "block_decoder"
    block: PositiveInt
    """The block length for fine-tuning and likelihoods, and the default of `length.block`."""

    usual_mask: ClassVar[str | None] = None
    """Its spelling, for a checkpoint whose config and tokenizer both leave it unnamed."""

    @property
    def own_block(self) -> int:
        return self.block

    def make_codec(self, folder: Path) -> Codec:
        config = self.config(folder)
        if (trained := hub.stored_config(folder).get("block_size", self.block)) != self.block:
            notice(f"{self.path} was trained with blocks of {trained}. To use them, set model.block={trained}")
        stated = [config.eos_token_id, hub.stored_json(folder / "generation_config.json").get("eos_token_id")]
        ends = (each for ids in stated for each in (ids if isinstance(ids, list) else [ids]) if each is not None)
        config.eos_token_id = list(ends) or None
        return self._codec(config, hub.load_tokenizer(folder, self.tokenizer_class))

    def _codec(self, config: Any, tokenizer: Any) -> Codec:
        config = copy(config)
        if config.eos_token_id is None:
            config.eos_token_id = tokenizer.eos_token_id
        if getattr(config, "mask_token_id", None) is None and tokenizer.mask_token_id is None:
            config.mask_token_id = tokenizer.get_vocab().get(self.usual_mask)
        return super()._codec(config, tokenizer)

    def _denoiser(self, network: Any, codec: Codec) -> Denoiser:
        if self.shifted or "sliding_attention" in (getattr(network.config, "layer_types", None) or ()):
            raise TracemarkError(
                f"{self.name}: a block-causal model can have neither model.shifted nor a sliding window"
            )
        denoiser = BlockDenoiser(network, ["lm_head"], codec)
        denoiser.block = network.config.block_size = self.block  # a tuned copy's config keeps it
        return denoiser


QWEN3_KEYS = (
    "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads head_dim "
    "max_position_embeddings tie_word_embeddings"
)


class SDAR(BlockDecoder):
    """An SDAR checkpoint, run through transformers' Qwen3 class."""

    kind = "sdar"
    own_type = "sdar"
    own_keys = OwnKeys(
        f"{QWEN3_KEYS} attention_bias rms_norm_eps rope_theta sliding_window max_window_layers block_size debug "
        "ep_size fuse_cross_entropy micro_forward skip_checkpoint use_deepep",
        {"hidden_act": ("silu",)},
    )
    native_types = ("qwen3",)
    tokenizer_class = "Qwen2Tokenizer"
    usual_mask = "<|MASK|>"
    turn_end: str | None = "<|im_end|>"

    def native_settings(self, own: dict[str, Any]) -> dict[str, Any]:
        return {key: own[key] for key in QWEN3_KEYS.split()} | {"attention_bias": own.get("attention_bias", False)}
