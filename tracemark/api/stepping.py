"""`stepper`."""

from collections.abc import Iterable, Sequence
from typing import Any
from weakref import ref

import numpy as np
import torch
from pydantic import NonNegativeInt
from torch import Tensor

from tracemark.api.arguments import records
from tracemark.api.generation import checked_messages, decoding_defaults
from tracemark.api.models import LoadedModel, loaded
from tracemark.api.watermarks import KeyedWatermark, keyed
from tracemark.bench.attribution.trajectories import Trajectories, padded_prompts
from tracemark.bench.decoding.base_sampler import Sampler
from tracemark.bench.decoding.own_loop import tensors
from tracemark.bench.decoding.own_loop.canvas import FollowedCanvas
from tracemark.bench.decoding.own_loop.notes import EVERY_STEP
from tracemark.bench.decoding.own_loop.steps import OwnLoop
from tracemark.bench.decoding.per_key_steering import PerKeySteering
from tracemark.bench.decoding.samplers import DreamOriginSampler, DreamSampler, sampler_for
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice, own_notices
from tracemark.bench.models.codec import Codec
from tracemark.bench.settings import Settings
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.order import Order
from tracemark.evaluators.config.build import build

SAMPLING_HOOKS = ("draw", "rewrite")


class _Call(Settings):
    prompt_length: NonNegativeInt
    seed: int
    first_prompt: NonNegativeInt


@own_notices()
def stepper(
    model: LoadedModel,
    watermark: Watermark | None = None,
    *,
    prompt_length: int,
    seed: int = 0,
    first_prompt: int = 0,
    message: int | Iterable[int] | None = None,
    **decoding: Any,
) -> "Stepper":
    """Watermark and record one batch in a decoding loop of your own.

        stepper = tracemark.stepper(model, watermark=mark, prompt_length=P)
        for stop in block_ends:
            for _ in range(block):
                ids = stepper.step(ids, network(ids).logits, count=1, stop=stop)

    Args:
        model: From `load_model`. It supplies the tokenizer and the special ids; its weights are not read.
        watermark: From `load_watermark`; None leaves the answers unwatermarked.
        prompt_length: The columns of `ids` before the answers, with any padding on the left.
        seed: Of sampling.
        first_prompt: The place of row 0 in your list of prompts. A row's randomness comes from `seed` and its place.
        message: What a multi-bit watermark carries, as for `generate`.
        **decoding: Any `decoding.*` key but `cache` and `guidance`, with the defaults of `generate`.
    """
    mark = None if watermark is None else keyed(watermark)
    if loaded(model).own_block:
        raise TracemarkError(f"{model.name} is block-causal, so no pass predicts a whole answer. Use generate")
    if sizes := [name for name in ("tokens", "block", "steps", "commits") if name in decoding]:
        raise TracemarkError(f"a stepper takes no {sizes[0]}=. Your own loop sets it, through ids, count and stop")
    call = build({"prompt_length": prompt_length, "seed": seed, "first_prompt": first_prompt}, "", _Call)
    defaults = decoding_defaults(model, watermarked=mark is not None, own_sampling="temperature" in decoding)
    how = build(defaults["decoding"] | decoding, "decoding", Decoding)
    _require_one_pass(how, mark)
    message = listed_messages(message, mark)
    return Stepper(model, mark, mark.decoding(how) if mark else how, call, message, list(decoding))


def listed_messages(message: Any, mark: Watermark | None) -> Any:
    """None, one message or a list of them, checked before the batch's size is known."""
    if message is None:
        return None
    if isinstance(message, Iterable) and not isinstance(message, str | bytes):
        message = message.tolist() if hasattr(message, "tolist") else list(message)
    checked_messages(message, mark, len(message) if isinstance(message, list) else 1)
    return message


def _require_one_pass(decoding: Decoding, mark: KeyedWatermark | None) -> None:
    """Refuse whatever would have to run the network."""
    if decoding.guidance or decoding.cache != "none":
        name = "guidance" if decoding.guidance else "cache"
        raise TracemarkError(f"a stepper never runs the network, so {name}= is for your loop. Give it the final logits")
    if decoding.blockwise:
        raise TracemarkError(f"sampler={decoding.sampler} is for block-causal models. Choose llada or dream")
    if mark and mark.on_finished_text:
        raise TracemarkError(f"{mark.name} works on finished answers, so it has no part in a step. Use generate")
    if mark and mark.steering(mark.key).lookahead > 1:
        raise TracemarkError(
            f"{mark.name}'s lookahead runs the network on each branch, and a stepper never runs it. "
            "Load the watermark with lookahead=1, or use generate"
        )


def _sampler(decoding: Decoding) -> Sampler:
    """The schedule is the caller's, so no length matters, and Dream's `origin` leaves no count to chance."""
    sampler = sampler_for(Length(tokens=1), decoding)
    return DreamSampler(sampler.length, decoding) if isinstance(sampler, DreamOriginSampler) else sampler


