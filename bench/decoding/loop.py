"""The denoising loop: predict, propose, select, commit.

On a fixed schedule and without lookahead, no step waits for the device.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from bench.decoding.prediction import Prediction, Predictor, require_finite
from bench.decoding.proposal import propose, rank
from bench.decoding.settings import Decoding, Length, Slot
from bench.decoding.steering import Steering, Step
from bench.hashing import generator
from bench.models.base import Denoiser
from bench.models.stack import Cache

Arrays = dict[str, np.ndarray]


def decode(
    denoiser: Denoiser,
    prompts: Sequence[Sequence[int]],
    ids: Sequence[str],
    length: Length,
    decoding: Decoding,
    seed: int = 0,
    steering: Steering | None = None,
    record: bool = False,
    on_step: Callable[[float], object] = lambda done: None,
) -> Arrays:
    """Decode one batch of templated prompts. A row's randomness comes from `seed` and its id.

    Returns `token_ids`, `commit_step` and `token_logprob`, each [B, L], and with `record` also
    `confidence` [B, T, L]. Probabilities are the model's own, after guidance and before any
    temperature, penalty or watermark.
    """
    steps = decode_steps(denoiser, prompts, ids, length, decoding, seed, steering, record)
    while True:
        try:
            on_step(next(steps))
        except StopIteration as end:
            return end.value


@torch.inference_mode()
def decode_steps(
    denoiser: Denoiser,
    prompts: Sequence[Sequence[int]],
    ids: Sequence[str],
    length: Length,
    decoding: Decoding,
    seed: int = 0,
    steering: Steering | None = None,
    record: bool = False,
) -> Generator[float, None, Arrays]:
    """`decode`, pausing after each step to yield the share that is done."""
    steering, decoding = steering or Steering(), decoding.effective()
    decoding.check(length, steering.lookahead, record)
    canvas = _Canvas(denoiser, prompts, length.tokens, decoding, steering, record)
    streams = [generator("decode", seed, name) for name in ids]
    confidence = []
    for slots in decoding.blocks(length):
        start, stop = slots[0].start, slots[0].stop
        # Drawn for the whole block, so that a row's numbers do not depend on when its batch finishes.
        draws = np.stack([stream.random((len(slots), 2, length.tokens))[..., start:stop] for stream in streams])
        uniform = torch.from_numpy(draws).to(denoiser.device)
        canvas.open(start, stop)
        for number, slot in enumerate(slots):
            moves = slot.commits != 0 and canvas.left > 0
            if moves or record:
                step = canvas.predict()
                log_probs = step.prediction.log_probs(step.positions) if moves else None
                if record:
                    confidence.append(_confidence(step, log_probs))
                if log_probs is not None:
                    canvas.advance(step, log_probs, uniform[canvas.rows, number], slot)
            canvas.tick()
            yield (stop - canvas.left) / length.tokens
            if decoding.threshold is not None and not canvas.left:
                break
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


def _first_false(flags: Tensor, count: int) -> Tensor:
    """The columns of each row's first `count` false flags; true ones fill up a row that has fewer."""
    return flags.to(torch.uint8).argsort(dim=1, stable=True)[:, :count]


def _among(tokens: Tensor, ids: Tensor) -> Tensor:
    return (tokens[..., None] == ids).any(-1)


