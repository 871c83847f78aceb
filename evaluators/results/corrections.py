"""Faults that earlier code had, and which rows of a stored run each one touched."""

from collections.abc import Callable
from typing import Any, NamedTuple

Values = dict[str, Any]


class Correction(NamedTuple):
    name: str
    """Runs record it, so it never changes."""
    says: str
    """One sentence on what was wrong."""
    affects: Callable[[Values, Values], bool]
    """Of a row, and the whole results.json that holds it, made without this correction."""


CORRECTIONS: list[Correction] = []


def lacking(row: Values, results: Values) -> list[Correction]:
    """The corrections that affect a row, and that the code which made it did not have."""
    had = results.get("provenance", {}).get("corrections", ())
    return [each for each in CORRECTIONS if each.name not in had and each.affects(row, results)]


def names(corrections: list[Correction]) -> str | None:
    return ", ".join(each.name for each in corrections) or None
