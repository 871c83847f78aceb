"""`load_watermark`."""

from numbers import Integral
from typing import Any

import numpy as np
from pydantic import ConfigDict, Field

from tracemark.api.arguments import option
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import own_notices
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import NO_KEY, Key, users_key
from tracemark.evaluators.config.run_config import RunConfig


class KeyedWatermark(Watermark):
    """What `load_watermark` returns: a watermark with its key. It shows only the key's fingerprint."""

    model_config = ConfigDict(arbitrary_types_allowed=True)
    key: Key = Field(exclude=True)
    """Its secret key, which is never shown or written."""


@own_notices()
def load_watermark(
    name: str | Watermark, /, key: str | Key | None = None, *, key_index: int | None = None, **settings: Any
) -> KeyedWatermark:
    """A watermark for `generate` and `detect`.

        load_watermark("dgmark", key="a secret", lookahead=3)
        load_watermark("unigram", strength=2, rule={"gamma": 0.5})

    Args:
        name: An option of `watermark=`, ours or in your own `conf/watermark`; or a `Watermark`.
        key: Your secret, any string. By default TRACEMARK_KEY; one of the two is needed.
        key_index: Which of the keys that it gives rise to, as in a run. Index 0 is the key itself.
        **settings: Its `watermark.*` keys, such as `strength` and `lookahead`. A dict sets the keys inside one.
            A multi-bit watermark has `message_bits`, and `message`; without that, each answer gets a drawn one.
    """
    if isinstance(name, Watermark):
        message = settings.pop("message", name.message)
        if settings:
            raise TracemarkError(
                f"a Watermark has its own settings. Give {next(iter(settings))}= to its rule or channel"
            )
        watermark: Watermark | None = name.model_copy(update={"message": message})
    else:
        config = RunConfig.compose(["experiment=generate", option("watermark", name)])
        if isinstance(settings.get("message"), np.integer):
            settings["message"] = int(settings["message"])
        watermark = config.updated("watermark", settings).watermark
    if watermark is None:
        raise TracemarkError(f"watermark={name} is not a watermark. For unwatermarked text, call generate without one")
    watermark.rule._learned()  # a missing table is refused now, and not at the first text
    if key is None:
        key = watermark.key if isinstance(watermark, KeyedWatermark) else users_key()
    if key is None:
        raise TracemarkError(f"{NO_KEY}, or give load_watermark key=")
    if not (isinstance(key, Key) or (isinstance(key, str) and key)):
        raise TracemarkError(f"the key must be a string that is not empty, and this {type(key).__name__} is not")
    key = Key(key) if isinstance(key, str) else key
    if key_index is not None:
        if isinstance(key_index, bool) or not isinstance(key_index, Integral) or key_index < 0:
            raise TracemarkError(f"key_index must be a whole number, 0 or more, not {key_index!r:.40}")
        key = key.at(int(key_index))
    _ = key.fingerprint  # slow by design, so it is paid for here and not in `generate`
    return KeyedWatermark.model_validate(dict(watermark) | {"key": key})


def keyed(watermark: Any) -> KeyedWatermark:
    if not isinstance(watermark, Watermark):
        raise TracemarkError(f"expected a watermark from tracemark.load_watermark, not {watermark!r:.40}")
    return watermark if isinstance(watermark, KeyedWatermark) else load_watermark(watermark)
