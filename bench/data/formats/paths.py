"""A column's name as a dotted path into a record, such as `choices.0.message.content`."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tracemark.bench.data.formats.chat import is_chat
from tracemark.bench.data.formats.lines import fold
from tracemark.bench.data.formats.token_ids import is_ids

DEEPEST = 32  # objects and lists, one inside another
SAMPLED, SUGGESTED = 3, 5  # items of a list that are looked at for suggestions; paths that are named
INDEX = re.compile(r"-?[0-9]{1,9}")
Trail = tuple[str | int, ...]


@dataclass(frozen=True)
class PathEnd:
    """Where a path has led in a record."""

    value: Any
    trail: Trail = ()
    """The keys and indices that led here."""
    fields: ChainMap[str, Any] = field(default_factory=ChainMap)
    """Those of the objects on the way, under their names in lower case."""
    items: tuple[tuple[int, Any], ...] = ()
    """For each list that fanned out on the way, the index of the item and its own `id`, or None."""
    is_item: bool = True
    """It is the record or an item of such a list, and so its fields come before those around it."""
    missing: str = ""
    """Why the path leads no further, if it does not."""


def follow(record: Any, path: str, along: Trail = ()) -> Iterator[PathEnd]:
    """The path's ends, in order. A list without an index fans out, unless `along` has chosen its item."""
    return _follow(PathEnd(record), fold(path).split("."), along)


def own_id(value: Any) -> Any:
    """An object's `id` field, or None."""
    if not isinstance(value, Mapping):
        return None
    found = next((each for name, each in value.items() if fold(name) == "id"), None)
    return None if found == "" or isinstance(found, list) else found


def text_paths(record: Any) -> list[str]:
    """The paths that hold the most text."""
    sizes: Counter[str] = Counter()
    for names, size in _texts(record, (), 0):
        sizes[".".join(names)] += size
    return [path for path, size in sizes.most_common(SUGGESTED) if path and size]


def _follow(end: PathEnd, rest: list[str], along: Trail) -> Iterator[PathEnd]:
    value = end.value
    if len(end.trail) > DEEPEST:
        yield replace(end, missing=f"found objects and lists over {DEEPEST} deep")
    elif value is None or value == []:
        yield replace(end, value=None)
    elif isinstance(value, list) and rest and INDEX.fullmatch(rest[0]):
        yield from _by_index(end, rest, along)
    elif isinstance(value, list) and (rest or not _is_one_text(value)):
        yield from _every_item(end, rest, along)
    elif not rest:
        yield end
    elif isinstance(value, Mapping):
        yield from _by_name(end, rest, along)
    else:
        yield replace(end, missing=f"found a value with no '{rest[0]}' in it")


def _is_one_text(items: list[Any]) -> bool:
    return is_chat(items) or isinstance(items[0], int | float)


def _by_index(end: PathEnd, rest: list[str], along: Trail) -> Iterator[PathEnd]:
    index, length = int(rest[0]), len(end.value)
    if -length <= index < length:
        inner = replace(end, value=end.value[index], trail=(*end.trail, index % length), is_item=False)
        yield from _follow(inner, rest[1:], along)
    else:
        yield replace(end, missing=f"found a list of {length} with no item {index}")


def _every_item(end: PathEnd, rest: list[str], along: Trail) -> Iterator[PathEnd]:
    depth = len(end.trail)
    is_chosen = len(along) > depth and along[:depth] == end.trail
    indices = [int(along[depth])] if is_chosen else range(len(end.value))
    for index in indices:
        item = end.value[index]
        inner = PathEnd(item, (*end.trail, index), end.fields, (*end.items, (index, own_id(item))))
        yield from _follow(inner, rest, along)


def _by_name(end: PathEnd, rest: list[str], along: Trail) -> Iterator[PathEnd]:
    """The longest name that the object has comes first, so that one with a dot in it is read as it stands."""
    own = {fold(name): value for name, value in end.value.items()}
    fields = end.fields.new_child(own) if end.is_item else ChainMap(*end.fields.maps, own)
    for length in range(len(rest), 0, -1):
        name = ".".join(rest[:length])
        spellings = [each for each in end.value if fold(each) == name]
        if len(spellings) == 1:
            inner = PathEnd(own[name], (*end.trail, name), fields, end.items, is_item=False)
            yield from _follow(inner, rest[length:], along)
            return
    yield replace(end, fields=fields, missing=f"found {', '.join(end.value) or 'none':.300}")


def _texts(value: Any, names: tuple[str, ...], depth: int) -> Iterator[tuple[tuple[str, ...], int]]:
    if depth > DEEPEST:
        return
    if isinstance(value, str):
        yield names, len(value)
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _texts(inner, (*names, name), depth + 1)
    elif is_chat(value):
        yield names, len(str(value))
    elif isinstance(value, list) and not is_ids(value):
        for item in value[:SAMPLED]:
            yield from _texts(item, names, depth + 1)
