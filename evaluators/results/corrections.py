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


def _left_auto(row: Values, results: Values) -> bool:
    conditions = results.get("arms", {}).get(row.get("arm"), {}).get("conditions", {})
    judged = row.get("ppl") is not None and results["config"]["judge"]["dtype"] == "auto"
    return judged or "auto" in conditions.values()


CORRECTIONS = [
    Correction(
        "intervals",
        "Its values stand, but its intervals came from resampling, and were too narrow at the edge of the sample: "
        "above all for a TPR whose threshold was estimated from few negatives.",
        lambda row, _: row["experiment"] != "speed" and any(k.endswith("_lo") and row[k] is not None for k in row),
    ),
    Correction(
        "auto dtype",
        "It does not record what an `auto` dtype became, so it is compared only with runs on a like device.",
        _left_auto,
    ),
]


def lacking(row: Values, results: Values) -> list[Correction]:
    """The corrections that affect a row, and that the code which made it did not have."""
    had = results.get("provenance", {}).get("corrections", ())
    return [each for each in CORRECTIONS if each.name not in had and each.affects(row, results)]


def names(corrections: list[Correction]) -> str | None:
    return ", ".join(each.name for each in corrections) or None
