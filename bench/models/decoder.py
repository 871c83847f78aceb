"""LLaDA and Dream: decoder-shaped networks with bidirectional attention.

Their own remote code fails on transformers 5, so they load into the native Llama and Qwen2
classes. A fine-tuned copy is saved in the native format, and loads through the same family.
"""

import json
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import torch
from pydantic import PositiveInt

from bench.errors import TracemarkError, first_line
from bench.models import hub
from bench.models.base import Denoiser, Model
from bench.models.codec import Codec


class Decoder(Model):
    context: PositiveInt
    """The length trained on. Dream's config states a far larger one."""

    own_type: ClassVar[str]
    native_type: ClassVar[str]
    tokenizer_class: ClassVar[str]
    turn_end: ClassVar[str]
    shifted: ClassVar[bool] = False
    renames: ClassVar[dict[str, str]] = {}
    """Patterns in the checkpoint's weight names, and their native replacements."""

    @abstractmethod
    def native_settings(self, own: dict[str, Any]) -> dict[str, Any]:
        """The checkpoint's config under the native class's keys."""

    def config(self, folder: Path) -> Any:
        from transformers import AutoConfig

        stored = self._stored_config(folder)
        if stored.pop("model_type") == self.own_type:
            try:
                shared = {key: stored[key] for key in ("rms_norm_eps", "mask_token_id", "eos_token_id")}
                rope = {"rope_type": "default", "rope_theta": stored["rope_theta"]}
                stored = self.native_settings(stored) | shared | {"rope_parameters": rope, "bos_token_id": None}
            except KeyError as error:
                raise TracemarkError(f"{folder / 'config.json'} lacks {error}") from None
        return AutoConfig.for_model(self.native_type, **stored | {"is_causal": False, "use_cache": False})

    def make_codec(self, folder: Path) -> Codec:
        config, tokenizer = self.config(folder), hub.load_tokenizer(folder, self.tokenizer_class)
        turn_end = tokenizer.get_vocab().get(self.turn_end)
        if turn_end is None or not tokenizer.chat_template:
            raise TracemarkError(f"the tokenizer in {folder} lacks a chat template or {self.turn_end}")

        def template(prompt: str) -> list[int]:
            turn = [{"role": "user", "content": prompt}]
            text = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
            return tokenizer(text, add_special_tokens=False, split_special_tokens=False)["input_ids"]

        end = config.eos_token_id
        return Codec(tokenizer, template, config.mask_token_id, end, (end, turn_end), self.context, (turn_end,), False)

    def make_denoiser(self, folder: Path, device: torch.device) -> Denoiser:
        from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

        config = self.config(folder)
        own = self._stored_config(folder)["model_type"] == self.own_type
        network = hub.load_network(
            MODEL_FOR_CAUSAL_LM_MAPPING[type(config)],
            folder,
            config=config,
            dtype=getattr(torch, self.dtype),
            device_map=device,
            key_mapping=self.renames if own and self.renames else None,
        )
        return Denoiser(network, ["lm_head"], self.codec, shifted=self.shifted)

    def _stored_config(self, folder: Path) -> dict[str, Any]:
        try:
            stored = json.loads((folder / "config.json").read_bytes())
        except (OSError, ValueError) as error:
            raise TracemarkError(f"cannot read the config of {self.path}: {first_line(error)}") from error
        if stored.get("model_type") not in (self.own_type, self.native_type):
            raise TracemarkError(
                f"{self.path} is a {stored.get('model_type')} model, not {self.own_type}. Choose another model="
            )
        return stored


class LLaDA(Decoder):
    kind = "llada"
    own_type = "llada"
    native_type = "llama"
    tokenizer_class = "PreTrainedTokenizerFast"
    turn_end = "<|eot_id|>"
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
    kind = "dream"
    own_type = "Dream"
    native_type = "qwen2"
    tokenizer_class = "Qwen2Tokenizer"
    turn_end = "<|im_end|>"
    shifted = True

    def native_settings(self, own: dict[str, Any]) -> dict[str, Any]:
        sizes = "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"
        return {
            key: own[key] for key in (*sizes, "num_key_value_heads", "max_position_embeddings", "tie_word_embeddings")
        }
