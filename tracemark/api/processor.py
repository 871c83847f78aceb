"""`logits_processor`."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from tracemark.api.generation import checked_messages
from tracemark.api.models import LoadedModel, loaded
from tracemark.api.stepping import listed_messages
from tracemark.api.watermarks import KeyedWatermark, keyed
from tracemark.bench.decoding.per_key_steering import PerKeySteering
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice, own_notices
from tracemark.bench.hashing import generator
from tracemark.bench.settings import Settings
from tracemark.bench.watermarks.base import Watermark
from tracemark.evaluators.config.build import build

if TYPE_CHECKING:
    from transformers import LogitsProcessor


class _Call(Settings):
    seed: int


@own_notices()
def logits_processor(
    watermark: Watermark, model: LoadedModel, *, message: int | Iterable[int] | None = None, seed: int = 0
) -> "LogitsProcessor":
    """A watermark for transformers' own `generate` on DiffusionGemma. It may serve any number of calls.

        processor = tracemark.logits_processor(watermark, model)
        network.generate(**batch, logits_processor=LogitsProcessorList([processor]))

    Args:
        watermark: From `load_watermark`. It must work by bias.
        model: From `load_model`. It supplies the tokenizer; its weights are not read.
        message: What a multi-bit watermark carries: one for all rows, or one for each. By default the watermark's
            own, or else the one that `tracemark.generate` draws from `seed` and the row's place.
        seed: Of those messages, and of a channel's private random numbers. Sampling is transformers' own.
    """
    mark, defaults = keyed(watermark), loaded(model).defaults
    if defaults.asked_decoding.sampler != "diffusion_gemma":
        raise TracemarkError(
            f"a logits processor is for DiffusionGemma, and {model.name} is another model. Use stepper or generate"
        )
    if mark.on_finished_text:
        raise TracemarkError(f"{mark.name} works on finished answers, so it changes no logits. Use tracemark.generate")
    if any(map(mark.steering(mark.key).uses, ("draw", "favour", "rewrite"))):
        raise TracemarkError(f"{mark.name} does not work by bias alone, which is all that a logits processor can add")
    if reason := mark.powerless(defaults.length, mark.decoding(defaults.asked_decoding)):
        notice(f"watermark={mark.name} will leave no watermark: {reason}")
    _require_any_length(mark, model.codec.size)
    seed = build({"seed": seed}, "", _Call).seed

    from tracemark.bench.decoding.own_loop.processor import WatermarkProcessor  # needs transformers' DiffusionGemma

    return WatermarkProcessor(model.codec, partial(_steering, mark, listed_messages(message, mark), seed), seed)


def _require_any_length(mark: KeyedWatermark, vocabulary: int) -> None:
    short, long = (mark.steering(mark.key).start(tokens, vocabulary, generator("probe")) for tokens in (256, 512))
    for name in short:
        if not torch.equal(torch.as_tensor(short[name]), torch.as_tensor(long[name])):
            raise TracemarkError(
                f"{mark.name}'s state '{name}' depends on the answer's length, which a logits processor is never told. "
                "Use tracemark.generate"
            )


def _steering(mark: KeyedWatermark, message: Any, seed: int, names: Sequence[str]) -> Steering:
    if not mark.message_bits:
        return mark.steering(mark.key)
    messages = mark.messages(seed, names) if message is None else checked_messages(message, mark, len(names))
    return PerKeySteering(mark.row_steerings([mark.key] * len(names), messages))
