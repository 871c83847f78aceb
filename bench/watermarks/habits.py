"""The properties of a detector that a scan needs. They are measured on random tokens, so no rule declares them.

Neither the user's key nor their text has a part in this. A wrong answer could cost a scan power, but never validity.
"""

from dataclasses import dataclass

import numpy as np

from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import generator
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.bench.watermarks.keys import Key

TEXTS, TOKENS = 16, 320
LONGEST_PERIOD = 64
ALIKE = 0.85  # a correlation
KEY, OTHER_KEY = Key("a key to try detectors with"), Key("another key to try detectors with")


@dataclass(frozen=True)
class Habits:
    """How a detector depends on where a text starts."""

    period: int | None = 1
    """It finds a watermark whose first tokens are cut off, if they are a multiple of this. None if it never does."""
    keeps_message: bool = True
    """False if it still finds the watermark then, but reads another message."""


def habits_of(detector: Detector, vocabulary: int) -> Habits:
    """Refuses a detector that ignores its key."""
    texts = generator("habits").integers(vocabulary, size=(TEXTS, TOKENS))
    whole = [detector.statistic(KEY, ids) for ids in texts]
    scores = [each.score for each in whole]
    if len(set(scores)) > 1 and scores == [detector.statistic(OTHER_KEY, ids).score for ids in texts]:
        raise TracemarkError(
            f"detector=scan needs a keyed watermark, and detector={detector.name} gives the same scores under any "
            "key, so its p-value cannot hold over keys. Make the rule depend on its key"
        )
    for lost in range(1, LONGEST_PERIOD + 1):
        cut = [detector.statistic(KEY, ids[lost:]) for ids in texts]
        if _are_alike(whole, cut, lost):
            same = sum(before.message == after.message for before, after in zip(whole, cut, strict=True))
            return Habits(lost, keeps_message=lost > 1 or same > TEXTS / 2)
    return Habits(None)


def _are_alike(whole: list[Evidence], cut: list[Evidence], lost: int) -> bool:
    """By each token's evidence, or else by the scores. One text is enough: another's best phase may change by luck."""
    marks = [(before.marks[lost:], after.marks) for before, after in zip(whole, cut, strict=True)]
    if telling := [(before, after) for before, after in marks if np.ptp(before) and np.ptp(after)]:
        return any(np.corrcoef(before, after)[0, 1] > ALIKE for before, after in telling)
    scores = np.array([[each.score for each in side] for side in (whole, cut)])
    return not np.ptp(scores, axis=1).all() or np.corrcoef(scores)[0, 1] > ALIKE
