"""Paraphrase by a language model: any causal or encoder-decoder checkpoint."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from pydantic import PositiveFloat

from tracemark.bench.attacks.base import Attack, Means, stored
from tracemark.bench.auxiliary_model import AuxiliaryModel
from tracemark.bench.errors import TracemarkError
from tracemark.bench.settings import Dtype
from tracemark.bench.workspace import Workspace


class Paraphrase(Attack):
    """Asks any causal or encoder-decoder model for a paraphrase, greedily.

    A weak model may copy or drift: read `meaning_kept` and `tokens_kept`.
    """

    kind = "paraphrase"
    runs_model = True
    path: str
    """The attacking model's hub id or folder."""
    revision: str | None = None
    """Its branch, tag or commit on the hub."""
    dtype: Dtype = "float32"
    """The precision in which it runs."""
    instruction: str = "Paraphrase the following passage.\n\n"
    """Put before each text."""
    growth: PositiveFloat = 1.5
    """The paraphrase may be this many times as long as the text."""

    def fetch(self, workspace: Workspace) -> None:
        _ = AuxiliaryModel(workspace, self.path, self.revision, self.dtype).numerics

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        model = AuxiliaryModel(means.workspace, self.path, self.revision, self.dtype)

        def rewrite(batch: list[str]) -> list[str]:
            network, tokenizer = model.load(_loader)
            tokenizer.padding_side = "right" if network.config.is_encoder_decoder else "left"
            tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
            rewritten = self._generate(network, tokenizer, batch)
            means.workspace.cost.paraphrases += len(batch)
            return rewritten

        identity = self.identity() | model.numerics | {"path": None, "revision": None}
        if identity["dtype"] == "float16":  # the first version stored what an overflow wrote
            identity["version"] = 2
        return stored(identity, texts, means, rewrite, model, self.growth)

    @torch.inference_mode()
    def _generate(self, network: Any, tokenizer: Any, texts: list[str]) -> list[str]:
        prompts = [self.instruction + text.strip() for text in texts]
        if tokenizer.chat_template:
            turns = [[{"role": "user", "content": prompt}] for prompt in prompts]
            prompts = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        inputs = tokenizer(prompts, padding=True, add_special_tokens=not tokenizer.chat_template, return_tensors="pt")
        limits = [int(self.growth * len(ids)) + 1 for ids in tokenizer(texts, add_special_tokens=False)["input_ids"]]
        output = network.generate(
            input_ids=inputs["input_ids"].to(network.device),
            attention_mask=inputs["attention_mask"].to(network.device),
            do_sample=False,
            num_beams=1,
            logits_processor=[partial(finite, self.path)],
            max_new_tokens=max(limits),
            pad_token_id=tokenizer.pad_token_id,
        )
        start = 1 if network.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        rows = [row[start : start + limit] for row, limit in zip(output.tolist(), limits, strict=True)]
        return tokenizer.batch_decode(rows, skip_special_tokens=True)  # each cut to its own limit, whatever its batch


def finite(path: str, ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """A logits processor, once it has the paraphraser's path."""
    if not logits.amax(-1).isfinite().all():
        raise TracemarkError(
            f"the paraphraser {path} gave NaN or infinite logits. Check its weights, or set attack.dtype=float32"
        )
    return logits


def _loader(config: Any) -> Any:
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
