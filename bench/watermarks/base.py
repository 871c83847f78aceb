"""A watermark is a rule (which tokens are green) and a channel (how decoding favours them)."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from bench.decoding.settings import Decoding, Length, Order
from bench.decoding.steering import Steering, Step
from bench.errors import TracemarkError
from bench.lazy import torch
from bench.settings import Method, Settings
from bench.watermarks.detectors import Cells, Detector
from bench.watermarks.keys import Key

if TYPE_CHECKING:
    from torch import Tensor

Share = Annotated[float, Field(gt=0, lt=1)]


class Rule(Method):
    @abstractmethod
    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        """The evidence that each of [B, M, K] tokens would add at its masked position.

        +1 for each green draw and −1 for each red one, so 0 where context is still masked.
        """

    @abstractmethod
    def cells(self, key: Key, ids: np.ndarray) -> Cells:
        """The same rule on a finished text."""

    @abstractmethod
    def detectors(self) -> list[Detector]:
        """The default comes first."""

    def green_everywhere(self, key: Key, step: Step, log_probs: Tensor) -> Tensor:
        """`green` for the whole vocabulary. A rule may use the [B, M, V] predictions to look past masks."""
        tokens = torch.arange(log_probs.shape[-1], device=log_probs.device)
        return self.green(key, step, tokens.expand_as(log_probs))


class Channel(Method):
    @abstractmethod
    def steering(self, rule: Rule, key: Key) -> Steering: ...

    @property
    def idle(self) -> bool:
        """True at zero strength, where decoding is that of the unmarked control."""
        return False

    def powerless(self, length: Length) -> str | None:
        """Why settings that look valid would leave no mark, if they would."""
        return "its strength is 0" if self.idle else None

    def check(self, rule: Rule, decoding: Decoding) -> None:
        """Refuse a rule or a decoding under which this channel would leave no mark."""


class Watermark(Settings):
    name: str
    rule: Rule
    channel: Channel
    order: Order | None = None
    """An order of decoding that the method needs. Its control is decoded in that order too."""

    def decoding(self, asked: Decoding) -> Decoding:
        decoding = asked.model_copy(update={"order": self.order or asked.order})
        self.channel.check(self.rule, decoding.effective())
        return decoding

    def identity(self, key: Key) -> dict[str, Any] | None:
        if self.channel.idle:
            return None
        return {"rule": self.rule.identity(), "channel": self.channel.identity(), "key": key.fingerprint}

    def steering(self, key: Key) -> Steering:
        return Steering() if self.channel.idle else self.channel.steering(self.rule, key)

    def detector(self, name: str = "default") -> Detector:
        detectors = self.rule.detectors()
        for detector in detectors:
            if name in ("default", detector.name):
                return detector
        names = ", ".join(detector.name for detector in detectors)
        raise TracemarkError(f"watermark={self.name} has no detector={name}. Choose from {names}")


def signed(green: Tensor) -> Tensor:
    return green.to(torch.int8) * 2 - 1
