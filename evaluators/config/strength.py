"""The strengths at which a watermark is tried for its quality-detectability curve."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notices_hidden
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.run_config import RunConfig

Strength = float | None  # None is no limit, unless a ladder begins with it
SCALED = (0.25, 0.5, 1, 2)  # of its own strength, for a setting whose units are unknown
UNLIMITED = (0.5, 1, 2, None)
STEP = 2  # from the end of a ladder to the next strength
LEAP = 4  # stands for the step to or from a strength of 0 or None


def is_tunable(point: RunConfig) -> bool:
    """Whether the watermark reads a strength, and its user has not fixed that."""
    return point.reads_strength and "watermark.strength" not in keys_of(point.overrides)


def strength_of(point: RunConfig) -> Strength:
    return point.values["watermark"].get("strength")


def at_each_strength(point: RunConfig, listed: Mapping[str, Sequence[Strength]]) -> list[RunConfig]:
    """Weakest first. A watermark that is not tunable has its own alone.

    The study's list for its name comes first, then the preset's own ladder, and then the list for its channel's kind.
    """
    assert point.watermark
    if not is_tunable(point):
        return [point]
    if named := listed.get(point.watermark.name):
        return [at_strength(point, each) for each in _weakest_first(named, point)]
    if point.ladder:
        return [at_strength(point, each) for each in point.ladder]
    kind = point.watermark.channel.kind
    in_channels_units = ("channel", "strength") in point.strength_settings or kind not in ("order", "bias")
    if kind in listed and in_channels_units:
        return [at_strength(point, each) for each in _weakest_first(listed[kind], point)]
    own = strength_of(point)
    return _valid(point, [own * factor for factor in SCALED] if own else UNLIMITED) or [point]


def inserted_at(place: int, ladder: Sequence[RunConfig]) -> RunConfig | None:
    """A new strength for that place in a ladder: a step beyond an end, or midway. None if the setting has no room."""
    point, strengths = ladder[0], [strength_of(each) for each in ladder]
    weaker = strengths[place - 1] if place else None
    stronger = strengths[place] if place < len(ladder) else None
    if not is_tunable(point) or any(each and each < 0 for each in (weaker, stronger)):
        return None
    step = 1 / STEP if _descends(point.ladder) else STEP
    if weaker and stronger:
        guess = math.sqrt(weaker * stronger)
    elif weaker:
        guess = weaker * step
    elif stronger:
        guess = stronger / step
    else:
        return None
    fresh = [each for each in (float(f"{guess:.4g}"), round(guess)) if each and each not in strengths]
    return next(iter(_valid(point, fresh)), None)


def levels(ladder: Sequence[RunConfig]) -> list[float]:
    """Rising numbers that are spaced as the strengths are, whatever their units and direction. No limit is infinite."""
    strengths, found = [strength_of(each) for each in ladder], [1.0]
    for weaker, stronger in pairwise(strengths):
        ratio = stronger / weaker if weaker and stronger else 0
        found.append(found[-1] * (max(ratio, 1 / ratio) if ratio > 0 else LEAP))
    if len(found) > 1 and not strengths[-1]:
        found[-1] = math.inf
    return found


def at_strength(point: RunConfig, strength: Strength) -> RunConfig:
    if strength is not None and strength % 1 == 0 and isinstance(strength_of(point), int):
        strength = int(strength)
    return point.updated("watermark", {"strength": strength})


def accepts(point: RunConfig, strength: float) -> bool:
    return bool(_valid(point, [strength]))


def _descends(ladder: Sequence[Strength]) -> bool:
    """Whether less is stronger."""
    numbers = [each for each in ladder if each is not None]
    return bool(numbers) and numbers[0] > numbers[-1]


def _weakest_first(strengths: Sequence[Strength], point: RunConfig) -> list[Strength]:
    """None keeps its end of the preset's ladder, or else of this list. For the order channel it is the strongest."""
    assert point.watermark
    if None in point.ladder and len(point.ladder) > 1:
        none_first = point.ladder[0] is None
    else:
        none_first = strengths[0] is None and point.watermark.channel.kind != "order"
    numbers: list[Strength] = [*sorted({e for e in strengths if e is not None}, reverse=_descends(point.ladder))]
    if None not in strengths:
        return numbers
    return [None, *numbers] if none_first else [*numbers, None]


def _valid(point: RunConfig, guesses: Sequence[Strength]) -> list[RunConfig]:
    """Without those that the setting refuses, as an integer does a half."""
    points = []
    for guess in guesses:
        with suppress(TracemarkError), notices_hidden():
            if (found := at_strength(point, guess)).watermark:
                found.check()
                points.append(found)
    return points
