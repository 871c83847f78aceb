"""Reads users' text files as they are really saved, one record at a time."""

import codecs
import csv
import gzip
import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bench.errors import TracemarkError, first_line

MAX_RECORD = 1_000_000  # characters in one line, cell or plain text
MAX_JSON = 100_000_000  # a .json file is read whole; .jsonl has no such limit
HEADER_WITHIN = 20  # lines; title rows above the header are passed over
PLAIN = (".txt", ".md", ".text")
FORMATS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", *PLAIN)
BOMS = {  # UTF-32's first, since one of them starts with one of UTF-16's
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8-sig",
}


@dataclass(frozen=True)
class Record:
    id: str | int
    """The file's own `id`, or else the record's number, counted from 0."""
    text: str
    fields: Mapping[str, Any]
    """Every field, under its name in lower case."""
    place: str


Rows = Iterator[tuple[str, Any]]


def read_records(path: str, column: str, encoding: str | None = None) -> Iterator[Record]:
    """Records from a file, a folder of files, or stdin (`-`). A plain text file is one record."""
    column = _fold(column)
    number = -1
    for number, (place, row) in enumerate(_all_rows(path, column, encoding)):
        if isinstance(row, str):
            row = {column: row}
        if not isinstance(row, Mapping):
            raise TracemarkError(f"{place}: expected an object with a '{column}' field, found {_show(row)}")
        fields = {_fold(name): value for name, value in row.items()}
        if sum(_fold(name) == column for name in row) != 1:
            raise TracemarkError(f"{place}: expected one '{column}' field, found {', '.join(row) or 'none'}")
        name = fields.get("id")
        if name is None or name == "":
            name = number
        yield Record(name if type(name) is int else str(name), text_field(fields, column, place), fields, place)
    if number < 0:
        raise TracemarkError(f"{path} holds no records")


def text_field(fields: Mapping[str, Any], name: str, place: str) -> str:
    value = fields.get(_fold(name))
    if not isinstance(value, str | None):
        raise TracemarkError(f"{place}: '{name}' must be text, found {_show(value)}")
    if value and len(value) > MAX_RECORD:
        raise _too_long(place)
    try:
        (value or "").encode()
    except UnicodeEncodeError:
        raise TracemarkError(f"{place}: '{name}' holds half of a surrogate pair. Export the text again") from None
    return value or ""


def _fold(name: str) -> str:
    return name.strip().casefold()


def _show(value: Any) -> str:
    return repr(value)[:40]


def _too_long(place: str) -> TracemarkError:
    return TracemarkError(f"{place}: over the limit of {MAX_RECORD:,} characters per record. Split the text")


def _not_text(place: str, encoding: str, likely: str = "cp1252") -> TracemarkError:
    return TracemarkError(
        f"{place}: not {encoding} text. Save it as UTF-8, or name its encoding (--encoding or data.encoding), "
        f"such as {likely}"
    )


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _all_rows(path: str, column: str, encoding: str | None) -> Rows:
    root = Path(path).expanduser()
    if path == "-":
        yield from _text_rows(sys.stdin.buffer, "stdin", "", column, encoding)
    elif root.is_dir():
        for file in sorted(root.rglob("*")):
            hidden = any(part.startswith((".", "~$")) for part in file.relative_to(root).parts)
            if file.is_file() and not hidden:
                for place, row in _file_rows(file, column, encoding):
                    named = {"id": file.relative_to(root).as_posix(), column: row}
                    yield place, named if _suffix(file) in PLAIN else row
    else:
        yield from _file_rows(root, column, encoding)


