"""Decoder-shaped networks with bidirectional attention: LLaDA, Dream, and any Llama or Qwen checkpoint like them.

The first two's own remote code fails on transformers 5, so they load into the native Llama and
Qwen2 classes. A fine-tuned copy is saved in the native format, and loads through the same family.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch
from pydantic import PositiveInt

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models import hub
from tracemark.bench.models.base import Denoiser, Model
from tracemark.bench.models.codec import Codec
from tracemark.bench.models.own_code import LOCAL_KERNELS
from tracemark.bench.models.own_keys import OwnKeys

SLOT = "\0tracemark\0"  # holds the place of a special token's spelling while the chat template is filled


class Decoder(Model):
    """A Llama or Qwen checkpoint that was trained to attend both ways."""

    kind = "decoder"
    context: PositiveInt
    """The most tokens of prompt and answer together: the length trained on, whatever the config states."""
    chat: bool = True
    """False for a base model, whose answer continues its prompt."""
    mask_token: str | None = None
    """The mask's spelling. By default it is the config's `mask_token_id`, or else the tokenizer's mask token."""
    turn_end: str | None = None
    """What the chat template puts after an answer, if that is not end-of-text."""
    shifted: bool = False
    """Output i − 1 predicts position i, as in a model adapted from a causal one."""

    own_type: ClassVar[str | None] = None
    own_keys: ClassVar[OwnKeys | None] = None
    native_types: ClassVar[tuple[str, ...]] = ("llama", "qwen2", "qwen3")
    tokenizer_class: ClassVar[str] = "AutoTokenizer"
    template_options: ClassVar[dict[str, Any]] = {}
    renames: ClassVar[dict[str, str]] = {}
    """Patterns in the checkpoint's weight names, and their native replacements."""

    def is_own(self, model_type: str) -> bool:
        return model_type == self.own_type

    def native_settings(self, own: dict[str, Any]) -> dict[str, Any]:
        """A config of `own_type` under the native class's keys."""
        return own

    def config(self, folder: Path) -> Any:
        return self._native_config(hub.stored_config(folder))

    def _native_config(self, stored: dict[str, Any]) -> Any:
        from transformers import AutoConfig

        kind = stored.pop("model_type", "unnamed")
        if self.is_own(kind):
            if self.own_keys:
                self.own_keys.check(stored, self.path)
            try:
                shared = {key: stored.get(key) for key in ("mask_token_id", "eos_token_id")}
                shared |= {"rms_norm_eps": stored["rms_norm_eps"]}
                rope = {"rope_type": "default", "rope_theta": stored["rope_theta"]}
                stored = self.native_settings(stored) | shared | {"rope_parameters": rope, "bos_token_id": None}
            except KeyError as error:
                raise TracemarkError(f"the config of {self.path} lacks {error}") from None
            kind = self.native_types[0]
        elif kind not in self.native_types:
            expected = self.own_type or " or ".join(self.native_types)
            raise TracemarkError(f"{self.path} is a {kind} model, not {expected}. Choose another model=")
        return AutoConfig.for_model(kind, **stored | LOCAL_KERNELS | {"is_causal": False, "use_cache": False})

    def make_codec(self, folder: Path) -> Codec:
        return self._codec(self.config(folder), hub.load_tokenizer(folder, self.tokenizer_class))

    def _codec(self, config: Any, tokenizer: Any) -> Codec:
        known = tokenizer.get_vocab()
        if self.mask_token:
            mask = known.get(self.mask_token)
        elif (mask := getattr(config, "mask_token_id", None)) is None:
            mask = tokenizer.mask_token_id
        if mask is None:
            raise TracemarkError(
                f"the tokenizer of {self.path} has no {self.mask_token or 'mask'} token. Set +model.mask_token"
            )
        if self.chat and (not tokenizer.chat_template or (self.turn_end and self.turn_end not in known)):
            raise TracemarkError(
                f"the tokenizer of {self.path} lacks a chat template or {self.turn_end}. "
                "A base model needs +model.chat=false"
            )
        ends = config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]
        if None in ends:
            raise TracemarkError(f"the config of {self.path} lacks 'eos_token_id'")
        turn_end = (known[self.turn_end],) if self.chat and self.turn_end else ()
        start = ends[0] if tokenizer.bos_token_id is None else tokenizer.bos_token_id

        def plain(turns: Sequence[str]) -> list[int]:
            return [start, *codec.running_text(turns)]

        frame = chat_frame(tokenizer, self.template_options) if self.chat else plain
        end_ids = tuple(dict.fromkeys([*ends, *turn_end]))
        codec = Codec(tokenizer, frame, mask, ends[0], end_ids, self.context, turn_end, not self.chat)
        return codec

    def make_denoiser(self, folder: Path, device: torch.device) -> Denoiser:
        config = self.config(folder)
        if self.is_own(hub.stored_config(folder)["model_type"]):
            return self._denoiser(self._read_own(folder, config, device), self.codec)
        return self._denoiser(_load(config, folder, dtype=getattr(torch, self.dtype), device_map=device), self.codec)

    def adopt(self, network: Any, tokenizer: Any) -> Denoiser:
        """The authors' own class gives way to the native one, on the same tensors."""
        config = self._native_config(network.config.to_dict())
        if self.is_own(network.config.model_type):
            network = self._convert_own(network, config)
        elif not isinstance(network, _native_class(config)):
            raise TracemarkError(f"{type(network).__name__} has no output head. Load it with AutoModelForCausalLM")
        network.config.update({"is_causal": False, "use_cache": False})
        return self._denoiser(network, self._codec(config, tokenizer))

    def _read_own(self, folder: Path, config: Any, device: torch.device) -> Any:
        dtype = getattr(torch, self.dtype)
        return _load(config, folder, dtype=dtype, device_map=device, key_mapping=self.renames or None)

    def _convert_own(self, network: Any, config: Any) -> Any:
        given = {"state_dict": network.state_dict(), "dtype": network.dtype, "device_map": network.device}
        return _load(config, None, key_mapping=self.renames or None, **given)

    def _denoiser(self, network: Any, codec: Codec) -> Denoiser:
        denoiser = Denoiser(network, ["lm_head"], codec, shifted=self.shifted)
        denoiser.renames = self.renames
        return denoiser


