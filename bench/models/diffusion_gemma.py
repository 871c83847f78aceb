"""DiffusionGemma, text only: a causal encoder fills a cache, and a decoder rewrites a block of uniform noise."""

from copy import copy
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import PositiveInt
from torch import Tensor

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.attention import without_cudnn_attention
from tracemark.bench.models import hub
from tracemark.bench.models.base import Denoiser, Model
from tracemark.bench.models.cached_forward import positions_of
from tracemark.bench.models.codec import Codec
from tracemark.bench.models.decoder import chat_frame
from tracemark.bench.models.gemma_codec import GemmaCodec
from tracemark.bench.models.gemma_reader import GemmaReader, RowByRow
from tracemark.bench.models.reader import Reader

MODEL_TYPE = "diffusion_gemma"
RELEASED, RELEASED_CANVAS = "google/diffusiongemma-26B-A4B-it", 256
VISION = ("vision_tower", "embed_vision")
TURN_END = "<turn|>"
SAMPLING = ("max_denoising_steps", "t_max", "t_min", "stability_threshold", "confidence_threshold")

Masks = dict[str, Tensor | None]


class GemmaDenoiser(Denoiser):
    """transformers' network and cache. The cache is passed by place, since its keyword differs between releases."""

    block: int
    uniform_noise = True

    @property
    def noise_ids(self) -> int:
        """Noise is uniform on this many ids."""
        return self.network.config.text_config.vocab_size

    @without_cudnn_attention()
    def encode(self, ids: Tensor, attention: Tensor, cache: Any = None) -> tuple[Tensor, Any]:
        """The states of [B, n] finished tokens, and the cache with them added. `attention` covers the cache too."""
        positions = positions_of(attention)[:, -ids.shape[1] :]
        found = self.network.model.encoder.language_model(ids, attention, positions, cache)
        return found[0], found[1]

    def masks(self, cache: Any, attention: Tensor, size: int) -> Masks:
        """For a block of that size, by kind of layer. `attention` covers the cache and the block."""
        shaped = attention.new_empty(len(attention), size, 0, dtype=self.network.dtype)
        build = self.network.model.decoder.create_diffusion_decoder_attention_mask
        return build(self.network.config, shaped, cache, attention.bool())

    @without_cudnn_attention()
    def denoise(
        self, block: Tensor, cache: Any, masks: Masks, positions: Tensor, feedback: Tensor | None = None
    ) -> Tensor:
        """[B, M] noisy tokens to their states. `feedback` is the last step's [B, M, V] logits: self-conditioning."""
        self.on_pass(len(block))
        given = {"decoder_attention_mask": masks, "decoder_position_ids": positions}
        return self.network.model.decoder(block, cache, self_conditioning_logits=feedback, **given)[0]

    def hidden(self, ids: Tensor, attention: Tensor) -> Tensor:
        """The last `block` columns are the open block, at its first step. The others get the encoder's states."""
        size = self.block
        before, cache = self.encode(ids[:, :-size], attention[:, :-size])
        masks, positions = self.masks(cache, attention, size), positions_of(attention)[:, -size:]
        return torch.cat([before, self.denoise(ids[:, -size:], cache, masks, positions)], dim=1)

    def logits(self, states: Tensor) -> Tensor:
        cap = self.network.final_logit_softcapping
        logits = self.network.lm_head(states).float() / cap
        return logits.tanh_() * cap

    def reader(
        self, attention: Tensor, tokens: int, guidance: float = 0.0, padded: bool = True, caching: str = "none"
    ) -> Reader:
        return (RowByRow if attention.is_cpu else GemmaReader)(self, attention, tokens)

    def in_blocks(self, size: int) -> Self:
        other = copy(self)
        other.block, other.on_pass = size, lambda sequences: self.on_pass(sequences)
        return other


