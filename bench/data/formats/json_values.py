"""JSON and JSON Lines, an item at a time, so that memory does not grow with the file."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from tracemark.bench.data.formats.lines import Rows, line_rows
from tracemark.bench.errors import TracemarkError, first_line

MAX_ITEM = 100_000_000  # characters, with all of its fields
CHUNK = 1 << 16
BLANK = re.compile(r"[\s\ufeff]*")


def jsonl_rows(lines: Iterable[str], name: str) -> Rows:
    for place, line in line_rows(lines, name):
        try:
            yield place, json.loads(line)
        except (ValueError, RecursionError) as error:
            raise _invalid(place, error, ". If an item spans lines, give --format json (data.format=json)") from None


def json_rows(pieces: Iterator[str], name: str) -> Rows:
    """The items of a list, or else values one after another: `datasets` writes JSON Lines under this suffix."""
    cursor, numbers = _Cursor(pieces, name), count(1)
    while cursor.peek():
        if not cursor.take("["):
            yield f"{name}, item {next(numbers)}", cursor.value()
        elif not cursor.take("]"):
            yield f"{name}, item {next(numbers)}", cursor.value()
            while cursor.take(","):
                yield f"{name}, item {next(numbers)}", cursor.value()
            if not cursor.take("]"):
                raise TracemarkError(f"{cursor.place(cursor.at)}: not valid JSON (Expecting ',' or ']')")


class _Cursor:
    """A window on a JSON text. The `json` module parses each value in it."""

    def __init__(self, pieces: Iterator[str], name: str) -> None:
        self.pieces, self.name = pieces, name
        self.text, self.at, self.lines_before = "", 0, 0

    def place(self, at: int) -> str:
        line = self.lines_before + self.text.count("\n", 0, at) + 1
        return f"{self.name}, line {line}"

    def peek(self) -> str:
        """The next character that is not blank; nothing at the end."""
        while True:
            self.at = BLANK.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._widen():
                return self.text[self.at : self.at + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        if found:
            self.at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self.at = json.JSONDecoder().raw_decode(self.text, self.at)
                return value
            except (ValueError, RecursionError) as error:  # perhaps only because the window ends inside it
                place = self.place(getattr(error, "pos", self.at))
                if len(self.text) - self.at > MAX_ITEM:
                    raise _invalid(place, error, f", or an item is over {MAX_ITEM:,} characters") from None
                if not self._widen():
                    raise _invalid(place, error) from None

    def _widen(self) -> bool:
        """Drops what is parsed and doubles the rest, so that a long value is parsed only a few times."""
        self.lines_before += self.text.count("\n", 0, self.at)
        parts, added = [self.text[self.at :]], 0
        while added < max(CHUNK, len(parts[0])) and (piece := next(self.pieces, "")):
            parts.append(piece)
            added += len(piece)
        self.text, self.at = "".join(parts), 0
        return added > 0


def _invalid(place: str, error: Exception, more: str = "") -> TracemarkError:
    return TracemarkError(f"{place}: not valid JSON ({getattr(error, 'msg', None) or first_line(error)}){more}")
