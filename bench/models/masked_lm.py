"""Encoder masked LMs used as diffusion models: small proxy models for a CPU."""

from pathlib import Path
from typing import Any

import torch

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models import hub
from tracemark.bench.models.base import Denoiser, Model
from tracemark.bench.models.codec import Codec

PRETRAINING_HEADS = ("pooler.", "seq_relationship.")
ANSWER_END = "[/Answer]"  # in the template of dllm's chat models


class MaskedLM(Model):
    """A masked language model, such as ModernBERT, decoded like a diffusion model.

    The input is [CLS], the prompt, then the masks. [SEP] serves as end-of-text.
    """

    kind = "masked_lm"
    head: tuple[str, ...] | None = None
    """The modules from hidden states to logits. By default, all that lies outside the encoder."""

    def make_codec(self, folder: Path) -> Codec:
        return self._codec(hub.load_tokenizer(folder), hub.load_config(folder))

    def _codec(self, tokenizer: Any, config: Any) -> Codec:
        if is_bert_chat(tokenizer):
            raise TracemarkError(f"{self.path} was tuned to chat, and needs its template. Use model=modernbert_chat")
        return self._plain_codec(tokenizer, config)

    def _plain_codec(self, tokenizer: Any, config: Any) -> Codec:
        for role in ("mask", "cls", "sep", "pad"):
            if getattr(tokenizer, f"{role}_token_id") is None:
                raise TracemarkError(f"{self.path} is not a masked LM: its tokenizer has no {role} token")
        codec: Codec = Codec(
            tokenizer,
            frame=lambda turns: [tokenizer.cls_token_id, *codec.running_text(turns)],
            mask_id=tokenizer.mask_token_id,
            pad_id=tokenizer.pad_token_id,
            end_ids=(tokenizer.sep_token_id,),
            context=config.max_position_embeddings - _first_position(config),
        )
        return codec

    def make_denoiser(self, folder: Path, device: torch.device) -> Denoiser:
        from transformers import AutoModelForMaskedLM

        network = hub.load_network(AutoModelForMaskedLM, folder, PRETRAINING_HEADS, dtype=getattr(torch, self.dtype))
        return self._split(network.to(device), self.codec)

    def adopt(self, network: Any, tokenizer: Any) -> Denoiser:
        if not is_masked_lm(network):
            raise TracemarkError(f"{type(network).__name__} is not a masked LM. Load it with AutoModelForMaskedLM")
        return self._split(network, self._codec(tokenizer, network.config))

    def _split(self, network: Any, codec: Codec) -> Denoiser:
        head = self.head or [name for name, child in network.named_children() if child is not network.base_model]
        denoiser = Denoiser(network, head, codec, _first_position(network.config))
        self._check_split(denoiser)
        return denoiser

    @torch.no_grad()
    def _check_split(self, denoiser: Denoiser) -> None:
        """Encoder and head, run apart, must give what the whole network gives."""
        codec = denoiser.codec
        ids, attention = denoiser.pad([codec.template("A test of")], torch.tensor([[codec.mask_id]]))
        whole = denoiser.network(input_ids=ids, attention_mask=attention).logits.float()
        try:
            split = denoiser.logits(denoiser.hidden(ids, attention))[..., : whole.shape[-1]]
            same = torch.allclose(split, whole, rtol=0.02, atol=0.02)
        except (AttributeError, RuntimeError, TypeError):
            same = False
        if not same:
            raise TracemarkError(
                f"the modules {list(denoiser.head_names)} do not reproduce the logits of {self.path}. "
                "List its head's modules in order, as +model.head=[a,b]"
            )


def is_bert_chat(tokenizer: Any) -> bool:
    return ANSWER_END in str(getattr(tokenizer, "chat_template", None))


def is_masked_lm(network: Any) -> bool:
    from transformers import MODEL_FOR_MASKED_LM_MAPPING

    return isinstance(network, MODEL_FOR_MASKED_LM_MAPPING.get(type(network.config), ()))


def _first_position(config: Any) -> int:
    """RoBERTa and its kin count positions from just past the padding id."""
    kin = ("roberta", "camembert", "mpnet", "longformer")
    return config.pad_token_id + 1 if any(name in config.model_type for name in kin) else 0
