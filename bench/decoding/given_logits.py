"""Logits that are at hand already, as the `Prediction` that a watermark's hooks read."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.base import NEVER
from tracemark.bench.models.codec import Codec
from tracemark.bench.models.reader import Prediction


def prediction_of(codec: Codec, answer_logits: Tensor) -> Prediction:
    """Of [B, L, V] logits, which it does not copy."""
    return Prediction(_GivenHead(codec), answer_logits.detach()[:, None], 0.0, 0)


def no_prediction(codec: Codec, answer: Tensor) -> Prediction:
    """For a hook that is called without logits."""
    return prediction_of(codec, answer.new_empty(*answer.shape, 0))


@dataclass
class _GivenHead:
    """Its hidden states are the logits themselves."""

    codec: Codec

    def logits(self, states: Tensor) -> Tensor:
        if not states.shape[-1]:
            raise TracemarkError(
                "this watermark reads the model's predictions. Pass logits= to `favour`, or use `step`"
            )
        lacking = self.codec.size - states.shape[-1]
        return pad(states.float(), (0, lacking), value=NEVER) if lacking > 0 else states.float()

    def read(self, *_: Any, **__: Any) -> Tensor:
        raise TracemarkError("this watermark runs the network, and a stepper never runs it. Use generate")
