"""DIPPER (arXiv 2303.13408): a T5 that paraphrases a few sentences at a time, under two controls."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from tracemark.bench.attacks.base import Attack, Means, stored
from tracemark.bench.attacks.paraphrase import finite
from tracemark.bench.auxiliary_model import AuxiliaryModel
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.models import tiny
from tracemark.bench.settings import Dtype
from tracemark.bench.words import sentences
from tracemark.bench.workspace import Workspace

Diversity = Annotated[int, Field(ge=0, le=100)]
T5 = "google-t5/t5-small"  # every size has the same vocabulary, which DIPPER's authors load apart from its weights
TRAINED_STEP = 20
SPARE_TOKENS = 8  # so that a very short passage can be said another way


class Dipper(Attack):
    """Paraphrases with DIPPER, a few sentences at a time, with the paraphrase so far as their context.

    The attacker has no prompt to start that context with.
    """

    kind = "dipper"
    runs_model = True
    path: str
    """The attacking model's hub id or folder."""
    revision: str | None = None
    """Its branch, tag or commit on the hub."""
    dtype: Dtype = "float32"
    """The precision in which it runs."""
    lexical: Diversity = 40
    """How much the words change. DIPPER's authors use multiples of 20, and any other value gets a notice."""
    order: Diversity = 0
    """How much their order changes, on the same scale."""
    sentences: PositiveInt = 3
    """How many are paraphrased at a time."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = 0.75
    """Nucleus sampling, seeded by `seed` and the text. None is greedy."""
    growth: PositiveFloat = 2.0
    """A passage's paraphrase stops at this many times its tokens, plus 8."""

    @model_validator(mode="after")
    def _say_untrained_codes(self) -> Self:
        for name in ("lexical", "order"):
            if (value := getattr(self, name)) % TRAINED_STEP:
                notice(
                    f"attack.{name}={value} is given to DIPPER as it is, but its authors use only 0, 20, 40, 60, 80 "
                    "and 100"
                )
        return self

    @property
    def label(self) -> str:
        return f"dipper_order{self.order}" if self.order else "dipper"

    @property
    def amount(self) -> float:
        return self.lexical

    def fetch(self, workspace: Workspace) -> None:
        _ = self._model(workspace).numerics

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        model = self._model(means.workspace)
        identity = self.identity() | model.numerics | {"path": None, "revision": None}
        identity["seed"] = means.seed if self.top_p else None
        return stored(identity, texts, means, partial(self._rewrite, model, means), model, self.growth)

    def _model(self, workspace: Workspace) -> AuxiliaryModel:
        path = str(tiny.seq2seq_folder()) if self.path == tiny.PATH else self.path
        return AuxiliaryModel(workspace, path, self.revision, self.dtype, spare_tokenizer=T5, pickled=True)

    def _prompt(self, before: Sequence[str], passage: str) -> str:
        """The model's codes are similarities: 100 less the diversity."""
        codes = f"lexical = {100 - self.lexical}, order = {100 - self.order}"
        return " ".join([codes, *before, "<sent>", passage, "</sent>"])

    def _passages(self, text: str) -> list[str]:
        each = sentences(" ".join(text.split()))[1::2]
        return [" ".join(each[start : start + self.sentences]) for start in range(0, len(each), self.sentences)]

    def _rewrite(self, model: AuxiliaryModel, means: Means, texts: list[str]) -> list[str]:
        network, tokenizer = model.load(self._loader)
        passages, streams = list(map(self._passages, texts)), list(map(means.stream, texts))
        written: list[list[str]] = [[] for _ in texts]
        for turn in range(max(map(len, passages))):
            rows = [row for row, own in enumerate(passages) if turn < len(own)]
            lengths = map(len, tokenizer([passages[row][turn] for row in rows], add_special_tokens=False)["input_ids"])
            limits = [int(self.growth * length) + SPARE_TOKENS for length in lengths]
            prompts = [self._prompt(written[row], passages[row][turn]) for row in rows]
            draws = [streams[row].random(limit) for row, limit in zip(rows, limits, strict=True)]
            for row, said in zip(rows, self._generate(network, tokenizer, prompts, draws), strict=True):
                written[row] += said.split()
        means.workspace.cost.paraphrases += len(texts)
        return [" ".join(each) for each in written]

    @torch.inference_mode()
    def _generate(self, network: Any, tokenizer: Any, prompts: list[str], draws: list[np.ndarray]) -> list[str]:
        """`draws` has a uniform number for each token that a row may write, so its batch cannot change it."""
        inputs = tokenizer(prompts, padding=True, padding_side="right", return_tensors="pt").to(network.device)
        uniform = torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, draws)), batch_first=True).float()

        def choose(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            logits = finite(self.path, ids, logits)
            return _nucleus(logits, self.top_p, uniform[:, ids.shape[1] - 1]) if self.top_p else logits

        output = network.generate(
            input_ids=inputs["input_ids"],
            attention_mask=inputs["attention_mask"],
            do_sample=False,
            num_beams=1,
            logits_processor=[choose],
            max_new_tokens=uniform.shape[1],
        )
        rows = [row[1 : 1 + len(own)] for row, own in zip(output.tolist(), draws, strict=True)]
        return tokenizer.batch_decode(rows, skip_special_tokens=True)

    def _loader(self, config: Any) -> Any:
        from transformers import AutoModelForSeq2SeqLM

        if not config.is_encoder_decoder:
            raise TracemarkError(
                f"attack.path={self.path} is not an encoder-decoder model, which DIPPER needs. Use attack=paraphrase"
            )
        return AutoModelForSeq2SeqLM


def _nucleus(logits: torch.Tensor, top_p: float, uniform: torch.Tensor) -> torch.Tensor:
    """Logits that leave each row only the token which its number draws from the nucleus."""
    chances, tokens = logits.float().softmax(-1).sort(descending=True, stable=True)
    reached = (chances * (chances.cumsum(-1) - chances < top_p)).cumsum(-1)
    place = (reached < uniform.to(logits.device)[:, None] * reached[:, -1:]).sum(-1, keepdim=True)
    return torch.full_like(logits, -torch.inf).scatter(1, tokens.gather(1, place), 0.0)
