"""Perplexity under a causal language model, of each answer given its prompt."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch.nn.functional import cross_entropy

from tracemark.bench.auxiliary_model import AuxiliaryModel
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.bench.models import hub, tiny
from tracemark.bench.settings import Dtype, Settings
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.store.collection import Batches
from tracemark.bench.workspace import Workspace

VERSION = 1
SPACING_VERSION = 2  # for tokenizers that put a space before a text


class PerplexityModel(Settings):
    """A causal language model. It reads text, so its tokenizer need not be the generator's."""

    path: str | None
    """The perplexity model: a causal language model's hub id or folder. None leaves perplexity out."""
    revision: str | None = None
    """Its branch, tag or commit on the hub."""
    dtype: Dtype = "float32"
    """The precision in which it runs."""
    separator: str = ""
    """Put between prompt and answer, for answers that do not continue their prompt's sentence."""
    batch_size: PositiveInt = 8
    """How many texts it reads at a time."""

    def fetch(self, workspace: Workspace) -> None:
        """So that a model which is gated, or too large, is found out before hours of decoding."""
        if self.path:
            _ = AuxiliaryModel(workspace, self.path, self.revision, self.dtype).numerics

    def losses(self, workspace: Workspace, prompts: Sequence[str], answers: Sequence[str]) -> Arrays:
        """Each answer's summed negative log-likelihood (`loss`) and its number of `tokens`."""
        assert self.path is not None
        model = AuxiliaryModel(workspace, self.path, self.revision, self.dtype)
        numerics = model.numerics
        spacing = self.path != tiny.PATH and _adds_space(hub.locate(self.path, self.revision).resolve())
        pairs = [(prompt + self.separator, answer) for prompt, answer in zip(prompts, answers, strict=True)]

        def compute(missing: list[int]) -> Batches:
            from transformers import AutoModelForCausalLM

            network, tokenizer = model.load(lambda config: AutoModelForCausalLM)
            context = getattr(network.config.get_text_config(), "max_position_embeddings", 1 << 30)

            def work(batch: list[int]) -> Arrays:
                found = _losses(network, [_encode(tokenizer, *pairs[i], context, spacing) for i in batch])
                if not np.isfinite(found["loss"]).all():
                    raise TracemarkError(
                        f"the perplexity model {self.path} gave NaN or infinite logits in {numerics['dtype']}. "
                        "Check its weights, or set judge.dtype=float32"
                    )
                workspace.cost.judge_passes += len(batch)
                return found

            lengths = [len(prompt + answer) for prompt, answer in pairs]
            return workspace.in_batches("perplexity", missing, lengths, work, size=self.batch_size)

        stage = workspace.store.stage("judge", {"version": SPACING_VERSION if spacing else VERSION, **numerics})
        return stage.collect([digest(pair) for pair in pairs], compute)


def _ids(tokenizer: Any, *texts: str) -> list[list[int]]:
    return tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True)["input_ids"]


@cache
def _adds_space(folder: Path) -> bool:
    """Whether a word at a text's start gets other tokens than after a line break, as in sentencepiece."""
    alone, line_break, joined = _ids(hub.load_tokenizer(folder), "a", "\n", "\na")
    return joined[: len(line_break)] == line_break and joined[len(line_break) :] != alone


def _encode(tokenizer: Any, prompt: str, answer: str, context: int, spacing: bool) -> tuple[list[int], list[int]]:
    """Apart, so that no token spans the boundary. A prompt that does not fit loses its start."""
    before, after = _ids(tokenizer, prompt, answer)
    if spacing:
        line_break, joined = _ids(tokenizer, "\n", "\n" + answer)
        after = joined[len(line_break) :] if joined[: len(line_break)] == line_break else after
    if len(after) >= context:
        raise TracemarkError(
            f"an answer of {len(after)} tokens exceeds the perplexity model's context. Choose another judge.path"
        )
    start = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
    return start + before[max(0, len(start) + len(before) + len(after) - context) :], after


@torch.inference_mode()
def _losses(network: Any, pairs: Sequence[tuple[list[int], list[int]]]) -> Arrays:
    rows = [torch.tensor(prompt + answer) for prompt, answer in pairs]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(network.device)
    logits = network(input_ids=ids, use_cache=False).logits  # causal, so padding on the right is never seen
    losses = []
    for row, (prompt, answer) in enumerate(pairs):
        start, stop = len(prompt), len(prompt) + len(answer)
        losses.append(cross_entropy(logits[row, start - 1 : stop - 1].float(), ids[row, start:stop], reduction="sum"))
    tokens = np.array([len(answer) for _, answer in pairs])
    return {"loss": torch.stack(losses).cpu().double().numpy(), "tokens": tokens}
