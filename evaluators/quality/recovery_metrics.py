"""How much a detector recovers of a message or of a pasted span. A text that it cannot score is a failure."""

from typing import ClassVar

from tracemark.evaluators.quality.metric import Metric, Sample
from tracemark.evaluators.stats.intervals import Bounds

CHANCE = 0.5


class RecoveryMetric(Metric):
    higher_is_better: ClassVar[bool] = True
    limits: ClassVar[Bounds] = (0, 1)


class BitAccuracy(RecoveryMetric):
    kind = "bit_accuracy"
    title: ClassVar[str] = "bit accuracy"

    def measure(self, sample: Sample) -> float:
        assert sample.message is not None
        if (read := _message_read(sample)) is None:
            return CHANCE
        return 1 - (read ^ sample.message).bit_count() / sample.message_bits


class ExactRecovery(RecoveryMetric):
    kind = "exact_recovery"
    title: ClassVar[str] = "exact recovery"

    def measure(self, sample: Sample) -> float:
        return _message_read(sample) == sample.message


class SpanOverlap(RecoveryMetric):
    """The characters in both the detected span and the true one, over those in either."""

    kind = "span_overlap"
    title: ClassVar[str] = "span overlap"

    def measure(self, sample: Sample) -> float:
        if not (sample.true_span and sample.detected_span):
            return 0
        starts, ends = zip(_stripped(sample.text, sample.true_span), sample.detected_span, strict=True)
        in_both = min(ends) - max(starts)
        return in_both / (max(ends) - min(starts)) if in_both > 0 else 0


def _stripped(text: str, span: tuple[int, int]) -> tuple[int, int]:
    """Without whitespace at its ends, as a detected span is."""
    start, end = span
    return end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip())


def _message_read(sample: Sample) -> int | None:
    if not sample.detection or (read := sample.detection.message) is None:
        return None
    if read != int(read) or not 0 <= int(read) < 1 << sample.message_bits:
        raise ValueError(f"the detector read the message {read}, which is not a number of {sample.message_bits} bits")
    return int(read)


OF_MESSAGES: dict[str, Metric] = {each.kind: each() for each in (BitAccuracy, ExactRecovery)}
OF_SPANS: dict[str, Metric] = {SpanOverlap.kind: SpanOverlap()}
