"""One batch in the user's loop. It takes whole steps, or watermarks and records the steps of the user's sampler.

Positions count from the answer's first token, and `logits` holds the answers' only.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.decoding.base_sampler import Sampler
from tracemark.bench.decoding.canvas import masked_positions
from tracemark.bench.decoding.given_logits import no_prediction, prediction_of
from tracemark.bench.decoding.hook_runner import HookRunner
from tracemark.bench.decoding.loop import choose
from tracemark.bench.decoding.own_loop.canvas import ONE_BATCH, Changes, FollowedCanvas
from tracemark.bench.decoding.own_loop.notes import EVERY_STEP, Notes
from tracemark.bench.decoding.own_loop.tensors import require_distributions
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.decoding.step_types import Proposal, Step, Writes
from tracemark.bench.decoding.token_choice import at, columns
from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.codec import Codec
from tracemark.bench.models.reader import Prediction

RULED_OUT = -1000.0  # samplers rule a position out with −∞ or a huge negative confidence


class OwnLoop:
    def __init__(self, canvas: FollowedCanvas, codec: Codec, sampler: Sampler, steering: Steering) -> None:
        self.canvas, self.codec, self.sampler, self.steering = canvas, codec, sampler, steering
        self.hooks = HookRunner(steering, canvas, sampler.decoding.temperature)
        self.notes: Notes | None = None
        self.remasked = self.own_sampler = False
        """Whether the caller has ever masked a token again, and ever unmasked one."""
        self._begun: Step | None = None  # what `bias` or `favour` saw of the step that the caller is taking
        self._called: set[str] = set()

    def follow(self, ids: Tensor) -> None:
        """Take in what the caller has done to the ids since the last call. A refusal changes nothing."""
        canvas = self.canvas
        changes = canvas.changes(ids)
        self._require_sound(changes)
        if not (changes.unmasked or changes.remasked):
            canvas.masks = changes.now
            return
        if changes.unmasked:
            self._commit_callers(ids[:, canvas.prompt_length :].long(), int(changes.before.sum(1).max()))
        canvas.follow(ids, changes)
        self.remasked |= changes.remasked
        self.own_sampler |= changes.unmasked
        if changes.unmasked or self._begun or (self.notes and self.notes.is_open):
            self._end_step()

    def _require_sound(self, changes: Changes) -> None:
        steering = self.steering
        rewrites_with_state = self.hooks.state and steering.uses("rewrite") and not steering._only_redraws
        if changes.remasked and (steering.uses("commit") or rewrites_with_state):
            raise TracemarkError(
                "a decoded token is masked again, and this watermark's state cannot forget it. Pass on the ids of "
                "the last step as they are, or choose a watermark without such state"
            )
        if not changes.unmasked:
            return
        self._require_noted()
        needed = {hook for hook in ("bias", "favour") if steering.uses(hook)}
        if self._called and (missed := needed - self._called):
            raise TracemarkError(f"this watermark needs both bias and favour at each step. Call {missed.pop()} too")

    def _require_noted(self) -> None:
        if self.notes and not self.notes.is_open:
            raise TracemarkError(f"step {self.canvas.clock} was not recorded. {EVERY_STEP}")

    def _commit_callers(self, answer: Tensor, most: int) -> None:
        """Tell the watermark what the caller's sampler wrote. It may have done so at any mask."""
        canvas = self.canvas
        positions = masked_positions(canvas.masked, most)
        step = self._begun or self.hooks.step(canvas.plan(canvas.tokens), no_prediction(self.codec, answer))
        tokens = answer.gather(1, positions)
        chosen = canvas.masked.gather(1, positions) & (tokens != canvas.mask_id)
        self.hooks.commit(replace(step, positions=positions), Writes(canvas.rows, positions, tokens, chosen))

    def _end_step(self) -> None:
        if self.notes and self.notes.is_open:
            self.notes.close()
        self.canvas.tick(self.canvas.samples)
        self._begun, self._called = None, set()

    def step(self, logits: Tensor, counts: np.ndarray, stop: int) -> None:
        """Fill each row's count of the masks before `stop`, or as many as it has."""
        canvas, left = self.canvas, self.canvas.masks[:, :stop].sum(1)
        if counts.any() and not left.any():
            fix = "stop counts the prompt's columns too" if canvas.masks.any() else ONE_BATCH
            raise TracemarkError(f"no mask is left before index {canvas.prompt_length + stop}. {fix}")
        self._require_noted()
        counts = np.minimum(counts, left)
        prediction = self._prediction(logits, stop)
        canvas.enter(stop)
        by_threshold = self.sampler.decoding.threshold is not None  # its schedule has a step for each position
        uniforms = canvas.draw_step(canvas.block_start if by_threshold else 0)
        if counts.any():
            plan = canvas.plan(stop, counts, uniforms)
            if len(plan.samples) < len(canvas.samples):
                prediction = prediction.take(plan.rows)
            step = self.hooks.step(plan, prediction)
            canvas.write(choose(plan, step, prediction.log_probs(plan.positions), self.sampler, self.hooks))
        self._end_step()

    def bias(self, logits: Tensor, stop: int, into: Tensor) -> None:
        """Add the watermark's bias to a copy of the logits, at the masks before `stop`."""
        step = self._callers_step("bias", stop, self._prediction(logits, stop))
        bias = self.hooks.bias(step, step.prediction.log_probs(step.positions))
        if bias is not None:
            cells, width = (self.canvas.rows[:, None], step.positions), min(bias.shape[-1], into.shape[-1])
            known, waiting = into[..., :width], ~step.decoded.gather(1, step.positions)
            known[cells] = (known[cells] + bias[..., :width] * waiting[..., None]).to(into.dtype)

    def favour(self, candidates: Tensor, confidence: Tensor, logits: Tensor | None, stop: int, weighs: bool) -> Tensor:
        """[B, L] ranks from 1 down, in the watermark's order; −∞ where nothing may be filled.

        With `weighs`, the watermark reads the candidates' log-probabilities, not just their order.
        """
        eligible = self.canvas.masked[:, :stop] & ~(confidence[:, :stop] <= RULED_OUT)
        self._require_rated(eligible, candidates[:, :stop], confidence[:, :stop], weighs and logits is None)
        step = self._callers_step("favour", stop, None if logits is None else self._prediction(logits, stop))
        eligible = eligible.gather(1, step.positions)
        tokens = candidates.gather(1, step.positions).long().clamp(0, step.vocabulary - 1)
        reward = confidence.gather(1, step.positions).double().where(eligible, 0)
        if logits is None:
            log_prob = reward.clamp(min=torch.finfo(torch.float32).tiny).log().float()
        else:
            log_prob = at(step.prediction.log_probs(step.positions), tokens)
        order = self.hooks.order(step, Proposal(tokens, log_prob, eligible.long(), reward, columns(tokens)))
        ranks = (1 - order.argsort(1) / order.shape[1]).float().where(eligible, -torch.inf)
        return ranks.new_full(confidence.shape, -torch.inf).scatter_(1, step.positions, ranks)

    def _require_rated(self, eligible: Tensor, candidates: Tensor, confidence: Tensor, as_probability: bool) -> None:
        faults = torch.stack([candidates < 0, confidence.isnan(), (confidence < 0) | (confidence > 1)])
        negative, is_nan, improbable = (faults & eligible).flatten(1).any(1).tolist()
        if negative or is_nan:
            raise TracemarkError("at a mask, candidates must hold a token id and confidence a number, not NaN")
        if improbable and as_probability:
            raise TracemarkError(
                "this watermark weighs each candidate's probability, and confidence does not hold probabilities. "
                "Pass logits= to `favour` too"
            )

    def _callers_step(self, hook: str, stop: int, prediction: Prediction | None) -> Step:
        """`bias` and `favour` share a step's state. Calling one of them again begins that step afresh."""
        self.canvas.enter(stop)
        plan = self.canvas.plan(stop)
        if self._begun and hook not in self._called:
            self._begun = replace(
                self._begun, positions=plan.positions, stop=stop, prediction=prediction or self._begun.prediction
            )
        else:
            self._begun = self.hooks.step(plan, prediction or no_prediction(self.codec, self.canvas.answer))
            self._called = set()
        self._called.add(hook)
        return self._begun

    def record(self, logits: Tensor) -> None:
        """Two records of the same ids are two steps, of which the first wrote nothing."""
        self.notes = self.notes or Notes(self.canvas, self.codec)
        self.close_idle_step()
        self.notes.open(logits)

    def close_idle_step(self) -> None:
        if self.notes and self.notes.is_open:
            self.notes.close()
            self.canvas.tick(self.canvas.samples)

    def _prediction(self, logits: Tensor, stop: int) -> Prediction:
        read = logits[:, self.canvas.first_mask(stop) : stop + self.steering.reach]
        require_distributions(read, read.amax(-1))
        return prediction_of(self.codec, logits)
