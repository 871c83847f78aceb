"""Bytes as lines of text, through one strict decoder."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import Any

from tracemark.bench.errors import TracemarkError

MAX_RECORD = 1_000_000  # characters in one line, cell or plain text
BOMS = {  # UTF-32's first, since one of them starts with one of UTF-16's
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8-sig",
}
NAME_THE_FORMAT = "Give --format lines (data.format=lines) if each line is a text, --format csv or json for records"
Rows = Iterator[tuple[str, Any]]  # each with its place, for messages


def fold(name: str) -> str:
    """A field's name, without its case or the spaces around it."""
    return name.strip().casefold()


def decoded(binary: Any, name: str, encoding: str | None) -> Iterator[str]:
    """Lines. One that is over the limit comes in pieces."""
    head = binary.peek(4)[:4]
    encoding = encoding or next((named for boms, named in BOMS.items() if head.startswith(boms)), None)
    if not encoding and b"\0" in head:  # UTF-16 without its BOM can be valid UTF-8, and would be scored as such
        raise _not_text(name, "utf-8", "utf-16-le")
    try:
        stream = io.TextIOWrapper(binary, encoding=encoding or "utf-8")
    except LookupError:
        raise TracemarkError(f"'{encoding}' is not a text encoding. Try utf-8 or cp1252") from None
    number = 0
    try:
        while piece := stream.readline(MAX_RECORD + 1):
            number += piece.endswith("\n")
            yield piece
    except UnicodeDecodeError as error:  # the stream decodes some lines ahead
        ahead = error.object[: error.start].decode(error.encoding, "ignore")
        number += len(f"{ahead}.".encode().splitlines())
        raise _not_text(f"{name}, line {number}", stream.encoding) from None
    except UnicodeError:  # utf-16 or utf-32 was named, and there is no BOM
        raise _not_text(name, stream.encoding, "utf-16-le") from None


def whole_lines(pieces: Iterable[str], name: str) -> Iterator[str]:
    for number, line in enumerate(pieces, 1):
        if len(line) > MAX_RECORD and not line.endswith("\n"):
            raise too_long(f"{name}, line {number}")
        yield line


def line_rows(lines: Iterable[str], name: str) -> Rows:
    """Each line that is not blank. Files that were joined have a BOM where each began."""
    for number, line in enumerate(lines, 1):
        if (text := line.lstrip("\ufeff").removesuffix("\n")).strip():
            yield f"{name}, line {number}", text


def whole_text(lines: Iterable[str], name: str) -> str:
    text = io.StringIO()
    for line in lines:
        text.write(line)
        if text.tell() > MAX_RECORD + 1:
            raise TracemarkError(
                f"{name}: over the limit of {MAX_RECORD:,} characters for one text. {NAME_THE_FORMAT}, or split it"
            )
    return text.getvalue().rstrip("\n")


def too_long(place: str) -> TracemarkError:
    return TracemarkError(f"{place}: over the limit of {MAX_RECORD:,} characters per record. Split the text")


def _not_text(place: str, encoding: str, likely: str = "cp1252") -> TracemarkError:
    return TracemarkError(
        f"{place}: not {encoding} text. Save it as UTF-8, or name its encoding (--encoding or data.encoding), "
        f"such as {likely}. A gzip or Parquet file needs its suffix"
    )
