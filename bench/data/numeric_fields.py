"""Numbers in users' records, as JSON and spreadsheets spell them."""

import math
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tracemark.bench.data.formats.lines import fold
from tracemark.bench.data.formats.paths import DEEPEST
from tracemark.bench.data.reader import Record
from tracemark.bench.errors import TracemarkError

NO_NUMBER = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none")
TRUTHS = {"true": 1.0, "false": 0.0}
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?")
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
ROW_NUMBERS = re.compile(r"|unnamed: \d+|__index_level_\d+__")  # as pandas saves its index
MOST_FIELDS = 200


def spelt(value: Any) -> str:
    return "" if value is None else fold(str(value)).replace("\u2212", "-")


def numbers(texts: Sequence[str]) -> list[float | None]:
    """Of one column's `spelt` values: NaN for a gap, and None for what is no number.

    A comma is a decimal one if some value shows that it must be, and none has a point.
    """
    commas = any(DECIMAL_COMMA.fullmatch(text) and not MAY_BE_THOUSANDS.fullmatch(text) for text in texts)
    commas &= not any("." in text for text in texts)
    return [_number(text.replace(",", ".") if commas else text) for text in texts]


def _number(text: str) -> float | None:
    try:
        return math.nan if text in NO_NUMBER else float(text)
    except ValueError:
        return None


@dataclass
class NumericFields:
    """The fields of a file that nothing else reads."""

    by_record: list[dict[str, float]]
    names: list[str] = field(default_factory=list)
    unused: dict[str, str] = field(default_factory=dict)
    """Why each of the others is not numeric."""


def numeric_fields(records: Sequence[Record], read: Container[str]) -> NumericFields:
    """Of all fields but those that are `read` already. One inside an object has a dotted name."""
    columns: dict[str, dict[int, str]] = {}
    for index, record in enumerate(records):
        for name, value in _leaves(record.fields, read):
            columns.setdefault(name, {})[index] = "a list" if isinstance(value, list) else spelt(value)
    found = NumericFields([{} for _ in records])
    for name, column in columns.items():
        texts = list(column.values())
        values = [TRUTHS.get(text, number) for text, number in zip(texts, numbers(texts), strict=True)]
        given = {i: value for i, value in zip(column, values, strict=True) if value is None or not math.isnan(value)}
        usable = {i: value for i, value in given.items() if value is not None and math.isfinite(value)}
        if ROW_NUMBERS.fullmatch(name):
            found.unused[name] = "has no name"
        elif not given:
            found.unused[name] = "is empty"
        elif len(usable) < len(given):
            odd = min(given.keys() - usable.keys())
            found.unused[name] = f"is not a finite number at {records[odd].place}"
        else:
            found.names.append(name)
            for index, number in usable.items():
                found.by_record[index][name] = number
    if len(found.names) > MOST_FIELDS:
        raise TracemarkError(
            f"{records[0].place}: the file has {len(found.names)} numeric fields, and each would be a metric. "
            f"Keep {MOST_FIELDS} or fewer"
        )
    return found


def _leaves(fields: Mapping[str, Any], read: Container[str], path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        own = (*path, fold(str(key)))
        if (name := ".".join(own)) in read:
            continue
        if isinstance(value, Mapping) and len(own) < DEEPEST:
            yield from _leaves(value, read, own)
        else:
            yield name, value
