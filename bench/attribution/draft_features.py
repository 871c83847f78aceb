"""Features of how drafts change. They need no confidences, and read DiffusionGemma's trajectories too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracemark.bench.attribution.features import Feature
from tracemark.bench.attribution.summaries import QUANTILES
from tracemark.bench.attribution.trajectories import Trajectories

BINS = 8  # equal parts of an answer, or of its steps
MOST_CHANGES = 4  # larger counts are pooled with this one


@dataclass(frozen=True)
class Revisions:
    """The changes to one answer's tokens, in order, without those past its end."""

    steps: np.ndarray
    positions: np.ndarray
    tokens: np.ndarray
    lock_step: np.ndarray
    """[L] for an answer of L tokens."""
    step_count: int

    @property
    def discarded(self) -> np.ndarray:
        """True for each change that a later one replaced."""
        return self.steps < self.lock_step[self.positions]


def revisions(trajectories: Trajectories) -> Iterator[Revisions]:
    size = trajectories.shape[1]
    for chunk in trajectories.chunks():
        rows, steps, positions, tokens = chunk.listed_writes()
        lock_step, in_answer = chunk.need("commit_step", "a list of unmaskings"), chunk.in_answer()
        lengths = np.full(len(chunk), size) if in_answer is None else in_answer.sum(1)
        step_counts = (chunk.need("block_start", "a list of unmaskings") < size).sum(1)
        for row, own in enumerate(np.split(np.arange(len(rows)), np.searchsorted(rows, range(1, len(chunk))))):
            own = own[positions[own] < lengths[row]]
            yield Revisions(steps[own], positions[own], tokens[own], lock_step[row, : lengths[row]], step_counts[row])


class Changes(Feature):
    """How often each position's token has changed so far. Its first token is no change."""

    kind = "changes"
    access = "drafts"

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        rows, steps, positions, _ = trajectories.listed_writes()
        written = np.zeros((len(trajectories), *trajectories.cells), np.float32)
        inside = (steps < written.shape[1]) & (positions < written.shape[2])
        written[rows[inside], steps[inside], positions[inside]] = 1
        return (written.cumsum(1) - 1).clip(min=0)


class DraftSummaries(Feature):
    """When an answer's positions lock and how often they change, in as many numbers whatever its length and steps."""

    kind = "draft_summaries"
    access = "drafts"
    has_cells = False

    def extract(self, trajectories: Trajectories) -> np.ndarray:
        return np.array([summary(each) for each in revisions(trajectories)], np.float32)


def summary(answer: Revisions) -> np.ndarray:
    size, step_count = len(answer.lock_step), max(answer.step_count, 1)
    lock_step = answer.lock_step if size else np.zeros(1, int)  # an empty answer counts as one idle position
    first_step = lock_step.copy()
    np.minimum.at(first_step, answer.positions, answer.steps)
    changes = np.bincount(answer.positions[answer.discarded], minlength=len(lock_step))
    locked = lock_step / step_count
    unsettled = np.log1p(lock_step - first_step)  # from a position's own first step, so that later blocks compare
    parts = np.arange(len(lock_step)) * BINS // len(lock_step)
    jumps = np.diff(lock_step)

    def by_part(values: np.ndarray) -> np.ndarray:
        return np.bincount(parts, values, BINS) / np.bincount(parts, minlength=BINS).clip(min=1)

    def by_time(steps: np.ndarray) -> np.ndarray:
        return np.bincount((steps * BINS // step_count).clip(max=BINS - 1), minlength=BINS) / len(lock_step)

    by_position = locked, unsettled, np.log1p(changes)
    columns: list[Any] = [
        np.log1p([size, step_count]),
        [statistic(values) for values in by_position for statistic in (np.mean, np.std)],
        np.quantile(by_position, QUANTILES, axis=1).ravel(),
        *map(by_part, by_position),
        np.bincount(changes.clip(max=MOST_CHANGES), minlength=MOST_CHANGES + 1) / len(lock_step),
        by_time(lock_step),
        by_time(answer.steps[answer.steps > first_step[answer.positions]]),
        np.array([(jumps < 0).sum(), (jumps == 0).sum(), (jumps == 1).sum(), np.log1p(abs(jumps)).sum()]) / len(locked),
    ]
    return np.concatenate(columns)
