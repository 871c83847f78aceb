"""Tables for booktabs that fit a given width at 8 pt. One that cannot is continued in another."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tracemark.evaluators.report.render.glossary import legend
from tracemark.evaluators.report.render.latex_text import BOLDER, escape, least_width, width
from tracemark.evaluators.report.render.table import Cell, Table

WIDE, NARROW, WIDTHS = 5.5, 3.25, (3, 12)  # inches
PREAMBLE = "% Needs \\usepackage{booktabs}.\n"
POINTS, GAP, LINE, HEIGHT = 72.27, 6, 9.5, 520  # to an inch; between columns; of a line; of a table with its notes
SPACE, MINUS = 3, 3  # between the parts of a cell; what a minus has over a hyphen
TEXT = 52  # a column of words is squeezed no narrower, unless they are short
MOST_FLOATS = 12  # LaTeX can hold only so many before a page is cleared
FONT = r"\fontsize{8}{9.5}\selectfont"


class TablePart(NamedTuple):
    """Some of a table's columns. The page puts the rows that it shows between the same ends."""

    head: str
    rows: list[str]
    foot: str
    most: int
    """Rows that fit on a page."""


def latex_tables(tables: Sequence[Table], inches: float = WIDE) -> str:
    floats = list[str]()
    for table in tables:
        for part in parts(table, inches):
            floats += _pages(part, table.first_control)
    for place in range(MOST_FLOATS - 1, len(floats), MOST_FLOATS):
        floats[place] += "\\clearpage\n"
    return PREAMBLE + "\n".join(floats)


def _pages(part: TablePart, first_control: int | None) -> Iterator[str]:
    """A rule goes above the first control, unless that starts a page."""
    for start in range(0, len(part.rows), part.most):
        rows = part.rows[start : start + part.most]
        if first_control is not None and 0 < first_control - start < len(rows):
            rows.insert(first_control - start, "\\midrule\n")
        yield part.head + "".join(rows) + part.foot


def parts(table: Table, inches: float = WIDE) -> list[TablePart]:
    """Each has the column of the methods' names."""
    room, stub = inches * POINTS - 1, table.header.index("Method")
    least = [_least(table, column) for column in range(len(table.header))]
    packed: list[list[int]] = [[stub]]
    for column in (column for column in range(len(least)) if column != stub):
        if len(packed[-1]) > 1 and sum(least[each] + GAP for each in packed[-1]) + least[column] > room:
            packed.append([stub])
        packed[-1].append(column)
    found = []
    for number, columns in enumerate(packed, 1):
        widths = _widened(table, {column: least[column] for column in sorted(columns)}, room)
        which = f" (part {number} of {len(packed)})" if len(packed) > 1 else ""
        found.append(_part(table, widths, inches, which))
    return found


def _extent(cell: Cell, stacked: bool) -> float:
    """Its width in points, with its interval under its figure or beside it."""
    top = width(cell.text) * (BOLDER if cell.bold else 1) + width(cell.mark)
    below = width(cell.bounds) + MINUS * cell.bounds.count("-")
    if cell.mark:
        top += SPACE
    if cell.text.startswith("-"):
        top += MINUS
    if cell.bounds and not stacked:
        below += SPACE
    return max(top, below) if stacked else top + below


def _least(table: Table, column: int) -> float:
    headings = [table.header[column], *table.groups[column : column + 1]]
    cells = (row[column] for row in table.rows)
    needs = [max(min(width(c.text), TEXT), least_width(c.text)) if c.value is None else _extent(c, True) for c in cells]
    return math.ceil(max(*map(least_width, headings), *needs, 1))


def _widened(table: Table, widths: dict[int, float], room: float) -> dict[int, float]:
    """Spare room goes to the names, then to putting intervals beside their figures, and then to the headings."""
    full = {column: max((_extent(row[column], False) for row in table.rows), default=0) for column in widths}
    worded = [column for column in widths if all(row[column].value is None for row in table.rows)]
    headings = {column: width(table.header[column]) for column in widths}
    for wanted, divisible in (({c: full[c] for c in worded}, True), (full, False), (headings, True)):
        spare = room - sum(widths.values()) - GAP * (len(widths) - 1)
        more = {column: max(math.ceil(each) - widths[column], 0) for column, each in wanted.items()}
        if (total := sum(more.values())) and (divisible or total <= spare):
            widths |= {
                column: widths[column] + int(each * min(max(spare, 0) / total, 1)) for column, each in more.items()
            }
    return widths


def _part(table: Table, widths: dict[int, float], inches: float, which: str) -> TablePart:
    stacked = any(row[c].bounds and _extent(row[c], False) > room for row in table.rows for c, room in widths.items())
    numeric = {column for column in widths if any(row[column].value is not None for row in table.rows)}

    def line(cells: Sequence[Cell]) -> str:
        aligned = ((r"\centering{}" if c in numeric else r"\raggedright{}") + _cell(cells[c], stacked) for c in widths)
        return " & ".join(aligned) + "\\tabularnewline\n"

    kind, notes = "table*" if inches > 4 else "table", f"{' '.join(table.notes)} {legend(table)}"
    caption = f"{table.title}{which}. {table.counts}"
    head = [
        rf"\begin{{{kind}}}[tp]",
        r"\centering",
        rf"\caption{{{escape(caption)}}}\smallskip",
        rf"{FONT}\setlength{{\tabcolsep}}{{{GAP / 2:g}pt}}",
        r"\begin{tabular}{@{}" + "".join(f"p{{{each:g}pt}}" for each in widths.values()) + "@{}}",
        r"\toprule",
        _groups(table, widths) + line(list(map(Cell, table.header))) + "\\midrule\n",
    ]
    rows = list(map(line, table.rows))
    foot = [
        r"\bottomrule",
        r"\end{tabular}\par\smallskip",
        rf"\raggedright {escape(notes)}\par",
        rf"\end{{{kind}}}",
        "",
    ]
    wrapped = (math.ceil(1.2 * width(row[c].text) / room) for row in table.rows for c, room in widths.items())
    tallest = max([2 if stacked else 1, *wrapped])
    around = 5 + (1.6 * width(caption) + 1.1 * width(notes)) / (inches * POINTS)
    return TablePart("\n".join(head), rows, "\n".join(foot), max(int((HEIGHT / LINE - around) / tallest), 1))


def _groups(table: Table, widths: dict[int, float]) -> str:
    if not table.groups:
        return ""
    cells, rules, place = [], "", 1
    for name, columns in groupby(widths, table.groups.__getitem__):
        own = [widths[column] for column in columns]
        left = "@{}" if place == 1 else ""
        right = "@{}" if place + len(own) > len(widths) else ""
        span = f"{left}p{{{sum(own) + GAP * (len(own) - 1):g}pt}}{right}"
        cells.append(rf"\multicolumn{{{len(own)}}}{{{span}}}{{\centering{{}}{escape(name)}}}")
        if name:
            rules += rf"\cmidrule(lr){{{place}-{place + len(own) - 1}}}"
        place += len(own)
    return " & ".join(cells) + f"\\tabularnewline\n{rules}\n"


def _cell(cell: Cell, stacked: bool) -> str:
    if cell.value is None:
        return escape(str(cell))
    text, bounds, mark = (escape(each.replace("-", "−")).replace(" ", "~") for each in cell[:3])
    text = rf"\textbf{{{text}}}" if cell.bold else text
    if mark:
        text += rf"\,{mark}"
    if bounds:
        text += (r"\\{}" if stacked else "~") + bounds
    return text
