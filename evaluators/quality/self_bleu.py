"""How alike the answers to one prompt are under one key."""

from functools import cache
from itertools import permutations
from statistics import fmean
from typing import Annotated, ClassVar

from pydantic import Field
from sacrebleu import BLEU

from tracemark.evaluators.quality.metric import Metric, Sample
from tracemark.evaluators.stats.intervals import Bounds

MOST_ANSWERS = 32  # each pair is scored


class SelfBleu(Metric):
    """The mean BLEU of one answer against another, over the ordered pairs of a prompt's answers as they were written.

    Texygen's Self-BLEU takes all the others as references at once, and so grows with their number. This one does
    not, which lets sets of different sizes be compared. The two agree on two answers.
    """

    kind = "self_bleu"
    title: ClassVar[str] = "Self-BLEU"
    higher_is_better: ClassVar[bool] = False
    limits: ClassVar[Bounds] = (0, 1)
    reads_detection: ClassVar[bool] = False

    answers: Annotated[int, Field(ge=2, le=MOST_ANSWERS)] = 3
    """How many times each prompt is answered. All the answers are decoded and stored."""

    def answers_per_prompt(self) -> int:
        return self.answers

    def measure(self, sample: Sample) -> float | None:
        if sample.original_text is None or not sample.other_answers:
            return None
        return fmean(bleu(*pair) for pair in permutations([sample.original_text, *sample.other_answers], 2))


def bleu(text: str, reference: str) -> float:
    """From 0 to 1. Two empty answers are alike, though BLEU gives them 0."""
    if text.split() == reference.split():
        return 1.0
    return min(_scorer().sentence_score(text, [reference]).score / 100, 1.0)


@cache
def _scorer() -> BLEU:
    return BLEU(tokenize="13a", smooth_method="exp", effective_order=True)
