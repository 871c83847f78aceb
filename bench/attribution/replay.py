"""Replay: feed an observed trajectory through each candidate, and score the agreement.

A step's confidences depend only on the tokens committed before it, however they were chosen.
So replay holds under sampled decoding, and needs neither the seed nor the sampler's settings.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveInt

from bench.attribution.base import Candidate, Fitted, Scorer
from bench.attribution.features import Feature
from bench.attribution.trajectories import PROMPT_PAD, Trajectories
from bench.errors import TracemarkError
from bench.hashing import digest
from bench.models.base import Denoiser, Model
from bench.models.reader import require_finite
from bench.store import Arrays, Batches
from bench.workspace import Workspace

RULED_OUT = -1000.0  # below any score that a pass can give in practice


class Replay(Scorer):
    kind = "replay"
    access = "replay"
    runs_models = True
    steps: PositiveInt | None = None
    """Replay only so many steps, evenly spread. None replays them all."""
    statistic: Literal["confidence", "likelihood"] = "confidence"
    """Minus the mean gap between observed and replayed confidence, or the commits' mean log-probability."""

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Workspace | None) -> Fitted:
        shared = workspace or Workspace()
        models = [candidate.model for candidate in candidates if candidate.model]
        note = None
        if len({model.codec.fingerprint for model in models}) > 1:
            note = "the candidates' tokenizers differ, and one that cannot read the ids is ruled out unrun"
        return Fitted(lambda observed: np.stack([self._score(shared, m, observed) for m in models], axis=1), note)

    def _score(self, workspace: Workspace, model: Model, observed: Trajectories) -> np.ndarray:
        if observed.settings.get("tokenizer", model.codec.fingerprint) != model.codec.fingerprint:
            return np.full(len(observed), RULED_OUT)
        total = observed.shape[0]
        count = min(self.steps or total, total)
        scores, commits = np.zeros(len(observed)), np.zeros(len(observed))
        for step in (2 * np.arange(count) + 1) * total // (2 * count):
            replayed = replay_step(workspace, model, observed, int(step))
            if self.statistic == "confidence":
                scores -= np.abs(replayed["confidence"] - observed.confidence[:, step]).mean(1) / count
            else:
                now = observed.commit_step == step
                scores += (replayed["logprob"] * now).sum(1)
                commits += now.sum(1)
        return scores if self.statistic == "confidence" else scores / np.where(commits > 0, commits, np.nan)


def replay_step(workspace: Workspace, model: Model, observed: Trajectories, step: int) -> Arrays:
    """[N, L] `confidence`, and `logprob` of the final tokens, as `model` sees the canvas before `step`."""
    prompts = [row[row != PROMPT_PAD].astype(int).tolist() for row in observed.need("prompt_ids", "replay")]
    tokens = observed.need("token_ids", "replay").astype(np.int64)
    ids = np.concatenate([tokens.ravel(), *prompts])
    if ids.min() < 0 or ids.max() >= model.codec.size:
        raise TracemarkError(f"{observed.source} holds token ids outside {model.name}'s vocabulary")
    if max(map(len, prompts)) + tokens.shape[1] > model.codec.context:
        raise TracemarkError(f"{observed.source} holds sequences longer than {model.name}'s context")
    canvas = np.where(observed.commit_step < step, tokens, model.codec.mask_id)
    guidance = observed.settings.get("decoding", {}).get("guidance", 0.0)

    def compute(missing: list[int]) -> Batches:
        denoiser = workspace.denoiser(model)

        def work(batch: list[int]) -> Arrays:
            return _pass(denoiser, [prompts[i] for i in batch], canvas[batch], tokens[batch], guidance)

        return workspace.in_batches(f"replay step {step} on {model.name}", missing, list(map(len, prompts)), work)

    identity = {
        "version": Replay.version,
        **workspace.inference(model),
        "guidance": guidance,
        "tokens": tokens.shape[1],
    }
    keys = [digest(item) for item in zip(prompts, canvas.tolist(), tokens.tolist(), strict=True)]
    return workspace.store.stage("replay", identity).collect(keys, compute)


@torch.inference_mode()
def _pass(
    denoiser: Denoiser, prompts: list[list[int]], canvas: np.ndarray, tokens: np.ndarray, guidance: float
) -> Arrays:
    length = canvas.shape[1]
    ids, attention = denoiser.pad(prompts, torch.from_numpy(canvas))
    prediction = denoiser.reader(attention, length, guidance).read(ids)
    final = torch.from_numpy(tokens).to(denoiser.device)
    confidence, logprob = (
        torch.empty_like(final, dtype=torch.float32),
        torch.empty_like(final, dtype=torch.float32),
    )
    for columns in torch.arange(length, device=denoiser.device).split(16):
        log_probs = prediction.log_probs(columns.expand(len(final), -1))
        confidence[:, columns] = log_probs.amax(-1).exp()
        logprob[:, columns] = log_probs.gather(-1, final[:, columns, None]).squeeze(-1)
    require_finite(logprob)
    return {"confidence": confidence.cpu().numpy(), "logprob": logprob.cpu().numpy()}