class DiffusionGemma(Model):
    """A checkpoint of transformers' `DiffusionGemmaForBlockDiffusion`, with or without its vision weights."""

    kind = MODEL_TYPE
    block: PositiveInt | None = None
    """The block length. By default it is the checkpoint's `canvas_length`."""
    chat: bool = True
    """False for a base model, whose answer continues its prompt."""

    @property
    def uniform_noise(self) -> bool:
        return True

    @property
    def own_block(self) -> int:
        if self.block:
            return self.block
        if self.path == RELEASED:  # so that its settings are checked before anything is downloaded
            return RELEASED_CANVAS
        return hub.stored_config(self.folder(weights=False)).get("canvas_length") or RELEASED_CANVAS

    def own_sampling(self) -> dict[str, Any]:
        return sampling_of(self._generation_config(self.folder(weights=False)))

    def _generation_config(self, folder: Path) -> dict[str, Any]:
        return hub.stored_json(folder / "generation_config.json")

    def config(self, folder: Path) -> Any:
        self._require_own(hub.stored_config(folder).get("model_type", "unnamed"))
        return hub.load_config(folder)

    def _require_own(self, kind: str) -> None:
        if kind != MODEL_TYPE:
            raise TracemarkError(f"{self.path} is a {kind} model, not {MODEL_TYPE}. Choose another model=")

    def make_codec(self, folder: Path) -> Codec:
        return self._codec(self.config(folder), self._generation_config(folder), hub.load_tokenizer(folder))

    def _codec(self, config: Any, generation: dict[str, Any], tokenizer: Any) -> Codec:
        text = config.text_config
        if self.chat and not tokenizer.chat_template:
            raise TracemarkError(
                f"the tokenizer of {self.path} lacks a chat template. A base model needs model.chat=false"
            )
        if len(tokenizer) > text.vocab_size:
            raise TracemarkError(
                f"the tokenizer of {self.path} has {len(tokenizer)} tokens, and the network only {text.vocab_size}. "
                "Use the tokenizer that the model was trained with"
            )
        stated = generation.get("eos_token_id"), getattr(config, "eos_token_id", None), text.eos_token_id
        if (ends := next((each for each in stated if each not in (None, [])), None)) is None:
            raise TracemarkError(f"the generation config of {self.path} lacks 'eos_token_id'")
        end_ids = tuple(ends) if isinstance(ends, list) else (ends,)
        turn_end = tuple({tokenizer.get_added_vocab().get(TURN_END)} & set(end_ids)) if self.chat else ()
        start = end_ids[0] if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        pad = end_ids[0] if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        frame = chat_frame(tokenizer) if self.chat else lambda turns: [start, *codec.running_text(turns)]
        context = text.max_position_embeddings
        codec: Codec = GemmaCodec(tokenizer, frame, pad, pad, end_ids, context, turn_end, not self.chat)
        return codec

    def make_denoiser(self, folder: Path, device: torch.device) -> Denoiser:
        from transformers import DiffusionGemmaForBlockDiffusion, logging

        config = self.config(folder)
        layers, config.vision_config.num_hidden_layers = config.vision_config.num_hidden_layers, 0  # so none is read
        options = {"config": config, "dtype": getattr(torch, self.dtype), "device_map": device}
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # or it lists every vision weight. `load_network` refuses any other misfit
        try:
            network = hub.load_network(DiffusionGemmaForBlockDiffusion, folder, VISION, **options)
        finally:
            logging.set_verbosity(verbosity)
        network.config.vision_config.num_hidden_layers = layers
        return self._denoiser(network, self.codec)

    def adopt(self, network: Any, tokenizer: Any) -> Denoiser:
        self._require_own(network.config.model_type)
        if not hasattr(network, "lm_head"):
            raise TracemarkError(
                f"{type(network).__name__} has no output head. Load it with DiffusionGemmaForBlockDiffusion"
            )
        return self._denoiser(network, self._codec(network.config, network.generation_config.to_dict(), tokenizer))

    def _denoiser(self, network: Any, codec: Codec) -> Denoiser:
        for name in VISION:
            setattr(network.model.encoder, name, None)
        denoiser = GemmaDenoiser(network, ["lm_head"], codec)
        denoiser.block = network.config.canvas_length = self.block or network.config.canvas_length
        return denoiser


def sampling_of(generation: dict[str, Any]) -> dict[str, Any]:
    """The `decoding` keys that a generation config sets."""
    found = {name: generation.get(name) for name in SAMPLING}
    sampler = generation.get("sampler_config") or {}  # a dataclass, once transformers has read it
    found["entropy_bound"] = (sampler if isinstance(sampler, dict) else vars(sampler)).get("entropy_bound")
    return {name: value for name, value in found.items() if value is not None}