def _file_rows(file: Path, column: str, encoding: str | None) -> Rows:
    suffix = _suffix(file)
    try:
        with (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rb") as binary:
            if suffix and suffix not in FORMATS:
                raise TracemarkError(f"{file}: cannot read {suffix} files. Save it as {', '.join(FORMATS)}")
            if suffix == ".parquet":
                yield from _parquet_rows(binary, str(file))
            else:
                yield from _text_rows(binary, str(file), suffix, column, encoding)
    except (OSError, EOFError) as error:
        raise TracemarkError(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from error


def _parquet_rows(binary: Any, name: str) -> Rows:
    from pyarrow import ArrowException, parquet

    try:
        batches = parquet.ParquetFile(binary).iter_batches(1024)
        for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            yield f"{name}, row {number}", row
    except ArrowException as error:
        raise TracemarkError(f"{name} is not a readable Parquet file: {first_line(error)}") from error


def _text_rows(binary: Any, name: str, suffix: str, column: str, encoding: str | None) -> Rows:
    head = binary.peek(4)[:4]
    encoding = encoding or next((named for marks, named in BOMS.items() if head.startswith(marks)), None)
    if not encoding and b"\0" in head:  # UTF-16 without its BOM can be valid UTF-8, and would be scored as such
        raise _not_text(name, "utf-8", "utf-16-le")
    try:
        stream = io.TextIOWrapper(binary, encoding=encoding or "utf-8")
    except LookupError:
        raise TracemarkError(f"'{encoding}' is not a text encoding. Try utf-8 or cp1252") from None
    lines = _lines(stream, name, MAX_JSON if suffix == ".json" else MAX_RECORD)
    if not suffix:  # stdin or a pipe: JSON Lines if it starts as such, else plain text
        first = list(islice(lines, HEADER_WITHIN))
        suffix = ".jsonl" if "".join(first).lstrip().startswith('{"') else ".txt"
        lines = chain(first, lines)
    if suffix in PLAIN:
        yield name, _whole(lines, name, MAX_RECORD).rstrip("\n")
    elif suffix == ".json":
        yield from _json_rows(_whole(lines, name, MAX_JSON), name)
    elif suffix in (".csv", ".tsv"):
        yield from _table_rows(lines, name, column)
    else:
        yield from _jsonl_rows(lines, name)


def _lines(stream: io.TextIOWrapper, name: str, limit: int) -> Iterator[str]:
    number = 0
    try:
        while line := stream.readline(limit + 1):
            number += 1
            if len(line) > limit:
                raise TracemarkError(f"{name}, line {number}: over the limit of {limit:,} characters. Split it")
            yield line
    except UnicodeDecodeError as error:  # the stream decodes some lines ahead
        ahead = error.object[: error.start].decode(error.encoding, "ignore")
        number += len(f"{ahead}.".encode().splitlines())
        raise _not_text(f"{name}, line {number}", stream.encoding) from None
    except UnicodeError:  # utf-16 or utf-32 was named, and there is no BOM
        raise _not_text(name, stream.encoding, "utf-16-le") from None


def _whole(lines: Iterable[str], name: str, limit: int) -> str:
    text = io.StringIO()
    for line in lines:
        text.write(line)
        if text.tell() > limit:
            raise TracemarkError(f"{name}: over the limit of {limit:,} characters. Split it, or use JSON Lines")
    return text.getvalue()


def _jsonl_rows(lines: Iterable[str], name: str) -> Rows:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield f"{name}, line {number}", json.loads(line.lstrip("\ufeff"))
            except json.JSONDecodeError as error:
                raise TracemarkError(f"{name}, line {number}: not valid JSON ({error.msg})") from None


def _json_rows(text: str, name: str) -> Rows:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise TracemarkError(f"{name}, line {error.lineno}: not valid JSON ({error.msg})") from None
        yield from _jsonl_rows(text.split("\n"), name)  # `datasets` writes JSON Lines under this suffix
        return
    for number, row in enumerate(value if isinstance(value, list) else [value], 1):
        yield f"{name}, item {number}", row


def _table_rows(lines: Iterator[str], name: str, column: str) -> Rows:
    csv.field_size_limit(MAX_RECORD)
    above, delimiter, spaced, header = _find_header(lines, name, column)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    while True:
        place = f"{name}, line {above + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise TracemarkError(f"{place}: {error}. Check the row's quotes and length") from None
        if cells is None:
            return
        if not any(cell.strip() for cell in cells) or [_fold(cell) for cell in cells] == header:
            continue
        named = [(title, cell) for title, cell in zip(header, cells, strict=False) if title]
        if any(cell.strip() for cell in cells[len(header) :]) or column not in dict(named):
            raise TracemarkError(
                f"{place}: {len(cells)} cells under a header of {len(header)}. Quote text that holds {delimiter!r}"
            )
        yield place, dict(named)


def _find_header(lines: Iterator[str], name: str, column: str) -> tuple[int, str, bool, list[str]]:
    """The first line that names the column, which also shows the delimiter and whether a space follows it."""
    for number, line in enumerate(islice(lines, HEADER_WITHIN), 1):
        for delimiter in ("\x1f", ",", ";", "\t", "|"):  # the first fits a file of one column
            header = [_fold(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            if header.count(column) > 1:
                raise TracemarkError(f"{name}, line {number}: two columns are named '{column}'. Rename one")
            if column in header:
                return number, delimiter, line.count(f"{delimiter} ") == line.count(delimiter) > 0, header
    raise TracemarkError(
        f"{name}: no header with a '{column}' column in the first {HEADER_WITHIN} lines. "
        "Add one, or name the column (--column or data.column)"
    )
