"""Text only: each candidate's lower bound on log p(answer | prompt), as LLaDA estimates it."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import PositiveInt
from torch.nn.functional import cross_entropy

from tracemark.bench.attribution.base import Candidate, Fitted, Scorer
from tracemark.bench.attribution.features import Feature
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest, generator
from tracemark.bench.models.base import Denoiser, Model
from tracemark.bench.models.reader import HEAD_ROWS, require_finite
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.store.collection import Batches
from tracemark.bench.workspace import Workspace


class Likelihood(Scorer):
    """Each candidate's lower bound on the text's log-likelihood, as LLaDA estimates it. It needs their weights.

    The masks come from the text, so candidates that tokenise it alike get the same ones.
    """

    kind = "likelihood"
    access = "text"
    runs_models = True
    draws: PositiveInt = 128
    """How many random maskings the bound is averaged over."""

    def check_sources(self, models: Sequence[Model], drafts: bool = False) -> None:
        for model in models:
            if model.uniform_noise:
                raise TracemarkError(
                    f"attribution=likelihood bounds a text's probability by masking it, and {model.name} has no "
                    "masks. Use attribution=kernel, or bag_of_tokens for the text alone"
                )

    def arrays_read(self, feature: Feature) -> tuple[str, ...]:
        return ("prompt", "text")

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Workspace | None) -> Fitted:
        shared = workspace or Workspace()

        def score(observed: Trajectories) -> np.ndarray:
            prompts, texts = (observed.need(name, self.kind).tolist() for name in ("prompt", "text"))
            models = (candidate.model for candidate in candidates if candidate.model)
            return np.stack([likelihood_bound(shared, model, prompts, texts, self.draws) for model in models], axis=1)

        return Fitted(score)


def draw_masks(length: int, draws: int, stream: np.random.Generator) -> np.ndarray:
    """[draws, length]. Each draw's count is uniform on 1..length; together they are evenly spaced."""
    counts = ((stream.random() + np.arange(draws)) * length / draws).astype(int) + 1
    return stream.random((draws, length)).argsort(1) < counts[:, None]


def likelihood_bound(
    workspace: Workspace, model: Model, prompts: Sequence[str], texts: Sequence[str], draws: int
) -> np.ndarray:
    """The Monte-Carlo bound in nats for each text; NaN for an empty one."""
    pairs = [(model.codec.template(p), model.codec.encode(t)) for p, t in zip(prompts, texts, strict=True)]
    scored = [index for index, (_, answer) in enumerate(pairs) if answer]
    lengths = [len(pairs[index][0]) + len(pairs[index][1]) for index in scored]
    if max(lengths, default=0) > model.codec.context:
        raise TracemarkError(f"a response of {max(lengths)} tokens with its prompt exceeds {model.name}'s context")

    def compute(missing: list[int]) -> Batches:
        denoiser = workspace.denoiser(model)

        def work(batch: list[int]) -> Arrays:
            rows = [scored[item] for item in batch]
            masks = [draw_masks(len(pairs[i][1]), draws, generator("likelihood", prompts[i], texts[i])) for i in rows]
            terms = [_term(denoiser, [pairs[i] for i in rows], each) for each in zip(*masks, strict=True)]
            return {"bound": np.mean(terms, axis=0)}

        size = workspace.reading_size(model, len(lengths), max(lengths), 16)
        return workspace.in_batches(f"likelihood under {model.name}", missing, lengths, work, size=size)

    bounds = np.full(len(pairs), np.nan)
    if scored:
        identity = {"version": Likelihood.version, **workspace.inference(model), "draws": draws}
        keys = [digest([prompts[index], texts[index]]) for index in scored]
        bounds[scored] = workspace.store.stage("likelihood", identity).collect(keys, compute)["bound"]
    return bounds


@torch.inference_mode()
def _term(denoiser: Denoiser, pairs: Sequence[tuple[list[int], list[int]]], masks: Sequence[np.ndarray]) -> np.ndarray:
    """One draw for each pair: L / k times the summed log-probability of its k masked tokens."""
    ids, attention = denoiser.pad([prompt + answer for prompt, answer in pairs], torch.empty(len(pairs), 0).long())
    masked = torch.from_numpy(np.stack([np.pad(mask, (ids.shape[1] - len(mask), 0)) for mask in masks])).to(ids.device)
    noisy, attention, chosen = denoiser.noised(ids, attention, masked)
    states = denoiser.hidden(noisy, attention)[chosen]
    chunks = zip(states.split(HEAD_ROWS), ids[masked].split(HEAD_ROWS), strict=True)
    losses = torch.cat([cross_entropy(denoiser.logits(rows), truth, reduction="none") for rows, truth in chunks])
    require_finite(losses)
    per_pair = losses.cpu().double().split([int(mask.sum()) for mask in masks])
    return np.array([-each.mean().item() * len(mask) for each, mask in zip(per_pair, masks, strict=True)])
