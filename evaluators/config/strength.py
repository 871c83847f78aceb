"""The strengths at which the frontier tries a watermark."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notices_hidden
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.run_config import RunConfig

Strength = float | None  # None is no limit
SCALED = (0.125, 0.25, 0.5, 1, 2)  # of its own strength, for a setting whose units are unknown
UNLIMITED = (0.25, 0.5, 1, 2, None)


def at_each_strength(point: RunConfig, listed: Mapping[str, Sequence[Strength]]) -> list[RunConfig]:
    """Weakest first. A watermark that reads no strength, or whose user fixed it, has its own alone.

    The study's list for its name comes first, then the preset's own ladder, and then the list for its channel's kind.
    """
    assert point.watermark
    if "watermark.strength" in keys_of(point.overrides) or not point.reads_strength:
        return [point]
    if named := listed.get(point.watermark.name):
        return [_at(point, each) for each in _weakest_first(named, point.ladder)]
    if point.ladder:
        return [_at(point, each) for each in point.ladder]
    kind = point.watermark.channel.kind
    in_channels_units = ("channel", "strength") in point.strength_settings or kind not in ("order", "bias")
    if kind in listed and in_channels_units:
        return [_at(point, each) for each in _weakest_first(listed[kind], [])]
    own = point.values["watermark"].get("strength")
    return _valid(point, [own * factor for factor in SCALED] if own else UNLIMITED) or [point]


def _weakest_first(strengths: Sequence[Strength], ladder: Sequence[Strength]) -> list[Strength]:
    """Where a preset's ladder descends, less is stronger."""
    numbers = [each for each in ladder if each is not None]
    sign = -1 if numbers and numbers[0] > numbers[-1] else 1
    return sorted(set(strengths), key=lambda each: math.inf if each is None else sign * each)


def _valid(point: RunConfig, guesses: Sequence[Strength]) -> list[RunConfig]:
    """Without those that the setting refuses, as an integer does a half."""
    points = []
    for guess in guesses:
        with suppress(TracemarkError), notices_hidden():
            if _at(point, guess).watermark:
                points.append(_at(point, guess))
    return points


def _at(point: RunConfig, strength: Strength) -> RunConfig:
    if isinstance(point.values["watermark"].get("strength"), int) and strength is not None and strength % 1 == 0:
        strength = int(strength)
    return point.updated("watermark", {"strength": strength})
