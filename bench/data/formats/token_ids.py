"""Token ids in place of a text."""

import re
from typing import Any

from tracemark.bench.data.formats.lines import MAX_RECORD
from tracemark.bench.errors import TracemarkError

NAMED = re.compile(r"(^|[\W_])(ids|tokens)$")
SPELT = re.compile(r"\s*+\[?+(?:[\s,]*+-?[0-9]{1,18}+(?![0-9]))*+[\s,]*+\]?+\s*+")


def is_ids(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(each) is int for each in value)


def within_limit(ids: list[int], place: str) -> list[int]:
    if len(ids) > MAX_RECORD:
        raise TracemarkError(f"{place}: over the limit of {MAX_RECORD:,} token ids per record. Split the text")
    return ids


def read_ids(column: str, value: Any, place: str) -> list[int] | None:
    """None if the value holds no ids. A table's cell spells them out, so there the column's name must say so."""
    if is_ids(value):
        return list(value)
    if not (isinstance(value, str) and NAMED.search(column)):
        return None
    if SPELT.fullmatch(value):
        return [int(number) for number in re.findall(r"-?[0-9]+", value)]
    if column.endswith("ids"):
        raise TracemarkError(f"{place}: '{column}' must be token ids such as [5, 17, 3], found {value!r:.40}")
    return None
