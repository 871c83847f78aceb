"""A feature's interface, and the features of "Every Step Counts" (arXiv 2510.05148)."""

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat

from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.settings import Method, Settings

ARRAYS_BY_ACCESS = {
    "confidence": ("confidence", "commit_step"),
    "history": ("commit_step",),
    "drafts": ("commit_step", "writes"),
}


class Feature(Method):
    """The numbers that a scorer reads from a trajectory. Its annotated fields are its settings."""

    access: ClassVar[str] = "confidence"
    """What it reads of a trajectory, from which `arrays_read` follows by default."""
    has_cells: ClassVar[bool] = True
    """Whether `extract` gives a number for each step and position."""

    @abstractmethod
    def extract(self, trajectories: Trajectories) -> np.ndarray:
        """[N, T, L] cells, or without `has_cells` any [N, D] numbers."""

    def arrays_read(self) -> tuple[str, ...]:
        """The arrays without which `extract` cannot work."""
        return ARRAYS_BY_ACCESS.get(self.access, ())

    def flat(self, trajectories: Trajectories) -> np.ndarray:
        """[N, D], derived chunk by chunk."""
        result = np.empty((len(trajectories), self.extract(trajectories[:1]).size), np.float32)
        start = 0
        for chunk in trajectories.chunks():
            result[start : start + len(chunk)] = self.extract(chunk).reshape(len(chunk), -1)
            start += len(chunk)
        return result


def ages(trajectories: Trajectories) -> np.ndarray:
    """[N, T, L] steps since each position's latest write: 0 at that step, and negative before the first.

    Among drafts, only the write of the lock step counts.
    """
    step_count, size = trajectories.cells
    steps = np.arange(step_count, dtype=np.int32)[:, None]
    commits = trajectories.need("commit_step", "the order of decoding")[:, None, :size]
    commits = np.pad(commits, ((0, 0), (0, 0), (0, size - commits.shape[2])))
    if trajectories.writes is None or trajectories.redrafted:
        return steps - commits
    rows, when, positions, _ = trajectories.listed_writes()
    written, inside = steps == commits, positions < commits.shape[2]
    written[rows[inside], when[inside], positions[inside]] = True
    latest = np.maximum.accumulate(np.where(written, steps, -1), axis=1)
    return steps - np.where(latest >= 0, latest, written.argmax(1)[:, None].astype(np.int32))


class Confidence(Feature):
    """The largest softmax probability, at each step and position."""

    kind = "confidence"

    def arrays_read(self) -> tuple[str, ...]:
        return ("confidence",)

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        return trajectories.need("confidence", self.kind)


class History(Feature):
    """1 where a position is unmasked by the end of the step, and 0 elsewhere."""

    kind = "history"
    access = "history"

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        return (ages(trajectories) >= 0).astype(np.float32)


class Filtered(Feature):
    """Confidence at decoded positions, 0 elsewhere."""

    kind = "filtered"

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        return trajectories.need("confidence", self.kind) * (ages(trajectories) >= 0)


class Effects(Settings):
    """The values that the cells of a DDM take."""

    alpha: float = 10.0
    """α: the cell of a new token after which some earlier confidences rose and some fell."""
    beta: float = 0.5
    """±β: the cell of a new token after which they all rose, or all fell."""
    gamma: float = 2.0
    """±γ: the cell of an earlier token whose confidence rose or fell."""


class DDM(Feature):
    """The Directed Decoding Map of "Every Step Counts": which way each step moved the earlier tokens' confidences.

    A tie gives 0, and so does a new token when every change is a tie.
    """

    kind = "ddm"
    effects: Effects = Effects()
    """The values that its cells take."""
    variant: Literal["paper", "released"] = "paper"
    """`paper` is Eqs. 1 and 2. `released` is the authors' code.

    That gives α only when the signs' longest alternating suffix is even.
    """
    tolerance: NonNegativeFloat = 0.0
    """A change no larger than this is a tie."""

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        confidence, age = trajectories.need("confidence", self.kind), ages(trajectories)
        change = np.diff(confidence, axis=1, prepend=confidence[:, :1])
        rose = (age > 0) & (change > self.tolerance)
        fell = (age > 0) & (change < -self.tolerance)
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
