"""A study's grid of settings, narrowed by the user's own overrides."""

import json
import shlex
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, product

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.hashing import digest
from tracemark.evaluators.config.compose import expand, flatten, keys_of, setting_of
from tracemark.evaluators.config.points import PointComposer
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.results.tables import grouped

Overrides = tuple[str, ...]  # overrides that go together
EVERY_PRESETS = ("strength", "lookahead")  # a watermark accepts these even where nothing reads them


def points_of(config: RunConfig, grid: Iterable[Sequence[str]]) -> list[RunConfig]:
    """The product of the axes, each narrowed to the options that the user chose."""
    composer = PointComposer(config)
    axes = [[entry for line in axis for entry in _entries(line)] for axis in grid]
    for choice in composer.choices:
        axes = [_narrowed(composer, axis, choice) for axis in axes]
    points = (composer.point([*composer.choices, *chain(*entries)]) for entries in product(*axes))
    return list({point.digest: point for point in points}.values())


@cache
def _entries(line: str) -> list[Overrides]:
    return list(product(*map(expand, shlex.split(line))))


def _narrowed(composer: PointComposer, axis: list[Overrides], choice: str) -> list[Overrides]:
    """The entries with the user's option, and those that name none. The job's own settings come first."""
    group, option = setting_of(choice)
    named = grouped(axis, lambda entry: next((str(v) for k, v in map(setting_of, entry) if k == group), None))
    free = named.pop(None, [])
    if not named:
        return axis
    if str(option) in named:
        kept = [entry for entry in axis if entry in free or entry in named[str(option)]]
    else:
        kept = [*_borrowed(composer, list(named.items()), choice), *free]
    return sorted(kept, key=lambda entry: not _is_own(composer.job, entry, group))


def _borrowed(
    composer: PointComposer, listed: list[tuple[str | None, list[Overrides]]], choice: str
) -> list[Overrides]:
    """For an option that the axis does not list: the first sweep that fits it, beside its own settings."""
    group, _ = setting_of(choice)
    plain = [_without(entry, group, f"{group}.") for entry in listed[0][1]]
    swept = {key for _, entries in listed for key in keys_of([*chain(*entries)]) if key.startswith(f"{group}.")}
    if not swept or swept & set(keys_of(composer.job.overrides)):
        return plain
    for lender, entries in listed:
        if group == "watermark" and (own := _own_ladder(composer, entries, choice)):
            return own
        sweep = [(choice, *_without(entry, group)) for entry in entries]
        if _fits(composer, sweep, group):
            notice(f"this study does not list {choice}, so it is tried at the settings listed for {group}={lender}")
            return sweep if any(_is_own(composer.job, entry, group) for entry in sweep) else [*plain, *sweep]
    notice(f"this study has no sweep that fits {choice}, which runs at its own settings alone")
    return plain


def _own_ladder(composer: PointComposer, entries: list[Overrides], choice: str) -> list[Overrides]:
    """Where the entries sweep the strength, the same at the strengths that the chosen preset lists, and at its own."""
    swept = {override for override in chain(*entries) if keys_of([override]) == ["watermark.strength"]}
    if len(swept) < 2 or not composer.job.ladder:
        return []
    strengths = dict.fromkeys([composer.job.values["watermark"].get("strength"), *composer.job.ladder])
    rests = dict.fromkeys(_without(entry, "watermark", "watermark.") for entry in entries)
    return [(choice, f"watermark.strength={json.dumps(each)}", *rest) for each in strengths for rest in rests]


def _fits(composer: PointComposer, sweep: list[Overrides], group: str) -> bool:
    """The option must read what is swept, and accept every value."""
    idle = EVERY_PRESETS if group == "watermark" else ()
    try:
        points = [composer.point(entry) for entry in sweep]
        read = {digest({key: value for key, value in each.values[group].items() if key not in idle}) for each in points}
        if len(read) < 2:
            return False
        for point in points:
            _ = point.watermark if group == "watermark" else point.group(group)
    except TracemarkError:
        return False
    return True


def _is_own(config: RunConfig, entry: Overrides, group: str) -> bool:
    own = flatten(config.values)
    return all(own.get(key) == value for key, value in map(setting_of, entry) if key.startswith(f"{group}."))


def _without(entry: Overrides, group: str, *prefixes: str) -> Overrides:
    pairs = zip(entry, keys_of(entry), strict=True)
    return tuple(override for override, key in pairs if key != group and not key.startswith(prefixes))
