"""CSV and TSV, as spreadsheets and people write them."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from tracemark.bench.data.formats.lines import MAX_RECORD, Rows, fold
from tracemark.bench.errors import TracemarkError

HEADER_WITHIN = 20  # lines; title rows above the header are passed over
DELIMITERS = (",", ";", "\t", "|")
ONE_COLUMN = "\x1f"  # a delimiter that no file has


class Header(NamedTuple):
    line: int
    titles: list[str]
    delimiter: str
    spaced: bool
    """A space follows each delimiter."""


def table_rows(lines: Iterator[str], name: str, *columns: str) -> Rows:
    """The header names one of the columns at least."""
    first = list(islice(lines, HEADER_WITHIN))
    if not (header := _find_header(first, columns)):
        start = next((line.strip() for line in first if line.strip()), "")
        raise TracemarkError(
            f"{name}: no header with a {' or '.join(map(repr, columns))} column in the first {HEADER_WITHIN} lines, "
            f"which start with {start!r:.200}. Add one, or name the column (--column or data.column)"
        )
    above, titles, delimiter, spaced = header
    if twice := [column for column in columns if titles.count(column) > 1]:
        raise TracemarkError(f"{name}, line {above}: two columns are named '{twice[0]}'. Rename one")
    column = next(each for each in columns if each in titles)
    reader = csv.reader(chain(first[above:], lines), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    while True:
        place = f"{name}, line {above + reader.line_num + 1}"
        try:
            cells = _next_row(reader)
        except csv.Error as error:
            raise TracemarkError(f"{place}: {error}. Check the row's quotes and length") from None
        if cells is None:
            return
        repeats_header = [fold(cell.lstrip("\ufeff")) for cell in cells] == titles
        if repeats_header or not any(cell.strip() for cell in cells):
            continue
        named = [(title, cell) for title, cell in zip(titles, cells, strict=False) if title]
        if any(cell.strip() for cell in cells[len(titles) :]) or column not in dict(named):
            raise TracemarkError(
                f"{place}: {len(cells)} cells under a header of {len(titles)}. Quote text that holds {delimiter!r}"
            )
        yield place, dict(named)


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    callers = csv.field_size_limit(MAX_RECORD)  # the limit is the whole process's
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(callers)


def _find_header(lines: Iterable[str], columns: Sequence[str]) -> Header | None:
    """The first line that names one of the columns."""
    for number, line in enumerate(lines, 1):
        for delimiter in (ONE_COLUMN, *DELIMITERS):
            cells = _next_row(csv.reader([line[:MAX_RECORD]], delimiter=delimiter, skipinitialspace=True))
            titles = [fold(cell) for cell in cells or ()]
            if set(columns) & set(titles):
                spaced = delimiter in line and line.count(f"{delimiter} ") == line.count(delimiter)
                return Header(number, titles, delimiter, spaced)
    return None
