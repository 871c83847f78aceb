"""Features of a trajectory. All but `Summaries` are from "Every Step Counts" (arXiv 2510.05148)."""

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat
from scipy.special import logit

from bench.attribution.trajectories import Trajectories
from bench.settings import Method, Settings


class Feature(Method):
    access: ClassVar[str] = "confidence"

    @abstractmethod
    def extract(self, trajectories: Trajectories) -> np.ndarray:
        """[N, T, L] cells, or [N, D] numbers with no such layout."""

    def flat(self, trajectories: Trajectories) -> np.ndarray:
        """[N, D], derived chunk by chunk."""
        result = np.empty((len(trajectories), self.extract(trajectories[:1]).size), np.float32)
        start = 0
        for chunk in trajectories.chunks():
            result[start : start + len(chunk)] = self.extract(chunk).reshape(len(chunk), -1)
            start += len(chunk)
        return result


def _age(trajectories: Trajectories) -> np.ndarray:
    """[N, T, L] steps since each position's commit: 0 at that step, negative before."""
    steps = np.arange(trajectories.shape[0], dtype=np.int32)
    return steps[:, None] - trajectories.commit_step[:, None, :]


class Confidence(Feature):
    kind = "confidence"

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        return trajectories.confidence


class History(Feature):
    """1 where a position is decoded after the step's commit."""

    kind = "history"
    access = "history"

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        return (_age(trajectories) >= 0).astype(np.float32)


class Filtered(Feature):
    """Confidence at decoded positions, 0 elsewhere."""

    kind = "filtered"

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        return trajectories.confidence * (_age(trajectories) >= 0)


class Effects(Settings):
    alpha: float = 10.0
    """A new token after which some earlier confidences rose and some fell."""
    beta: float = 0.5
    """± for a new token after which they all moved one way."""
    gamma: float = 2.0
    """± for an earlier token whose confidence rose or fell."""


class DDM(Feature):
    """The Directed Decoding Map, Eqs. 1 and 2.

    A tie gives 0, and so does a new token when every change is a tie. The `released` variant is
    the authors' code, which gives α only when the signs' longest alternating suffix is even.
    """

    kind = "ddm"
    effects: Effects = Effects()
    variant: Literal["paper", "released"] = "paper"
    tolerance: NonNegativeFloat = 0.0
    """A change no larger than this is a tie."""

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        age = _age(trajectories)
        change = np.diff(trajectories.confidence, axis=1, prepend=trajectories.confidence[:, :1])
        rose, fell = ((age > 0) & moved for moved in (change > self.tolerance, change < -self.tolerance))
        signs = rose.astype(np.int8) - fell
        if self.variant == "paper":
            any_rose, any_fell = rose.any(-1), fell.any(-1)
            mixed, direction = any_rose & any_fell, any_rose.astype(np.int8) - any_fell
        else:
            mixed, direction = _overwritten(signs)
        new = np.where(mixed, self.effects.alpha, self.effects.beta * direction).astype(np.float32)
        return np.where(age == 0, new[..., None], signs * np.float32(self.effects.gamma))


def _overwritten(signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Visit the signs from the left: one that opposes a held ±β leaves α; any other leaves its own ±β."""
    mixed, direction = np.zeros(signs.shape[:-1], bool), np.zeros(signs.shape[:-1], np.int8)
    for sign in np.moveaxis(signs, -1, 0):
        mixed = np.where(sign != 0, ~mixed & (direction == -sign), mixed)
        direction = np.where(sign != 0, sign, direction)
    return mixed, direction


class Summaries(Feature):
    """A few numbers per step and per position, for learned scorers. They need no more access than GTA.

    Confidences crowd against 1, and models differ there, so these use their log-odds.
    """

    kind = "summaries"
    CLIP: ClassVar[float] = 1e-7  # about the last float32 below 1

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        confidence = trajectories.confidence.astype(np.float64).clip(self.CLIP, 1 - self.CLIP)
        odds, commit_step = logit(confidence), trajectories.commit_step
        at_commit = np.take_along_axis(confidence, commit_step[:, None, :], axis=1)[:, 0]
        ddm = DDM().extract(trajectories)
        columns = [commit_step, np.log(at_commit), odds[:, 0], odds[:, -1], logit(at_commit)]
        columns += [matrix.mean(axis) for matrix in (odds, ddm) for axis in (1, 2)]
        return np.concatenate(columns, axis=1).astype(np.float32)
