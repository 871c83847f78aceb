"""Perplexity under a causal language model, of each answer given its prompt."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch.nn.functional import cross_entropy

from bench.decoding.prediction import require_finite
from bench.errors import TracemarkError
from bench.hashing import digest
from bench.models import hub, tiny
from bench.progress import progress
from bench.settings import Settings
from bench.store import Arrays, Batches
from bench.workspace import Workspace

VERSION = 1


class Judge(Settings):
    """It reads text, so its tokenizer need not be the generator's."""

    path: str | None
    """A hub id or folder. None leaves perplexity out."""
    revision: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    separator: str = ""
    """Between prompt and answer, for answers that do not continue their prompt's sentence."""
    batch_size: PositiveInt = 8

    def folder(self) -> Path:
        assert self.path is not None
        return tiny.judge_folder() if self.path == tiny.PATH else hub.locate(self.path, self.revision)

    def losses(self, workspace: Workspace, prompts: Sequence[str], answers: Sequence[str]) -> Arrays:
        """Each answer's summed negative log-likelihood (`loss`) and its number of `tokens`."""
        folder = self.folder()
        numerics = {"model": hub.fingerprint(folder), "dtype": self.dtype, "device": workspace.device.type}
        pairs = [(prompt + self.separator, answer) for prompt, answer in zip(prompts, answers, strict=True)]

        def load() -> Any:
            from transformers import AutoModelForCausalLM

            network = hub.load_network(AutoModelForCausalLM, folder, dtype=getattr(torch, self.dtype))
            return network.to(workspace.device), hub.load_tokenizer(folder)

        def compute(missing: list[int]) -> Batches:
            network, tokenizer = workspace.resident(["judge", numerics], load)
            context = getattr(network.config.get_text_config(), "max_position_embeddings", 1 << 30)
            missing.sort(key=lambda index: -len("".join(pairs[index])))
            with progress("judge", len(missing), unit="texts") as bar:
                for start in range(0, len(missing), self.batch_size):
                    batch = missing[start : start + self.batch_size]
                    workspace.cost.judge_passes += len(batch)
                    yield batch, _losses(network, [_encode(tokenizer, *pairs[i], context) for i in batch])
                    bar.update(len(batch))

        stage = workspace.store.stage("judge", {"version": VERSION, **numerics})
        return stage.collect([digest(pair) for pair in pairs], compute)


def _encode(tokenizer: Any, prompt: str, answer: str, context: int) -> tuple[list[int], list[int]]:
    """Apart, so that no token spans the boundary. A prompt that does not fit loses its start."""
    before, after = tokenizer([prompt, answer], add_special_tokens=False, split_special_tokens=True)["input_ids"]
    if len(after) >= context:
        raise TracemarkError(f"an answer of {len(after)} tokens exceeds the judge's context. Choose another judge.path")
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
    require_finite(torch.stack(losses))
    return {
        "loss": torch.stack(losses).cpu().double().numpy(),
        "tokens": np.array([len(a) for _, a in pairs]),
    }
