"""Where rows come from: a file, a folder or stdin, and the format that each is read in."""

import gzip
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from tracemark.bench.data.formats.arrow import is_saved_dataset, parquet_rows, saved_rows
from tracemark.bench.data.formats.json_values import json_rows, jsonl_rows
from tracemark.bench.data.formats.lines import NAME_THE_FORMAT, Rows, decoded, line_rows, whole_lines, whole_text
from tracemark.bench.data.formats.tables import table_rows
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice

FORMATS = ("jsonl", "json", "csv", "tsv", "parquet", "text", "lines")
SUFFIXES = {f".{name}": name for name in FORMATS[:-1]} | {".ndjson": "jsonl", ".txt": "text", ".md": "text"}
ABOUT = re.compile(  # files that describe a data set
    r"(readme|licen[sc]e|changelog|citation)(\.(md|txt|rst|cff|bib))?|dataset_infos?\.json", re.IGNORECASE
)
OPENS_AS_JSON = re.compile(r'\s*(\{\s*"|(\[\s*){1,2}[{"]|\[\d+(, ?\d+)++\]$)')  # an object, a list of them, or ids


def suffix_format(file: Path) -> str | None:
    return SUFFIXES.get(_suffix(file))


@dataclass(frozen=True)
class RowReader:
    """Reads the rows of a file, a folder or stdin (`-`)."""

    path: str
    column: str
    encoding: str | None
    format: str | None
    """None goes by each file's suffix."""
    others: tuple[str, ...] = ()
    """Columns that a table may have in place of `column`."""

    def rows(self) -> Rows:
        if self.format not in (None, *FORMATS):
            raise TracemarkError(f"'{self.format}' is not a format. Choose from {', '.join(FORMATS)}")
        if self.path == "-":
            with _reading("stdin"):
                yield from self._stream_rows(sys.stdin.buffer, "stdin", None)
            return
        root = Path(self.path).expanduser()
        with _reading(root):
            yield from self._folder_rows(root, root) if root.is_dir() else self._file_rows(root)

    def _folder_rows(self, folder: Path, root: Path) -> Rows:
        if is_saved_dataset(folder):
            if self.format or self.encoding:
                raise TracemarkError(f"{folder} is a saved data set, with its own format and encoding. Name neither")
            yield from saved_rows(folder)
            return
        for file in sorted(each for each in folder.iterdir() if not each.name.startswith((".", "~$"))):
            if file.is_dir() and not file.is_symlink():
                yield from self._folder_rows(file, root)
            elif ABOUT.fullmatch(file.name):
                notice(f"left out {file}, which describes the folder. Rename it if it is one of the texts")
            elif file.is_file():
                is_text = (self.format or suffix_format(file)) == "text"
                for place, row in self._file_rows(file, in_folder=True):
                    yield place, {"id": file.relative_to(root).as_posix(), self.column: row} if is_text else row

    def _file_rows(self, file: Path, in_folder: bool = False) -> Rows:
        with _reading(file), (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rb") as binary:
            if _suffix(file) and not (self.format or suffix_format(file)):
                raise TracemarkError(
                    f"{file}: cannot read {_suffix(file)} files. Save it as {', '.join(SUFFIXES)}, "
                    "or if it is one of those, give --format (data.format)"
                )
            yield from self._stream_rows(binary, str(file), suffix_format(file), in_folder)

    def _stream_rows(self, binary: Any, name: str, by_suffix: str | None, in_folder: bool = False) -> Rows:
        kind = self.format or by_suffix
        if kind == "parquet":
            if self.encoding:
                raise TracemarkError(f"{name} is Parquet, which is always UTF-8. Name no encoding")
            return parquet_rows(binary, name)
        pieces = decoded(binary, name, self.encoding)
        if kind is None:  # no suffix, as on stdin
            opening = []
            for piece in pieces:
                opening.append(piece)
                if piece.strip():
                    break
            kind = "jsonl" if OPENS_AS_JSON.match("".join(opening)) else "text"
            pieces = chain(opening, pieces)
        if kind == "json":
            return json_rows(pieces, name)
        lines = whole_lines(pieces, name)
        if kind == "jsonl":
            return jsonl_rows(lines, name)
        if kind in ("csv", "tsv"):
            return table_rows(lines, name, self.column, *self.others)
        if self.column not in ("text", "prompt"):
            raise TracemarkError(
                f"{name} is plain text, which has no '{self.column}' field. Name no column, or give another --format"
            )
        if kind == "lines":
            return line_rows(lines, name)
        text = whole_text(lines, name)
        may_be_many = "\n" in text.strip() or OPENS_AS_JSON.match(text)
        if may_be_many and not self.format:
            if not (in_folder and by_suffix):
                raise TracemarkError(f"{name} may hold several texts. {NAME_THE_FORMAT}, or --format text if it is one")
            notice(f"each plain file in {self.path} is one text. For one a line, give --format lines (data.format)")
        return iter([(name, text)])


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _reading(name: Path | str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TracemarkError(f"cannot read {name}: not a whole gzip file ({error}). Fetch or pack it again") from error
    except OSError as error:
        raise TracemarkError(f"cannot read {name}: {error.strerror or error}") from error