def _native_class(config: Any) -> Any:
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

    return MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]


def _load(config: Any, folder: Path | None, **options: Any) -> Any:
    return hub.load_network(_native_class(config), folder, config=config, **options)


def chat_frame(tokenizer: Any, options: dict[str, Any] | None = None) -> Callable[[Sequence[str]], list[int]]:
    """`Codec.frame` by the tokenizer's chat template, which is given the `options`."""
    special = re.compile("|".join(map(re.escape, tokenizer.get_added_vocab())) or "(?!)")
    return partial(_chat, tokenizer, special, options or {})


def _chat(tokenizer: Any, special: re.Pattern[str], options: dict[str, Any], turns: Sequence[str]) -> list[int]:
    """Where the user's own text spells a special token, such as the mask, it stays text."""
    spelled = [found for turn in turns for found in special.findall(turn.replace(SLOT, ""))]
    messages = [
        {"role": "assistant" if number % 2 else "user", "content": special.sub(SLOT, turn.replace(SLOT, ""))}
        for number, turn in enumerate(turns)
    ]
    pieces = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False, **options).split(SLOT)
    ids: list[int] = []
    for piece, literal in zip(pieces, [*spelled, ""], strict=True):
        for text, as_text in ((piece, False), (literal, True)):
            ids += tokenizer(text, add_special_tokens=False, split_special_tokens=as_text)["input_ids"]
    return ids


class LLaDA(Decoder):
    """A LLaDA checkpoint, run through transformers' Llama class."""

    kind = "llada"
    own_type = "llada"
    own_keys = OwnKeys(
        "d_model mlp_hidden_size mlp_ratio n_layers n_heads n_kv_heads vocab_size embedding_size max_sequence_length "
        "train_max_sequence_length weight_tying rms_norm_eps rope_theta rope_full_precision precision flash_attention "
        "alibi_bias_max attention_layer_norm_with_affine",
        {
            "activation_type": ("silu",),
            "block_type": ("llama",),
            "block_group_size": (1,),
            "layer_norm_type": ("rms",),
            "layer_norm_with_affine": (True,),
            "rope": (True,),
            **dict.fromkeys(("alibi", "multi_query_attention"), (False, None)),
        },
    )
    native_types = ("llama",)
    tokenizer_class = "PreTrainedTokenizerFast"
    turn_end: str | None = "<|eot_id|>"
    renames: ClassVar[dict[str, str]] = {
        r"^model\.transformer\.wte\.": "model.embed_tokens.",
        r"^model\.transformer\.ln_f\.": "model.norm.",
        r"^model\.transformer\.ff_out\.": "lm_head.",
        **{
            rf"^model\.transformer\.blocks\.(\d+)\.{own}\.": rf"model.layers.\1.{native}."
            for own, native in {
                "attn_norm": "input_layernorm",
                "q_proj": "self_attn.q_proj",
                "k_proj": "self_attn.k_proj",
                "v_proj": "self_attn.v_proj",
                "attn_out": "self_attn.o_proj",
                "ff_norm": "post_attention_layernorm",
                "ff_proj": "mlp.gate_proj",
                "up_proj": "mlp.up_proj",
                "ff_out": "mlp.down_proj",
            }.items()
        },
    }

    def native_settings(self, own: dict[str, Any]) -> dict[str, Any]:
        return {
            "vocab_size": own.get("embedding_size") or own["vocab_size"],
            "hidden_size": own["d_model"],
            "intermediate_size": own["mlp_hidden_size"],
            "num_hidden_layers": own["n_layers"],
            "num_attention_heads": own["n_heads"],
            "num_key_value_heads": own["n_kv_heads"],
            "max_position_embeddings": own["max_sequence_length"],
            "tie_word_embeddings": own["weight_tying"],
        }


class Dream(Decoder):
    """A Dream checkpoint, run through transformers' Qwen2 class."""

    kind = "dream"
    own_type = "Dream"
    own_keys = OwnKeys(
        "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads "
        "max_position_embeddings rms_norm_eps rope_theta sliding_window max_window_layers",
        {"hidden_act": ("silu",)},
    )
    native_types = ("qwen2",)
    tokenizer_class = "Qwen2Tokenizer"
    turn_end: str | None = "<|im_end|>"
    shifted: bool = True

    def native_settings(self, own: dict[str, Any]) -> dict[str, Any]:
        sizes = "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"
        return {
            key: own[key] for key in (*sizes, "num_key_value_heads", "max_position_embeddings", "tie_word_embeddings")
        }
