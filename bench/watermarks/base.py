"""A watermark is a rule (which tokens are green) and a channel (how decoding favours them)."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from bench.decoding.steering import Steering, Step
from bench.errors import TracemarkError
from bench.settings import Method, Settings
from bench.watermarks.keys import Key

MIN_TOKENS = 8
PUBLISHED_Z = 4.0


@dataclass(frozen=True)
class Evidence:
    score: float
    """Higher means more likely marked."""
    p_value: float
    tokens_scored: int
    marks: np.ndarray
    """Per token: 1 for the mark, −1 against it, 0 not counted."""


@dataclass(frozen=True)
class Detector:
    """Sees the key and the answer's token ids; never the prompt or the model."""

    name: str
    statistic: Callable[[Key, np.ndarray], Evidence]
    exact: bool
    """The p-value holds over a random key for any fixed text, and the score is −log10 of it."""
    threshold: float | None
    """The score that corresponds to the published z > 4."""

    def test(self, key: Key, token_ids: Sequence[int]) -> Evidence | None:
        """None for a text too short to score."""
        return self.statistic(key, np.asarray(token_ids)) if len(token_ids) >= MIN_TOKENS else None


class Rule(Method):
    @abstractmethod
    def green(self, key: Key, step: Step, tokens: Tensor) -> Tensor:
        """How green each of [B, M, K] tokens would be at its masked position; above 0 is green."""

    @abstractmethod
    def detectors(self) -> list[Detector]:
        """The default comes first."""


class Channel(Method):
    lookahead: int = 1

    @abstractmethod
    def steering(self, rule: Rule, key: Key) -> Steering: ...

    @property
    def idle(self) -> bool:
        """True at zero strength, where decoding is that of the unmarked control."""
        return False


class Watermark(Settings):
    name: str
    rule: Rule
    channel: Channel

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
