"""Reads users' text files as they are really saved, one record at a time."""

import reprlib
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Any, Literal

from tracemark.bench.data.formats import chat
from tracemark.bench.data.formats.lines import MAX_RECORD, fold, too_long
from tracemark.bench.data.formats.paths import PathEnd, follow, own_id, text_paths
from tracemark.bench.data.formats.sources import RowReader
from tracemark.bench.data.formats.token_ids import is_ids, read_ids, within_limit
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice

ChatSide = Literal["text", "prompt"]


@dataclass(frozen=True)
class Record:
    """One text of a user's file."""

    id: str | int
    """The file's own `id`, or else the text's number, counted from 0."""
    text: str
    fields: Mapping[str, Any]
    """Every field, under its name in lower case. A chat adds `prompt`, and its last turn as `text` and `answer`."""
    place: str
    token_ids: list[int] | None = None
    """Where they were given in place of a text."""


def read_records(
    path: str,
    column: str,
    encoding: str | None = None,
    format: str | None = None,
    side: ChatSide = "text",
    others: tuple[str, ...] = (),
    *,
    paired: str | None = None,
    token_ids: bool = False,
) -> Iterator[Record]:
    """A record for each text in a file, a folder of files, or stdin (`-`).

    Args:
        column: A field's name, or a dotted path into a row. A list on the way gives a record for each item.
        side: What to take of a column of chats.
        others: With these columns, by which a table's header is found too, a row may lack `column`.
        paired: A second path, whose value for each text joins its `fields`.
        token_ids: The column may hold ids in place of text.
    """
    texts = _Column(fold(column), side, bool(others), paired and fold(paired), token_ids)
    rows = RowReader(path, texts.name, encoding, format, others).rows()
    first = list(islice(rows, 2))
    if not first:
        raise TracemarkError(f"{path} holds no records")
    numbers = count()
    for row_number, (place, row) in enumerate(chain(first, rows)):
        if isinstance(row, str) or (token_ids and is_ids(row)):
            row = {texts.name: row}
        if not isinstance(row, Mapping | list) or is_ids(row):
            raise TracemarkError(f"{place}: expected an object with a '{texts.name}' field, found {row!r:.40}")
        row_id = own_id(row)
        for end in follow(row, texts.name):
            name = _id(end, next(numbers), row_id, row_number if len(first) > 1 else None)
            yield texts.record(name, row, end, f"{place}, {_dotted(end)}" if end.items else place)


def _id(end: PathEnd, number: int, row_id: Any, row_number: int | None) -> str | int:
    """The ids of the row and of the items that hold the text, joined by slashes. Those without one give their place."""
    if row_id is None and all(item_id is None for _, item_id in end.items):
        return number
    places = [(row_number, row_id), *end.items]
    parts = [place if given is None else given for place, given in places if (place, given) != (None, None)]
    if len(parts) == 1 and type(parts[0]) is int:
        return parts[0]
    return "/".join(map(str, parts))


def _dotted(end: PathEnd) -> str:
    return ".".join(map(str, end.trail))


@dataclass(frozen=True)
class _Column:
    """The field that holds the texts, and how to read it."""

    name: str
    side: ChatSide
    is_optional: bool
    paired: str | None
    takes_ids: bool

    def record(self, name: str | int, row: Any, end: PathEnd, place: str) -> Record:
        fields = end.fields.new_child({} if end.missing else {self.name: end.value})
        if conversation := self._chat(end, place):
            sides = {"prompt": conversation.prompt, "text": conversation.answer, "answer": conversation.answer}
            side = self.name if end.missing else self.side
            fields = ChainMap({self.name: sides[side]}, *fields.maps, sides)
            if self.side == "prompt" and len(conversation.before) > 1:
                notice("a chat's earlier turns are joined by blank lines into one prompt, without their roles")
        elif end.missing and (self.name in fields or not self.is_optional):
            raise TracemarkError(f"{place}: expected one '{self.name}' field, {end.missing}. {_advice(row)}")
        if self.paired and self.paired not in fields:
            fields.update(self._paired(self.paired, row, end, place))
        value = fields.get(self.name)
        if self.takes_ids and (ids := read_ids(self.name, value, place)) is not None:
            return Record(name, "", fields, place, within_limit(ids, place))
        if not isinstance(value, str | None):
            wanted = "text or token ids" if self.takes_ids else "text"
            raise TracemarkError(
                f"{place}: '{self.name}' must be {wanted}, found {reprlib.repr(value)}. {_advice(row)}"
            )
        return Record(name, text_field(fields, self.name, place), fields, place)

    def _chat(self, end: PathEnd, place: str) -> chat.Chat | None:
        """The column, if it holds turns. A record without `text` or `prompt` may have them under a usual name."""
        if not end.missing:
            return chat.read_chat(self.name, end.value, place)
        if self.name not in ("text", "prompt") or self.name in end.fields:
            return None
        chats = (chat.read_chat(name, end.fields.get(name), place) for name in chat.FIELDS)
        return next(filter(None, chats), None)

    def _paired(self, path: str, row: Any, end: PathEnd, place: str) -> dict[str, Any]:
        found, *more = islice(follow(row, path, end.trail), 2)
        if more:
            raise TracemarkError(
                f"{place}: '{path}' holds several values for one '{self.name}'. Choose one, such as {_dotted(found)}"
            )
        return {} if found.missing else {path: found.value}


def _advice(row: Any) -> str:
    paths = ", ".join(text_paths(row))
    return "Name the field with --column or data.column" + (f". These hold text: {paths:.300}" if paths else "")


def text_field(fields: Mapping[str, Any], name: str, place: str) -> str:
    value = fields.get(fold(name))
    if not isinstance(value, str | None):
        raise TracemarkError(f"{place}: '{name}' must be text, found {value!r:.40}")
    if value and len(value) > MAX_RECORD:
        raise too_long(place)
    try:
        (value or "").encode()
    except UnicodeEncodeError:
        raise TracemarkError(f"{place}: '{name}' holds half of a surrogate pair. Export the text again") from None
    return value or ""
