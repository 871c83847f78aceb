"""Channels that work on finished text: they choose among whole answers, or rewrite them."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from pydantic import Field

from tracemark.bench.decoding.settings import Decoding
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.base import Channel, Rule
from tracemark.bench.watermarks.keys import Key

if TYPE_CHECKING:
    from tracemark.bench.models.codec import Codec

MOST_CANDIDATES = 1 << 14


@dataclass(frozen=True)
class Drafts:
    """One prompt's candidate answers: independent samples without a watermark.

    The first is the answer that the prompt gets in an unwatermarked run.
    """

    prompt: str
    """The prompt that they answer."""
    texts: list[str]
    """The answers, as text."""
    token_ids: list[list[int]]
    """Each as it was decoded, up to its first end token. A detector gets `codec.encode(text)`, which may differ."""
    codec: Codec
    """The tokenizer. `encode(text)` gives the ids that a detector sees, and `spell(ids)` their text."""
    stream: np.random.Generator
    """Random numbers from the seed and the prompt's id."""
    message: int | None = None
    """What a multi-bit watermark is to carry."""
    vectors: np.ndarray | None = None
    """[N, D] of the texts without their outer spaces, if the rule or the channel holds a `SentenceEncoder`."""


class TextChannel(Channel):
    """A channel that sees whole answers, and leaves decoding alone."""

    on_finished_text: ClassVar[bool] = True
    rewrites: ClassVar[bool] = False
    """Whether `finish` may return a text of its own. Such a text has no trajectory."""
    candidates: Annotated[int, Field(ge=1, le=MOST_CANDIDATES)] = 1
    """How many whole answers are decoded for each prompt."""

    @abstractmethod
    def finish(self, rule: Rule, key: Key, drafts: Drafts) -> int | str:
        """The index of the draft to give as the answer; or, with `rewrites`, the answer's text."""

    @property
    def idle(self) -> bool:
        return self.candidates == 1 and not self.rewrites

    def steering(self, rule: Rule, key: Key) -> Steering:
        raise TracemarkError(
            f"the {self.kind} channel works on finished answers, so it has no steps to steer or time. "
            "Use it through tracemark.generate or experiment=watermark"
        )

    def check_decoding(self, decoding: Decoding, record: bool = False) -> None:
        if self.candidates > 1 and not decoding.is_random:
            raise TracemarkError(
                f"the {self.kind} channel needs {self.candidates} different answers, and greedy decoding gives one. "
                "Raise decoding.temperature"
            )
        if record and self.rewrites:
            raise TracemarkError(
                f"the {self.kind} channel rewrites its answers, which then have no trajectories. Do not record them"
            )
