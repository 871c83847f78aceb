"""Replay: feed an observed trajectory through each candidate, and score the agreement.

A step's confidences depend only on the tokens unmasked before it, however they were chosen.
So replay holds under sampled decoding, and needs neither the seed nor the sampler's settings.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import PositiveInt

from tracemark.bench.attribution.base import Candidate, Fitted, Scorer
from tracemark.bench.attribution.features import Feature
from tracemark.bench.attribution.trajectories import PROMPT_PAD, Trajectories
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.bench.models.base import Denoiser, Model
from tracemark.bench.models.block_causal import counted_from
from tracemark.bench.models.reader import require_finite
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.store.collection import Batches
from tracemark.bench.workspace import Workspace

HEAD_COLUMNS = 16  # positions whose logits are held at once
RULED_OUT = -1000.0  # below any score that a pass can give in practice


class Replay(Scorer):
    """Feeds the trajectory through each candidate, and scores how the confidences agree. It needs their weights."""

    kind = "replay"
    access = "replay"
    runs_models = True
    steps: PositiveInt | None = None
    """Replay only so many steps, evenly spread. None replays them all."""
    statistic: Literal["confidence", "likelihood"] = "confidence"
    """Minus the mean gap between observed and replayed confidence, or the unmasked tokens' mean log-probability."""

    def check_sources(self, models: Sequence[Model], drafts: bool = False) -> None:
        if drafts:
            raise TracemarkError(
                "attribution=replay needs what the model read at each step, and drafts do not show it: the sampled "
                "tokens and the noise among them are not recorded. Use attribution=kernel"
            )
        for model in models:
            if model.uniform_noise:
                raise TracemarkError(
                    f"attribution=replay feeds masked canvases to each candidate, and {model.name} has no masks. "
                    "Use attribution=kernel"
                )

    def arrays_read(self, feature: Feature) -> tuple[str, ...]:
        canvases = ("prompt_ids", "token_ids", "commit_step")
        return (*canvases, "confidence") if self.statistic == "confidence" else canvases

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Workspace | None) -> Fitted:
        shared = workspace or Workspace()
        models = [candidate.model for candidate in candidates if candidate.model]
        note = None
        if len({model.codec.fingerprint for model in models}) > 1:
            note = (
                "the candidates' tokenizers differ, so a candidate that cannot read the token ids is ruled out "
                "without being run"
            )
        return Fitted(lambda observed: np.stack([self._score(shared, m, observed) for m in models], axis=1), note)

    def _score(self, workspace: Workspace, model: Model, observed: Trajectories) -> np.ndarray:
        self.check_sources([model], observed.redrafted)
        if observed.settings.get("tokenizer", model.codec.fingerprint) != model.codec.fingerprint:
            return np.full(len(observed), RULED_OUT)
        total, size = observed.shape
        totals = np.full(len(observed), total)
        if observed.block_start is not None:  # each trajectory has its own number of steps
            totals = (observed.block_start < size).sum(1)
        counts = np.minimum(self.steps or total, totals)
        scores, weights = np.zeros(len(observed)), np.zeros(len(observed))
        for number in range(counts.max()):
            rows = np.flatnonzero(number < counts)
            steps = (2 * number + 1) * totals[rows] // (2 * counts[rows])
            some = observed if len(rows) == len(observed) else observed[rows]
            state = state_at(some, steps, model.codec.mask_id)
            replayed = replay_step(workspace, model, some, state, f"{number + 1} of {counts.max()}")
            if self.statistic == "confidence":
                shown = some.need("confidence", self.kind)[np.arange(len(rows)), steps]
                gaps = np.abs(replayed["confidence"] - shown)
                scores[rows] -= gaps.mean(1, where=state.seen)
                weights[rows] += 1
            else:
                scores[rows] += (replayed["logprob"] * state.written).sum(1)
                weights[rows] += state.written.sum(1)
        return scores / np.where(weights > 0, weights, np.nan)


class StepState(NamedTuple):
    """One step of each trajectory. All but `canvas` are [N, L]."""

    canvas: np.ndarray
    """Before the step, with any overhang."""
    tokens: np.ndarray
    """Those that the step wrote, and elsewhere the final ones."""
    written: np.ndarray
    seen: np.ndarray
    """Where the step has a confidence."""


