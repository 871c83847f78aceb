"""Whether an answer loops."""

from typing import Annotated, ClassVar

from pydantic import Field, PositiveInt

from tracemark.evaluators.quality.metric import Metric, Sample
from tracemark.evaluators.stats.intervals import Bounds


class Loops(Metric):
    """The rule of LFBB (arXiv 2610.32205; `loop` in its scripts/report.py), on the answer as it was written.

    Words are split at whitespace, and keep their case and punctuation.
    """

    kind = "loops"
    title: ClassVar[str] = "looping answers"
    higher_is_better: ClassVar[bool] = False
    limits: ClassVar[Bounds] = (0, 1)
    reads_detection: ClassVar[bool] = False

    words: PositiveInt = 4
    """The words in an n-gram."""
    share: Annotated[float, Field(ge=0, lt=1)] = 0.15
    """An answer loops if more of its n-grams than this repeat an earlier one."""

    def measure(self, sample: Sample) -> bool | None:
        if sample.original_text is None:
            return None
        words = sample.original_text.split()
        count = len(words) - self.words + 1
        distinct = {tuple(words[start : start + self.words]) for start in range(count)}
        return count > 0 and (count - len(distinct)) / count > self.share
