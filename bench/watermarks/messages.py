"""The number that a multi-bit watermark carries: checking its range, drawing it, and passing it to the hooks."""

from copy import copy
from numbers import Integral
from typing import Any

from tracemark.bench.decoding.steering import Steering
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import generator

MOST_BITS = 63  # hooks get it as an int64
HOW_TO_CARRY = "A rule or channel that carries one has the setting `message_bits: ${watermark.message_bits}`"


def checked_message(message: Any, bits: int, watermark: str) -> int:
    if not bits:
        raise TracemarkError(
            f"watermark={watermark} carries no message. Leave it out, or if it can carry one, give "
            f"watermark.message_bits. {HOW_TO_CARRY}"
        )
    if isinstance(message, bool) or not isinstance(message, Integral) or not 0 <= int(message) < 1 << bits:
        raise TracemarkError(
            f"watermark={watermark} has message_bits={bits}, so its message must be a whole number "
            f"from 0 to {(1 << bits) - 1}, not {message!r:.40}"
        )
    return int(message)


def drawn_message(bits: int, seed: int, text_id: str | int) -> int:
    return int(generator("message", seed, str(text_id)).integers(1 << bits))


def carrying(steering: Steering, message: int) -> Steering:
    """A copy whose samples start with the message in their state."""

    def start(*arguments: Any) -> dict[str, Any]:
        return steering.start(*arguments) | {"message": message}

    own = copy(steering)
    object.__setattr__(own, "start", start)  # it may be a frozen dataclass
    return own
