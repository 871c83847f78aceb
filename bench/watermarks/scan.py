"""`detector=scan`: any valid detector, tried on stretches of a text, to find a watermarked span in a longer one.

The stretches depend only on the text's length, and each one's p-value is valid over keys. So is the least of them
times their number (Bonferroni), however they overlap or repeat. The span's edges are then refined by further tests,
which have no part in the p-value.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.watermarks.detectors import KEY_MARGIN, MIN_TOKENS, SMALLEST_P, Detector, Evidence, per_key
from tracemark.bench.watermarks.habits import Habits, habits_of
from tracemark.bench.watermarks.keys import Key

if TYPE_CHECKING:
    from tracemark.bench.models.codec import Codec

SCAN = "scan"
SHORTEST = 64  # tokens of a stretch; the other lengths are its doublings
LONGEST_IN_EACH_PHASE = 512  # where every phase is tried; it keeps the time linear
ANY_VOCABULARY = 256
USUAL_FPR = 0.001


class Stretch(NamedTuple):
    """Tokens [start, stop), with their evidence in digits: −log10 p."""

    start: int
    stop: int
    digits: float
    score: float

    @property
    def strength(self) -> tuple[float, float]:
        return self.digits, self.score

    @property
    def length(self) -> int:
        return self.stop - self.start


Test = Callable[[int, int], Stretch]
MOST_DIGITS = -math.log10(SMALLEST_P)


def can_scan(detectors: Sequence[Detector]) -> bool:
    return any(each.valid for each in detectors)


def scan_for(watermark: str, detectors: Sequence[Detector], codec: Codec | None) -> Detector:
    """The scan by the first of a rule's detectors that is valid, unless a later one reaches smaller p-values."""
    if not can_scan(detectors):
        raise TracemarkError(
            f"detector=scan needs a p-value that is valid over keys, and watermark={watermark} has none: it has no "
            f"key, or no detector with valid=True. Choose from {', '.join(each.name for each in detectors)}"
        )
    detector = min((each.over_keys or each for each in detectors if each.valid), key=lambda each: each.least_p)
    return scan(detector, cache(partial(habits_of, detector, codec.size if codec else ANY_VOCABULARY)))


def scan(detector: Detector, habits: Callable[[], Habits] = Habits, longest: float = math.inf) -> Detector:
    """With the margin for one key. `habits` is asked only once there is a text, since a detector may load a model."""

    def statistic(key: Key, ids: np.ndarray) -> Evidence:
        return _scan(detector, habits(), longest, key, ids)

    over_keys = replace(Detector.with_exact_null(statistic), least_p=detector.least_p, finds_span=True)
    return per_key(over_keys, name=SCAN)


def stretches(tokens: int, period: int, longest: float) -> list[tuple[int, int]]:
    """The whole text, and stretches of each length that overlap by half; each from `period` successive starts."""
    found = [(phase, tokens) for phase in range(min(period, SHORTEST // 2))]
    length = SHORTEST
    while length < tokens and length <= longest:
        for first in (*range(0, tokens - length, length // 2), tokens - length):
            starts = range(first, first + min(period, length // 2))
            found += [(start, min(start + length, tokens)) for start in starts]
        length *= 2
    return [(start, stop) for start, stop in dict.fromkeys(found) if not start or stop - start >= MIN_TOKENS]


def _scan(detector: Detector, habits: Habits, longest: float, key: Key, ids: np.ndarray) -> Evidence:
    def test(start: int, stop: int) -> Stretch:
        found = detector.statistic(key, ids[start:stop])
        if math.isnan(found.p_value):
            raise TracemarkError(f"detector={detector.name} gave NaN. Fix the detector")
        return Stretch(start, stop, -math.log10(max(found.p_value, SMALLEST_P)), found.score)

    period = habits.period or len(ids)
    if period > 1:
        longest = min(longest, LONGEST_IN_EACH_PHASE)
    tested = [test(start, stop) for start, stop in stretches(len(ids), period, longest)]
    if detector.least_p * len(tested) * KEY_MARGIN > USUAL_FPR:
        notice(
            f"detector={detector.name} gives no p-value below {detector.least_p:g}, which is too coarse for a scan to "
            f"flag long texts at an FPR of {USUAL_FPR:g}. Give the rule a detector that is an exact test"
        )
    best = _strongest(tested)
    start, stop = best.start, best.stop
    found = detector.statistic(key, ids[start:stop])
    p_value = max(found.p_value, SMALLEST_P) * len(tested)
    if p_value * KEY_MARGIN < 1:  # otherwise there is nothing to locate
        start, stop = _refined(test, tested, period, len(ids))
        found = detector.statistic(key, ids[start:stop])
    return replace(
        Evidence.of(p_value, np.pad(found.marks, (start, len(ids) - stop))),
        tokens_scored=found.tokens_scored,
        message=found.message if habits.keeps_message else None,
        span=(start, stop),
    )


def _strongest(tested: Sequence[Stretch]) -> Stretch:
    return max(tested, key=lambda each: each.strength)


def _refined(test: Test, tested: list[Stretch], period: int, tokens: int) -> tuple[int, int]:
    """The span near the best stretch that has the most evidence."""
    test = cache(test)
    best = _climb(test, _strongest(tested), period, tokens)
    if best.digits < MOST_DIGITS or len(tested) == 1:
        return best.start, best.stop
    # No float tells such p-values apart, so each edge is found from a short stretch at that end.
    first, last = _ends_of_strong_run(tested)
    start = _climb(test, first, period, tokens, moves_stop=False).start
    return start, _climb(test, last, period, tokens, moves_start=False).stop


def _climb(
    test: Test, best: Stretch, period: int, tokens: int, moves_start: bool = True, moves_stop: bool = True
) -> Stretch:
    """Move an edge while that adds evidence, by ever smaller steps. The start keeps its phase."""

    def neighbours(step: int) -> Iterator[tuple[int, int]]:
        in_phase = max(step // period, 1) * period
        for times in (-1, 1, -2, 2, -3, 3):
            if moves_start:
                yield max(best.start + times * in_phase, best.start % period), best.stop
            if moves_stop:
                yield best.start, min(best.stop + times * step, tokens)

    parts = 4
    while True:
        step = max(best.length // parts, 1)
        near = [test(start, stop) for start, stop in neighbours(step) if stop - start >= MIN_TOKENS]
        better = _strongest([best, *near])
        if better is best and step == 1:
            return best
        if better is best:
            parts *= 3
        best = better


def _ends_of_strong_run(tested: list[Stretch]) -> tuple[Stretch, Stretch]:
    """Of strong stretches that adjoin, at the greatest length whose evidence leaves room to grow."""
    peaks = {SHORTEST: 0.0}
    for each in tested:
        if each.length.bit_count() == 1:
            peaks[each.length] = max(peaks.get(each.length, 0), each.digits)
    length = max((length for length, peak in peaks.items() if peak < MOST_DIGITS / 3), default=SHORTEST)
    alike = [each for each in tested if each.length == length] or tested
    least = _strongest(alike).digits / 4
    runs: list[list[Stretch]] = []
    for each in sorted(each for each in alike if each.digits >= least):
        if not runs or each.start > runs[-1][-1].stop:
            runs.append([])
        runs[-1].append(each)
    run = max(runs, key=lambda run: sum(each.digits for each in run))
    return run[0], run[-1]
