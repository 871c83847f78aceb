"""Tables for booktabs that fit a given width at 8 pt. One that cannot is continued in another."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tracemark.evaluators.report.render.glossary import legend
from tracemark.evaluators.report.render.latex_text import BOLDER, escape, least_width, width
from tracemark.evaluators.report.render.table import MARGIN, Cell, Table

WIDE, NARROW, WIDTHS = 5.5, 3.25, (3, 12)  # inches
PREAMBLE = "% Needs \\usepackage{booktabs}.\n"
POINTS, GAP, LINE, HEIGHT = 72.27, 6, 9.5, 520  # to an inch; between columns; of a line; of a table with its notes
SPACE, MINUS = 3, 3  # between the parts of a cell; what a minus has over a hyphen
TEXT = 52  # a column of words is squeezed no narrower, unless they are short
MOST_FLOATS = 12  # LaTeX can hold only so many before a page is cleared
CENTRED = r"\centering{}"
FONT = r"\fontsize{8}{9.5}\selectfont"


class TablePart(NamedTuple):
    """Some of a table's columns. The page joins the same pieces, with the rows, counts and notes that it shows."""

    caption: str
    """The counts follow it."""
    head: str
    rows: list[list[str]]
    foot: str
    """The notes follow it."""
    end: str
    most: int
    """Rows that fit on a page."""
    columns: list[int]
    margins: dict[str, str]
    """The table's, by `UPPER LOWER`."""


def latex_tables(tables: Sequence[Table], inches: float = WIDE) -> str:
    floats = list[str]()
    for table in tables:
        for part in parts(table, inches):
            floats += _pages(part, table)
    for place in range(MOST_FLOATS - 1, len(floats), MOST_FLOATS):
        floats[place] += "\\clearpage\n"
    return PREAMBLE + "\n".join(floats)


def _pages(part: TablePart, table: Table) -> Iterator[str]:
    """A rule goes above the first control, unless that starts a page."""
    first_control = table.first_control
    for start in range(0, len(part.rows), part.most):
        rows = list(map(_line, part.rows[start : start + part.most]))
        if first_control is not None and 0 < first_control - start < len(rows):
            rows.insert(first_control - start, "\\midrule\n")
        above, below = part.caption + escape(table.counts) + part.head, part.foot + escape(_notes(table)) + part.end
        yield above + "".join(rows) + below


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + "\\tabularnewline\n"


def _notes(table: Table) -> str:
    return " ".join([*map(str, table.notes), legend(table)])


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
    top = width(cell.text) * (BOLDER if cell.bold else 1) + width(cell.sign)
    below = width(cell.bounds) + MINUS * cell.bounds.count("-")
    if cell.sign:
        top += SPACE
    if cell.text.startswith("-"):
        top += MINUS
    if cell.bounds and not stacked:
        below += SPACE
    return max(top, below) if stacked else top + below


def _least(table: Table, column: int) -> float:
    headings = [table.header[column], *table.groups[column : column + 1]]
    cells = table.cells_in(column)
    needs = [max(min(width(c.text), TEXT), least_width(c.text)) if c.value is None else _extent(c, True) for c in cells]
    return math.ceil(max(*map(least_width, headings), *needs, 1))


def _widened(table: Table, widths: dict[int, float], room: float) -> dict[int, float]:
    """Spare room goes to the names, then to putting intervals beside their figures, and then to the headings."""
    full = {column: max((_extent(cell, False) for cell in table.cells_in(column)), default=0) for column in widths}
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
    stacked = any(
        cell.bounds and _extent(cell, False) > room for c, room in widths.items() for cell in table.cells_in(c)
    )
    numeric = {column for column in widths if any(row[column].value is not None for row in table.rows)}

    def aligned(cells: Sequence[Cell]) -> list[str]:
        return [(CENTRED if c in numeric else r"\raggedright{}") + _cell(cells[c], stacked) for c in widths]

    kind, caption = "table*" if inches > 4 else "table", f"{table.title}{which}."
    opening = [rf"\begin{{{kind}}}[tp]", r"\centering", rf"\caption{{{escape(caption)} "]
    head = [
        r"}\smallskip",
        rf"{FONT}\setlength{{\tabcolsep}}{{{GAP / 2:g}pt}}",
        r"\begin{tabular}{@{}" + "".join(f"p{{{each:g}pt}}" for each in widths.values()) + "@{}}",
        r"\toprule",
        _groups(table, widths) + _line(aligned(list(map(Cell, table.header)))) + "\\midrule\n",
    ]
    foot = [r"\bottomrule", r"\end{tabular}\par\smallskip", r"\raggedright "]
    margins = table.margins if MARGIN in (table.header[column] for column in widths) else {}
    wrapped = (math.ceil(1.2 * width(row[c].text) / room) for row in table.rows for c, room in widths.items())
    tallest = max([2 if stacked else 1, *wrapped])
    around = 5 + (1.6 * width(f"{caption} {table.counts}") + 1.1 * width(_notes(table))) / (inches * POINTS)
    return TablePart(
        caption="\n".join(opening),
        head="\n".join(head),
        rows=list(map(aligned, table.rows)),
        foot="\n".join(foot),
        end=f"\\par\n\\end{{{kind}}}\n",
        most=max(int((HEIGHT / LINE - around) / tallest), 1),
        columns=list(widths),
        margins={f"{upper} {lower}": CENTRED + _cell(cell, stacked) for (upper, lower), cell in margins.items()},
    )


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
    text, bounds, sign = (escape(each.replace("-", "−")).replace(" ", "~") for each in cell[:3])
    text = rf"\textbf{{{text}}}" if cell.bold else text
    if sign:
        text += rf"\,{sign}"
    if bounds:
        text += (r"\\{}" if stacked else "~") + bounds
    return text