def _confidence(step: Step, log_probs: Tensor | None) -> Tensor:
    """The largest probability at every answer position, reusing those already computed."""
    row, known = torch.zeros_like(step.decoded, dtype=torch.float32), torch.zeros_like(step.decoded)
    if log_probs is not None:
        row.scatter_(1, step.positions, log_probs.amax(-1).exp())
        known.scatter_(1, step.positions, True)
    rest = _first_false(known, row.shape[1] - (0 if log_probs is None else step.positions.shape[1]))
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
        record: bool,
    ) -> None:
        self.codec, self.decoding, self.steering = denoiser.codec, decoding, steering
        self.tokens, self.record = tokens, record
        self.ids, attention = denoiser.pad(prompts, torch.full((len(prompts), tokens), self.codec.mask_id))
        self.whole = Predictor(denoiser, attention, tokens, decoding.guidance, len(set(map(len, prompts))) > 1)
        self.answer = self.ids[:, -tokens:]  # a view: commits land in `ids`
        self.commit_step = torch.full_like(self.answer, -1)
        self.token_logprob = torch.zeros_like(self.answer, dtype=torch.float32)
        self.steps = torch.zeros_like(self.answer[:, :1])  # that each row has taken
        self.end_ids = torch.tensor(self.codec.end_ids, device=denoiser.device)
        self.barred_ids = torch.tensor(self.codec.barred_ids, device=denoiser.device)
        self.prediction: Prediction | None = None  # kept for as long as it is true of `ids`

    def open(self, start: int, stop: int) -> None:
        """Begin a block. Its first pass is a full one, which fills any cache."""
        self.start, self.stop, self.left = start, stop, stop - start
        self.stretch = (0, self.tokens) if self.record else (start, min(stop + self.steering.reach, self.tokens))
        self.rows = torch.arange(len(self.ids), device=self.ids.device)
        prompt, cache = self.ids.shape[1] - self.tokens, self.decoding.cache
        renewed = slice(prompt + start, prompt + (stop if cache == "dual" else self.tokens))
        self.predictor = replace(self.whole, cache=None if cache == "none" else Cache(renewed))
        if not self.record:
            self.prediction = None

    def predict(self) -> Step:
        ids, decoded = self.ids[self.rows], self.commit_step[self.rows] >= 0
        if self.prediction is None:
            self.prediction = self.predictor(ids, *self.stretch)
        positions = _first_false(decoded[:, self.start : self.stop], self.left) + self.start
        return Step(ids[:, -self.tokens :], decoded, positions, self.prediction, self.stop, self.decoding.temperature)

    def advance(self, step: Step, log_probs: Tensor, uniform: Tensor, slot: Slot) -> None:
        for_token, for_order = (draw.gather(1, step.positions - self.start) for draw in uniform.unbind(1))
        steered, noise = self._adjust(step, log_probs), partial(self.steering.noise, step)
        candidates, reward = propose(steered, self._bar, step.positions, for_token, for_order, self.decoding, noise)
        own, confidence = (each.gather(-1, candidates[..., None]).squeeze(-1) for each in (log_probs, steered))

        masked = ~step.decoded.gather(1, step.positions)
        early = masked.long()
        if self.decoding.eos == "last":
            early = early * (2 - _among(candidates, self.end_ids).long())
        order = rank(early, reward)
        tier = self.steering.favour(step, candidates, confidence.gather(1, order[:, :1]) - confidence)
        if tier is not None:
            order = rank(early, tier, reward)
        self.prediction = None
        if tier is not None and self.steering.lookahead > 1 and order.shape[1] > 1:
            order, self.prediction = self._look_ahead(step, candidates, order, [early, tier])

        if slot.commits is not None:
            taken = torch.zeros_like(masked).scatter_(1, order[:, : slot.commits], True)
        elif self.decoding.threshold is not None:
            taken = (confidence.exp() >= self.decoding.threshold) & (early == early.gather(1, order[:, :1]))
            taken.scatter_(1, order[:, :1], True)
        else:  # each masked position is filled by chance; a watermark then chooses which, but not how many
            count = ((for_order >= 1 - slot.chance) & masked).sum(1, keepdim=True)
            taken = order.argsort(1) < count
        where = self.rows[:, None], step.positions
        news = (self.answer, candidates), (self.token_logprob, own), (self.commit_step, self.steps[self.rows])
        for array, new in news:
            array[where] = torch.where(taken, new, array[where])
        self.left = self.left - slot.commits if slot.commits is not None else int((masked & ~taken).sum(1).max())

    def tick(self) -> None:
        """End a step. Under a threshold, rows whose block is full leave the batch until the next block."""
        self.steps[self.rows] += 1
        if self.decoding.threshold is not None and self.left:
            busy = (self.commit_step[self.rows, self.start : self.stop] < 0).any(1).nonzero()[:, 0]
            if len(busy) < len(self.rows):
                self.rows, self.predictor = self.rows[busy], self.predictor.take(busy)

    def _adjust(self, step: Step, log_probs: Tensor) -> Tensor:
        """The distribution that candidates and rewards come from."""
        bias = self.steering.bias(step, log_probs)
        penalty = torch.inf if self.decoding.eos == "ban" else self.decoding.eos_penalty
        if bias is None and not penalty and not self.decoding.repeat_penalty:
            return log_probs
        penalties = torch.zeros_like(log_probs[:, 0])  # [B, V]
        penalties.scatter_add_(1, step.answer, step.decoded * self.decoding.repeat_penalty)
        adjusted = log_probs - penalties.index_fill_(1, self.end_ids, penalty)[:, None]
        return (adjusted if bias is None else adjusted.add_(bias)).log_softmax(-1)

    def _bar(self, log_probs: Tensor) -> None:
        log_probs[..., self.codec.size :] = -torch.inf  # the head may be wider than the tokenizer
        log_probs.index_fill_(-1, self.barred_ids, -torch.inf)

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
        decoded = step.decoded[rows].scatter(1, position, True)
        others = _first_false(decoded[:, self.start : self.stop], self.left - 1) + self.start
        future = self.predictor.take(rows)(ids, *self.stretch)
        guesses = future.top(others)[1]
        branch = replace(step, answer=answer, decoded=decoded, positions=others, prediction=future)
        favoured = self.steering.favour(branch, guesses, torch.zeros_like(guesses, dtype=torch.float32))
        assert favoured is not None
        counted = (favoured > 0) & ~_among(guesses, torch.cat([self.end_ids, self.barred_ids]))

        counts, branch_of = torch.full_like(options, -1), torch.zeros_like(options)
        counts[rows, columns] = counted.sum(1)
        branch_of[rows, columns] = torch.arange(len(rows), device=rows.device)
        winner = rank(counts)[:, :1]  # ties go to the higher reward
        states = future.states[branch_of.gather(1, winner)[:, 0]]
        return options.gather(1, winner), replace(future, states=states)
