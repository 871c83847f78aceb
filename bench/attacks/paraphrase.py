"""Paraphrase by a language model: any causal or encoder-decoder checkpoint."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import PositiveFloat

from bench.attacks.base import Attack, Means, stored
from bench.models import hub, tiny


class Paraphrase(Attack):
    """Greedy, so it needs no seed. A weak model may copy or drift: read `meaning_kept` and `tokens_kept`."""

    kind = "paraphrase"
    path: str
    revision: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    instruction: str = "Paraphrase the following passage.\n\n"
    growth: PositiveFloat = 1.5
    """The paraphrase may be this many times as long as the text."""

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        folder = tiny.judge_folder() if self.path == tiny.PATH else hub.locate(self.path, self.revision)
        numerics = {"model": hub.fingerprint(folder), "dtype": self.dtype, "device": means.workspace.device.type}

        def rewrite(batch: list[str]) -> list[str]:
            load = partial(self._load, folder, means.workspace.device)
            means.workspace.cost.paraphrases += len(batch)
            return self._generate(*means.workspace.resident(["paraphraser", numerics], load), batch)

        return stored(self.identity() | numerics | {"path": None, "revision": None}, texts, means, rewrite)

    def _load(self, folder: Path, device: torch.device) -> tuple[Any, Any]:
        from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

        two_sided = AutoConfig.from_pretrained(folder, trust_remote_code=False).is_encoder_decoder
        loader = AutoModelForSeq2SeqLM if two_sided else AutoModelForCausalLM
        network = hub.load_network(loader, folder, dtype=getattr(torch, self.dtype), device_map=device)
        tokenizer = hub.load_tokenizer(folder)
        tokenizer.padding_side = "right" if two_sided else "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return network, tokenizer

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
            max_new_tokens=max(limits),
            pad_token_id=tokenizer.pad_token_id,
        )
        start = 1 if network.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        rows = [row[start : start + limit] for row, limit in zip(output.tolist(), limits, strict=True)]
        return tokenizer.batch_decode(rows, skip_special_tokens=True)  # each cut to its own limit, whatever its batch