def state_at(observed: Trajectories, steps: np.ndarray, mask_id: int) -> StepState:
    tokens, commits = observed.need("token_ids", "replay").astype(np.int64), observed.need("commit_step", "replay")
    if observed.writes is None or observed.block_start is None:
        canvas = np.where(commits < steps[:, None], tokens, mask_id)
        return StepState(canvas, tokens, commits == steps[:, None], np.ones(tokens.shape, bool))
    (count, size), block = tokens.shape, observed.writes.shape[-1]
    before, during = np.full((count, size + block - 1), mask_id), np.full((count, size + block - 1), -1)
    rows, when, positions, written = observed.listed_writes()
    for array, wanted in ((before, when < steps[rows]), (during, when == steps[rows])):
        array[rows[wanted], positions[wanted]] = written[wanted]  # of two writes to one place, numpy keeps the later
    slots = np.arange(size) - observed.block_start[np.arange(count), steps, None]
    now = during[:, :size]
    return StepState(before, np.where(now >= 0, now, tokens), now >= 0, (slots >= 0) & (slots < block))


def replay_step(workspace: Workspace, model: Model, observed: Trajectories, state: StepState, label: str) -> Arrays:
    """[N, L] `confidence`, and `logprob` of the state's tokens, as `model` sees its canvas."""
    prompts = [row[row != PROMPT_PAD].astype(int).tolist() for row in observed.need("prompt_ids", "replay")]
    canvas, tokens = state.canvas, state.tokens
    ids = np.concatenate([tokens.ravel(), canvas.ravel(), *prompts])
    if ids.min() < 0 or ids.max() >= model.codec.size:
        raise TracemarkError(f"{observed.source} holds token ids outside {model.name}'s vocabulary")
    if max(map(len, prompts)) + tokens.shape[1] > model.codec.context:
        raise TracemarkError(f"{observed.source} holds sequences longer than {model.name}'s context")
    block = {} if observed.writes is None else {"block": observed.writes.shape[-1]}
    guidance = observed.settings.get("decoding", {}).get("guidance", 0.0)
    from_answer = observed.settings.get("decoding", {}).get("sampler") == "bd3lm"
    if from_answer:  # its last block has no overhang
        canvas = canvas[:, : tokens.shape[1]]

    def compute(missing: list[int]) -> Batches:
        denoiser = workspace.denoiser(model)
        denoiser = denoiser.in_blocks(block["block"]) if block else denoiser

        def work(batch: list[int]) -> Arrays:
            own = counted_from(denoiser, max(len(prompts[i]) for i in batch)) if from_answer else denoiser
            return _pass(own, [prompts[i] for i in batch], canvas[batch], tokens[batch], guidance)

        lengths = list(map(len, prompts))
        size = workspace.reading_size(model, len(prompts), max(lengths) + tokens.shape[1], HEAD_COLUMNS)
        return workspace.in_batches(f"replay step {label} on {model.name}", missing, lengths, work, size=size)

    identity = {
        "version": Replay.version,
        **workspace.inference(model),
        "guidance": guidance,
        "tokens": tokens.shape[1],
        **block,
        **({"from_answer": True} if from_answer else {}),
    }
    keys = [digest(item) for item in zip(prompts, canvas.tolist(), tokens.tolist(), strict=True)]
    return workspace.store.stage("replay", identity).collect(keys, compute)


@torch.inference_mode()
def _pass(
    denoiser: Denoiser, prompts: list[list[int]], canvas: np.ndarray, tokens: np.ndarray, guidance: float
) -> Arrays:
    ids, attention = denoiser.pad(prompts, torch.from_numpy(canvas))
    prediction = denoiser.reader(attention, canvas.shape[1], guidance).read(ids)
    final = torch.from_numpy(tokens).to(denoiser.device)
    confidence = torch.empty_like(final, dtype=torch.float32)
    logprob = torch.empty_like(confidence)
    for columns in torch.arange(tokens.shape[1], device=denoiser.device).split(HEAD_COLUMNS):
        log_probs = prediction.log_probs(columns.expand(len(final), -1))
        confidence[:, columns] = log_probs.amax(-1).exp()
        logprob[:, columns] = log_probs.gather(-1, final[:, columns, None]).squeeze(-1)
    require_finite(logprob)
    return {"confidence": confidence.cpu().numpy(), "logprob": logprob.cpu().numpy()}