class Stepper:
    """What `stepper` returns. It follows one batch, and changes none of the tensors that it is given.

    `ids` is [batch, prompt_length + answer length], with the mask id where nothing is decoded yet. `logits` is
    [batch, the same length, vocabulary], lined up with it. `stop` is an index into `ids`; None is its end.
    """

    def __init__(
        self,
        model: LoadedModel,
        mark: KeyedWatermark | None,
        decoding: Decoding,
        call: _Call,
        message: Any,
        given_keys: Sequence[str],
    ) -> None:
        self._codec: Codec = model.codec
        self._name, self._mark, self._decoding, self._call, self._message = model.name, mark, decoding, call, message
        self._sampler, self._hooks = _sampler(decoding), mark.steering(mark.key) if mark else Steering()
        self._for_step_only = [key for key in given_keys if key != "temperature"]
        self._loop: OwnLoop | None = None
        self._messages: list[int] | None = None
        self._first_block: int | None = None
        self._biased: ref[Tensor] | None = None

    @property
    def messages(self) -> list[int] | None:
        """What a multi-bit watermark puts in each row; None for any other."""
        if self._loop is None and self._mark and self._mark.message_bits:
            raise TracemarkError(
                "`messages` has one message for each row, so it is known only once the stepper has been given ids"
            )
        return self._messages

    @torch.inference_mode()
    def step(
        self, ids: Tensor, logits: Tensor, count: int | Sequence[int] | Tensor = 1, stop: int | None = None
    ) -> Tensor:
        """New ids, with `count` of each row's masks before index `stop` filled, or as many as it has.

        `count` may have a number for each row. With `threshold=`, every candidate that reaches it is filled too.
        """
        answers, end = self._answer_logits(ids, logits), self._end(ids, stop)
        counts = tensors.row_counts(count, len(ids))
        if self._decoding.threshold is not None and (counts != 1).any():
            raise TracemarkError("threshold= decides how many masks a step fills. Leave out count")
        loop = self._following(ids)
        loop.step(answers, counts, end)
        if self._first_block is None:
            self._first_block = end
            self._notice_if_powerless(Length(tokens=answers.shape[1], block=end, commits=max(int(counts.max()), 1)))
        return tensors.ordinary_copy(loop.canvas.ids, ids.dtype)

    @torch.inference_mode()
    def bias(self, ids: Tensor, logits: Tensor, stop: int | None = None) -> Tensor:
        """New logits for your own sampler, with the watermark's bias at the masks before index `stop`."""
        self._require_hook("bias", "bias")
        answers, end = self._answer_logits(ids, logits), self._end(ids, stop)
        loop, biased = self._following(ids), tensors.ordinary_copy(logits)
        loop.bias(answers, end, biased[:, self._call.prompt_length :])
        self._biased = ref(biased)
        return biased

    @torch.inference_mode()
    def favour(
        self, ids: Tensor, candidates: Tensor, confidence: Tensor, stop: int | None = None, logits: Tensor | None = None
    ) -> Tensor:
        """New [batch, length] confidences for your own sampler, whose top k are the positions to fill.

        They are ranks, from 1 down, and −∞ wherever there is no mask before `stop`, or `confidence` was −∞.

        Args:
            ids: Before the step.
            candidates: [batch, length] the token that your sampler would put at each mask.
            confidence: [batch, length] each candidate's probability; with `logits`, any score by which you order them.
            stop: The index just after the block.
            logits: Those that the candidates were drawn from.
        """
        self._require_hook("favour", "order")
        end, start = self._end(ids, stop), self._call.prompt_length
        tensors.require_ids(candidates, "candidates")
        if candidates.shape != ids.shape:
            raise TracemarkError(
                f"candidates must have the shape of ids, {list(ids.shape)}, not {list(candidates.shape)}"
            )
        tensors.require_beside(candidates, "candidates", ids)
        tensors.require_lined_up(confidence, "confidence", ids)
        if logits is not None:
            tensors.require_logits(logits, ids, self._codec)
        channel = self._mark and self._mark.channel
        weighs = self._hooks.uses("favour") and not (isinstance(channel, Order) and channel.strength is None)
        answers = None if logits is None else logits[:, start:]
        ranks = self._following(ids).favour(candidates[:, start:], confidence.detach()[:, start:], answers, end, weighs)
        return tensors.ordinary_copy(torch.nn.functional.pad(ranks, (start, 0), value=-torch.inf))

    @torch.inference_mode()
    def record(self, ids: Tensor, logits: Tensor) -> None:
        """Note a step that is about to be taken, by `step` or by your own sampler. Call it before every step."""
        answers = self._answer_logits(ids, logits)
        self._following(ids).record(answers)

    @torch.inference_mode()
    def trajectories(self, final_ids: Tensor, prompts: Iterable[str] | None = None) -> Trajectories:
        """The recorded steps, for `attribute`. Only `attribution="likelihood"` needs the `prompts`, as texts."""
        tensors.require_ids(final_ids, "final_ids")
        if self._loop is None or self._loop.notes is None:
            raise TracemarkError(f"nothing was recorded. {EVERY_STEP}")
        notes, codec = self._loop.notes, self._codec
        texts = None if prompts is None else [each.text for each in records(prompts, "prompt")]
        if texts is not None and len(texts) != len(final_ids):
            raise TracemarkError(f"there are {len(texts)} prompts for {len(final_ids)} rows. Give one for each")
        loop = self._following(final_ids)
        if masks := int(loop.canvas.masks.sum()):
            raise TracemarkError(f"final_ids still has {masks} masks in its answers. Give the ids after the last step")
        loop.close_idle_step()
        arrays: dict[str, Any] = notes.recorder.arrays()
        return Trajectories(
            **arrays,
            id=np.array(self._places(final_ids)),
            prompt_ids=None if loop.remasked else padded_prompts(notes.prompts),  # replay would rebuild other steps
            prompt=None if texts is None else np.array(texts),
            text=np.array([codec.decode(row) for row in arrays["token_ids"]]),
            settings={**self._settings(loop), "tokenizer": codec.fingerprint, "end_ids": list(codec.end_ids)},
            source=self._name,
        )

    def _settings(self, loop: OwnLoop) -> dict[str, Any]:
        """As `generate` notes them. Those of the caller's own sampler are not known."""
        if loop.own_sampler:
            return {}
        return {
            "length": {"tokens": loop.canvas.tokens, "block": self._first_block, "steps": loop.canvas.clock},
            "decoding": self._decoding.identity(),
            "seed": self._call.seed if self._decoding.is_random or self._hooks.random else None,
            "watermark": self._mark and self._mark.identity(self._mark.key),
        }

    def _following(self, ids: Tensor) -> OwnLoop:
        """The first ids say which batch this is."""
        if self._loop:
            self._loop.follow(ids)
            return self._loop
        mark, call, steering = self._mark, self._call, self._hooks
        names = [str(place) for place in self._places(ids)]
        canvas = FollowedCanvas(self._codec, ids, names, call.prompt_length, call.seed)
        if mark and mark.message_bits:
            given = self._message
            self._messages = (
                mark.messages(call.seed, names) if given is None else checked_messages(given, mark, len(ids))
            )
            steering = PerKeySteering(mark.row_steerings([mark.key] * len(ids), self._messages))
        self._loop = OwnLoop(canvas, self._codec, self._sampler, steering)
        return self._loop

    def _places(self, ids: Tensor) -> range:
        return range(self._call.first_prompt, self._call.first_prompt + len(ids))

    def _answer_logits(self, ids: Tensor, logits: Tensor) -> Tensor:
        tensors.require_ids(ids)
        tensors.require_logits(logits, ids, self._codec)
        if self._biased and self._biased() is logits:
            raise TracemarkError("these logits came from bias, and are watermarked already. Give the network's own")
        return logits.detach()[:, self._call.prompt_length :]

    def _end(self, ids: Tensor, stop: Any) -> int:
        """`stop`, counted from the answer's first token."""
        tensors.require_ids(ids)
        start, length = self._call.prompt_length, ids.shape[1]
        if stop is None:
            return length - start
        stop = stop.item() if getattr(stop, "ndim", None) == 0 else stop
        if not (tensors.is_whole(stop) and stop > start):
            raise TracemarkError(f"stop must be an index into ids, past prompt_length={start}, not {stop!r:.40}")
        return int(min(stop, length)) - start

    def _require_hook(self, hook: str, means: str) -> None:
        """Without a watermark, or at strength 0, both calls leave the sampler's choices as they are."""
        mark, hooks = self._mark, self._hooks
        if mark and not mark.channel.idle:
            if any(map(hooks.uses, SAMPLING_HOOKS)):
                raise TracemarkError(f"{mark.name} draws the tokens itself, so it does not work by {means}. Use step")
            if not hooks.uses(hook):
                other = "favour" if hook == "bias" else "bias"
                raise TracemarkError(f"{mark.name} does not work by {means}. Use {other} or step")
            if mark.order and self._loop is None:
                notice(f"watermark={mark.name} has its full strength only if your sampler's order is {mark.order}")
        if self._for_step_only:
            notice(f"{hook} leaves {', '.join(self._for_step_only)} to your own sampler; only step applies them")
            self._for_step_only = []

    def _notice_if_powerless(self, length: Length) -> None:
        if self._mark and (reason := self._mark.powerless(length, self._decoding)):
            notice(f"watermark={self._mark.name} will leave no watermark: {reason}")
