"""Masked-LM rewriting: hide a share of the tokens, and let another model fill them differently."""

from collections.abc import Sequence
from functools import partial

import torch

from tracemark.bench.attacks.base import Attack, Means, Rate, stored
from tracemark.bench.attacks.edits import choose
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models import tiny
from tracemark.bench.models.base import Model
from tracemark.bench.models.masked_lm import MaskedLM
from tracemark.bench.workspace import Workspace


class Rewrite(Attack):
    """Hides some tokens, and has a masked LM fill each with the likeliest other token, all in one pass."""

    kind = "rewrite"
    runs_model = True
    path: str
    """The attacking model's hub id or folder."""
    rate: Rate = 0.2
    """The share of the tokens that is replaced."""

    @property
    def amount(self) -> float:
        return self.rate

    def fetch(self, workspace: Workspace) -> None:
        workspace.numerics(self._model())

    def _model(self) -> Model:
        return tiny.Tiny(name=self.path) if self.path == tiny.PATH else MaskedLM(name=self.path, path=self.path)

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        model = self._model()
        identity = self.identity() | means.workspace.numerics(model) | {"path": None, "seed": means.seed}
        return stored(identity | model.codec.barring, texts, means, partial(self._fill, model, means), filler=model)

    @torch.inference_mode()
    def _fill(self, model: Model, means: Means, texts: list[str]) -> list[str]:
        denoiser, codec = means.workspace.denoiser(model), model.codec
        rows = [codec.template(text) for text in texts]
        if max(map(len, rows)) >= codec.context:
            raise TracemarkError(
                f"a text exceeds the context of attack.path={self.path}. Choose a model with a longer context"
            )
        ids, attention = denoiser.pad(rows, torch.full((len(rows), 1), codec.end_ids[0]))
        hidden = torch.zeros_like(ids, dtype=torch.bool)
        for number, (text, row) in enumerate(zip(texts, rows, strict=True)):
            places = choose(len(row) - 1, self.rate, means.stream(text))
            hidden[number, [place - len(row) for place in places]] = True
        logits = denoiser.logits(denoiser.hidden(ids.masked_fill(hidden, codec.mask_id), attention)[hidden])
        if not logits.isfinite().all():
            raise TracemarkError(f"attack.path={self.path} gave NaN or infinite logits. Check its weights")
        logits[:, [*codec.barred_ids, *codec.end_ids]] = -torch.inf
        ids[hidden] = logits.scatter(1, ids[hidden][:, None], -torch.inf)[:, : codec.size].argmax(-1)
        return [codec.spell(ids[number, -len(row) : -1].tolist()) for number, row in enumerate(rows)]
