"""Compares flat settings, and names things by the settings in which they differ."""

from collections.abc import Sequence
from typing import Any

from tracemark.bench.hashing import digest
from tracemark.evaluators.report.load.rows import Values
from tracemark.evaluators.results.tables import grouped


def without(settings: Values, *names: str) -> Values:
    """Less those keys, and the groups of keys that end with a dot."""
    groups = tuple(name for name in names if name.endswith("."))
    return {key: value for key, value in settings.items() if key not in names and not key.startswith(groups)}


def digest_without(settings: Values, *names: str) -> str:
    """Equal for settings that differ only in those."""
    return digest(without(settings, *names))


def told_apart(names: Sequence[str], settings: Sequence[Values]) -> list[str]:
    """The names. Those that are alike are followed, in brackets, by the settings in which they differ."""
    distinct = list(names)
    for places in grouped(range(len(names)), names.__getitem__).values():
        keys = dict.fromkeys(key for place in places for key in settings[place])
        varying = [key for key in keys if len({digest(settings[place].get(key)) for place in places}) > 1]
        for place in places:
            own = settings[place]
            if shown := [f"{short_key(key)}={_shown(key, own[key])}" for key in varying if key in own]:
                distinct[place] += f" ({', '.join(shown)})"
    return distinct


def short_key(key: str) -> str:
    return key.removeprefix("watermark.").removeprefix("attribution.").removeprefix("effects.")


def _shown(key: str, value: Any) -> str:
    if key.endswith(("weights", "fingerprint", "source")):
        return digest(value)[:6]
    if value is None:
        return "null"
    return f"{value:g}" if isinstance(value, float) else str(value)
