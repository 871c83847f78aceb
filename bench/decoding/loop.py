"""The denoising loop: predict, propose, select, commit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from bench.decoding.prediction import Prediction, require_finite
from bench.decoding.proposal import position_reward, rank, sample
from bench.decoding.settings import Decoding, Length, Slot
from bench.decoding.steering import Steering, Step
from bench.errors import TracemarkError
from bench.hashing import generator
from bench.models.base import Denoiser


@torch.inference_mode()
def decode(
    denoiser: Denoiser,
    prompts: Sequence[Sequence[int]],
    ids: Sequence[str],
    length: Length,
    decoding: Decoding,
    seed: int = 0,
    steering: Steering | None = None,
    record: bool = False,
    on_step: Callable[[], object] = lambda: None,
) -> dict[str, np.ndarray]:
    """Decode one batch of templated prompts. A row's randomness comes from `seed` and its id.

    Returns `token_ids`, `commit_step` and `token_logprob`, each [B, L], and with `record` also
    `confidence` [B, T, L]. Probabilities are the model's own, after guidance and before any
    temperature, penalty or watermark.
    """
    schedule = length.schedule()
    steering = steering or Steering()
    check_lookahead(steering.lookahead, length)
    canvas = _Canvas(denoiser, prompts, length.tokens, decoding.effective(), steering)
    streams = [generator("decode", seed, name) for name in ids]
    confidence = []
    for number, slot in enumerate(schedule):
        uniform = np.stack([stream.random((2, length.tokens)) for stream in streams])
        step = canvas.predict(slot)
        log_probs = step.prediction.log_probs(step.positions) if slot.commits else None
        if record:
            confidence.append(_confidence(step, log_probs))
        if log_probs is not None:
            canvas.advance(step, log_probs, torch.from_numpy(uniform).to(denoiser.device), slot, number)
        on_step()
    require_finite(canvas.token_logprob)
    result = {
        "token_ids": canvas.answer.int(),
        "commit_step": canvas.commit_step.int(),
        "token_logprob": canvas.token_logprob,
    }
    if record:
        result["confidence"] = torch.stack(confidence, dim=1)
        require_finite(result["confidence"])
    return {name: value.cpu().numpy() for name, value in result.items()}


def check_lookahead(lookahead: int, length: Length) -> None:
    if lookahead > 1 and any(slot.commits > 1 for slot in length.schedule()):
        raise TracemarkError("watermark.lookahead needs one token per step. Set length.steps to length.tokens")


def _where(mask: Tensor) -> Tensor:
    """Column indices of a mask that is true equally often in each row."""
    return mask.nonzero()[:, 1].view(len(mask), int(mask[0].sum()))


def _confidence(step: Step, log_probs: Tensor | None) -> Tensor:
    """The largest probability at every answer position, reusing those already computed."""
    row = torch.zeros_like(step.decoded, dtype=torch.float32)
    unknown = torch.ones_like(step.decoded)
    if log_probs is not None:
        row.scatter_(1, step.positions, log_probs.amax(-1).exp())
        unknown.scatter_(1, step.positions, False)
    rest = _where(unknown)
    return row.scatter_(1, rest, step.prediction.top(rest)[0]) if rest.numel() else row


class _Canvas:
    """A batch being decoded. What is masked is tracked by position, never read from the ids."""

    def __init__(
        self,
        denoiser: Denoiser,
        prompts: Sequence[Sequence[int]],
        tokens: int,
        decoding: Decoding,
        steering: Steering,
    ) -> None:
        codec = denoiser.codec
        self.denoiser, self.decoding, self.steering, self.tokens = denoiser, decoding, steering, tokens
        self.ids, self.attention = denoiser.pad(prompts, torch.full((len(prompts), tokens), codec.mask_id))
        self.answer = self.ids[:, -tokens:]  # a view: commits land in `ids`
        self.commit_step = torch.full_like(self.answer, -1)
        self.token_logprob = torch.zeros_like(self.answer, dtype=torch.float32)
        self.end_ids = torch.tensor(codec.end_ids, device=denoiser.device)
        self.barred_ids = torch.tensor(codec.barred_ids, device=denoiser.device)
        self.prediction: Prediction | None = None  # kept for as long as it is true of `ids`

    def predict(self, slot: Slot) -> Step:
        if self.prediction is None:
            self.prediction = self._run(self.ids, self.attention)
        decoded = self.commit_step >= 0
        positions = _where(~decoded[:, slot.start : slot.stop]) + slot.start
        return Step(self.answer, decoded, positions, self.prediction, slot.stop, self.decoding.temperature)

    def advance(self, step: Step, log_probs: Tensor, uniform: Tensor, slot: Slot, number: int) -> None:
        for_token, for_order = (draw.gather(1, step.positions) for draw in uniform.unbind(1))
        steered = self._adjust(step, log_probs)
        reward = position_reward(self.decoding.order, steered, step.positions, for_order)
        steered[..., self.denoiser.codec.size :] = -torch.inf  # the head may be wider than the tokenizer
        steered[..., self.barred_ids] = -torch.inf
        candidates = sample(steered, for_token, self.decoding, partial(self.steering.noise, step))
        own, confidence = (each.gather(-1, candidates[..., None]).squeeze(-1) for each in (log_probs, steered))
        reward = confidence if reward is None else reward

        early = torch.ones_like(candidates)
        if self.decoding.eos == "last":
            early = (~torch.isin(candidates, self.end_ids)).long()
        order = rank(early, reward)
        tier = self.steering.favour(step, candidates, confidence.gather(1, order[:, :1]) - confidence)
        if tier is not None:
            order = rank(early, tier, reward)
        chosen, self.prediction = order[:, : slot.commits], None
        if tier is not None and self.steering.lookahead > 1 and order.shape[1] > 1:
            chosen, self.prediction = self._look_ahead(step, candidates, order, [early, tier])

        positions = step.positions.gather(1, chosen)
        self.answer.scatter_(1, positions, candidates.gather(1, chosen))
        self.token_logprob.scatter_(1, positions, own.gather(1, chosen))
        self.commit_step.scatter_(1, positions, number)

    def _adjust(self, step: Step, log_probs: Tensor) -> Tensor:
        """The distribution that candidates and rewards come from."""
        bias = self.steering.bias(step, log_probs)
        penalty = torch.inf if self.decoding.eos == "ban" else self.decoding.eos_penalty
        if bias is None and not penalty and not self.decoding.repeat_penalty:
            return log_probs
        penalties = torch.zeros_like(log_probs[:, 0])  # [B, V]
        penalties.scatter_add_(1, step.answer, step.decoded * self.decoding.repeat_penalty)
        penalties[:, self.end_ids] = penalty
        adjusted = log_probs - penalties[:, None]
        return (adjusted if bias is None else adjusted + bias).log_softmax(-1)

    def _look_ahead(
        self, step: Step, candidates: Tensor, order: Tensor, tiers: list[Tensor]
    ) -> tuple[Tensor, Prediction]:
        """Try the best favoured candidates, and keep the one that leaves most favoured argmaxes.

        All branches run as one batch, and the winner's pass serves the next step.
        """
        options = order[:, : self.steering.lookahead]  # [B, K]
        early, tier = (each.gather(1, options) for each in tiers)
        tried = (tier > 0) & (tier == tier[:, :1]) & (early == early[:, :1])
        tried[:, 0] = True
        rows, columns = tried.nonzero().unbind(1)
        slots = options[rows, columns][:, None]
        position = step.positions[rows].gather(1, slots)

        ids = self.ids[rows]
        answer = ids[:, -self.tokens :].scatter_(1, position, candidates[rows].gather(1, slots))
        others = step.positions[rows][step.positions[rows] != position].view(len(rows), -1)
        future = self._run(ids, self.attention[rows])
        guesses = future.top(others)[1]
        decoded = step.decoded[rows].scatter(1, position, True)
        branch = replace(step, answer=answer, decoded=decoded, positions=others, prediction=future)
        favoured = self.steering.favour(branch, guesses, torch.zeros_like(guesses, dtype=torch.float32))
        assert favoured is not None
        counted = (favoured > 0) & ~torch.isin(guesses, torch.cat([self.end_ids, self.barred_ids]))

        counts, branch_of = torch.full_like(options, -1), torch.zeros_like(options)
        counts[rows, columns] = counted.sum(1)
        branch_of[rows, columns] = torch.arange(len(rows), device=rows.device)
        winner = rank(counts)[:, :1]  # ties go to the higher reward
        states = future.states[branch_of.gather(1, winner)[:, 0]]
        return options.gather(1, winner), replace(future, states=states)

    def _run(self, ids: Tensor, attention: Tensor) -> Prediction:
        return Prediction.of(self.denoiser, ids, attention, self.tokens, self.decoding.guidance)
