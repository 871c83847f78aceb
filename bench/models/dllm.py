"""The small chat models of the dllm library (github.com/ZHZisZZ/dllm), through transformers' own classes."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.base import Denoiser
from tracemark.bench.models.block_causal import BlockDecoder
from tracemark.bench.models.codec import Codec
from tracemark.bench.models.decoder import Decoder
from tracemark.bench.models.masked_lm import ANSWER_END, MaskedLM

OWN_TYPE = "a2d-qwen3"
KINDS = ("mdlm", "bd3lm")
KIND_KEY = "diffusion_kind"  # in the config of a copy that we have fine-tuned


class _Qwen3(Decoder):
    """Both kinds have one config and one set of weight names, so only a checkpoint's name tells them apart."""

    mask_token: str | None = "<|mask|>"
    turn_end: str | None = "<|im_end|>"

    own_type = OWN_TYPE
    native_types = ("qwen3",)
    tokenizer_class = "Qwen2Tokenizer"
    template_options: ClassVar[dict[str, Any]] = {"enable_thinking": False}
    padding_role: ClassVar[str]
    """Which of the tokenizer's tokens its authors pad answers with."""

    def _native_config(self, stored: dict[str, Any]) -> Any:
        self._require_own_kind(stored)
        if stored.get("model_type") == OWN_TYPE:  # Qwen3's own keys, but its attention ignores any window
            dropped = ("architectures", "auto_map", "layer_types", "use_sliding_window")
            stored = {key: value for key, value in stored.items() if key not in dropped} | {"model_type": "qwen3"}
        return super()._native_config(stored)

    def _require_own_kind(self, stored: dict[str, Any]) -> None:
        path = self.path if Path(self.path).name else str(Path(self.path).resolve())
        found = stored.get(KIND_KEY) or kind_in_name(path) or kind_in_name(stored.get("_name_or_path", ""))
        if found and found != self.kind:
            misnamed = f', or if the name misleads, put "{KIND_KEY}": "{self.kind}" in its config.json'
            raise TracemarkError(
                f"{self.path} is a {found} checkpoint, and model={self.name} is for {self.kind}. "
                f"Use model=qwen3_{found}{'' if KIND_KEY in stored else misnamed}"
            )

    def _codec(self, config: Any, tokenizer: Any) -> Codec:
        config = copy(config)
        ends = getattr(tokenizer, f"{self.padding_role}_token_id"), tokenizer.eos_token_id, tokenizer.pad_token_id
        config.eos_token_id = [each for each in ends if each is not None] or None
        codec = super()._codec(config, tokenizer)
        return replace(codec, turn_end=(*codec.turn_end, *codec.encode("\n"))) if codec.turn_end else codec

    def _denoiser(self, network: Any, codec: Codec) -> Denoiser:
        network.config.update({KIND_KEY: self.kind})
        return super()._denoiser(network, codec)


class Qwen3MDLM(_Qwen3):
    """dllm's diffusion Qwen3 that attends everywhere."""

    kind = "mdlm"
    padding_role = "pad"


class Qwen3BD3LM(_Qwen3, BlockDecoder):
    """dllm's diffusion Qwen3 that is causal across blocks."""

    kind = "bd3lm"
    padding_role = "eos"


def kind_in_name(path: str) -> str | None:
    """By the last part of the path that names either kind, unless it names both."""
    for part in reversed(Path(path.lower()).parts):
        if named := [kind for kind in KINDS if kind in part]:
            return named[0] if len(named) == 1 else None
    return None


class BertChat(MaskedLM):
    """A masked LM that was tuned to chat. Its template is plain text, with no [CLS], and [PAD] fills up an answer.

    An answer ends at the token that opens its closing tag, so that one token ends it, as in every other family.
    """

    kind = "bert_chat"

    def _codec(self, tokenizer: Any, config: Any) -> Codec:
        plain = self._plain_codec(tokenizer, config)
        opening = plain.encode(ANSWER_END)[0]
        if plain.spell([opening]) != "[/":
            raise TracemarkError(f"the tokenizer of {self.path} has no token '[/' to end an answer. Use ModernBERT's")
        return replace(
            plain,
            frame=lambda turns: plain.encode(_conversation(turns)),
            end_ids=(plain.pad_id, opening),
            turn_end=tuple(plain.encode(f"\n{ANSWER_END}\n\n")),
            continues_prompt=False,
        )


def _conversation(turns: Sequence[str]) -> str:
    tags = ("Answer" if number % 2 else "Question" for number in range(len(turns)))
    return (
        "".join(f"[{tag}]\n{turn.strip()}\n[/{tag}]\n\n" for tag, turn in zip(tags, turns, strict=True)) + "[Answer]\n"
    )
