"""Checks of a model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.models.base import Model
from tracemark.bench.models.block_reader import BlockReader
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.checks.base import Check

SHORT, LONG = "The box", "A longer prompt, which makes the other one need some padding in a batch"


class ModelChecks:
    def __init__(self, model: Model, workspace: Workspace) -> None:
        self.model, self.workspace = model, workspace

    def all(self) -> dict[str, Check]:
        return {
            **({"lossless cache": self.exact_cache} if self.model.own_block and not self.model.uniform_noise else {}),
            "determinism": self.determinism,
            "batch invariance": self.batch_invariance,
            "attends both ways": self.bidirectional,
            "short input": self.short_input,
        }

    @torch.inference_mode()
    def first_logits(
        self, prompts: Sequence[str], last: str | None = None, block: int | None = None, whole: bool = False
    ) -> Tensor:
        """At the first prompt's first mask. `last` fills in the answer's last position.

        `whole` is the network's own pass, which training uses. A reader may leave the padding out.
        """
        denoiser, codec = self.workspace.denoiser(self.model), self.model.codec
        block = 4 if denoiser.uniform_noise else block  # its open block is the answer
        denoiser = denoiser.in_blocks(block) if block else denoiser
        answers = torch.full((len(prompts), 4), codec.mask_id)
        answers[:, -1] = codec.encode(last)[0] if last else codec.mask_id
        ids, attention = denoiser.pad([codec.template(prompt) for prompt in prompts], answers)
        if whole:
            return denoiser.logits(denoiser.hidden(ids, attention)[0, -4]).log_softmax(-1).clamp(min=-50)
        return denoiser.reader(attention, 4).read(ids).log_probs(torch.zeros_like(ids[:, :1]))[0, 0].clamp(min=-50)

    def determinism(self) -> str | None:
        same = torch.equal(self.first_logits([SHORT]), self.first_logits([SHORT]))
        return None if same else "Two passes differ. Turn off dropout and any other noise"

    def batch_invariance(self) -> str | None:
        alone = self.first_logits([SHORT])
        gap = max(float((alone - self.first_logits([SHORT, LONG], whole=each)).abs().mean()) for each in (False, True))
        if gap > self.tolerance:
            return (
                f"Padding moves log-probabilities by {gap:.2g}. Pass on the attention mask, and count positions by it"
            )
        return None

    def bidirectional(self) -> str | None:
        one_block = self.model.codec.context
        same = torch.equal(*(self.first_logits([SHORT], last, one_block) for last in (None, " the")))
        return "A later token changes no earlier prediction. Turn off causal attention" if same else None

    @torch.inference_mode()
    def exact_cache(self) -> str | None:
        denoiser, codec, size = self.workspace.denoiser(self.model), self.model.codec, self.model.own_block or 1
        ids, attention = denoiser.pad([codec.template(LONG)], torch.full((1, 3 * size), codec.mask_id))
        reader = BlockReader(denoiser, attention, 3 * size, size)
        for start in (0, size):
            reader.open(start, start + size)
            cached = reader.read(ids)
        second = torch.arange(size, 2 * size, device=ids.device)[None] - reader.tails[:, None]
        found, whole = (each.log_probs(second) for each in (cached, denoiser.reader(attention, 3 * size).read(ids)))
        if (gap := float((found.clamp(min=-50) - whole.clamp(min=-50)).abs().mean())) > self.tolerance:
            return f"Caching finished blocks moves log-probabilities by {gap:.2g}. A block must not see a later one"
        return None

    @property
    def tolerance(self) -> float:
        return 1e-3 if self.model.on(self.workspace.device).dtype == "float32" else 0.2

    def short_input(self) -> str | None:
        codec, block = self.model.codec, self.model.own_block
        sampler: Any = "diffusion_gemma" if self.model.uniform_noise else "sdar" if block else "llada"
        how = Length(tokens=1, block=block), Decoding(sampler=sampler)
        denoiser = self.workspace.denoiser(self.model)
        found = finish(decode_steps(denoiser, [codec.template("")], ["0"], *how))
        return None if 0 <= found["token_ids"][0, 0] < codec.size else "It generated a token that its tokenizer lacks"
