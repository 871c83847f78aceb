"""Tables for booktabs that fit a given width at 8 pt. One that cannot is continued in another."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from tracemark.evaluators.report.render.cells import Cell, Sheet
from tracemark.evaluators.report.render.glossary import legend
from tracemark.evaluators.report.render.tex import BOLDER, escape, least_width, width

WIDE, NARROW, WIDTHS = 5.5, 3.25, (3, 12)  # inches
PREAMBLE = "% Needs \\usepackage{booktabs}.\n"
POINTS, GAP, LINE, HEIGHT = 72.27, 6, 9.5, 520  # to an inch; between columns; of a line; of a table with its notes
TEXT = 52  # a column of words is squeezed no narrower, unless they are short
WAITING = 12  # floats; LaTeX can hold only so many
FONT = r"\fontsize{8}{9.5}\selectfont"


class Part(NamedTuple):
    """Some of a sheet's columns. The page puts the rows that it shows between the same ends."""

    head: str
    rows: list[str]
    foot: str
    most: int
    """Rows that fit on a page."""


def latex_tables(sheets: Sequence[Sheet], inches: float = WIDE) -> str:
    tables = [
        part.head + "".join(_ruled(part.rows, start, part.most, sheet.first_control)) + part.foot
        for sheet in sheets
        for part in parts(sheet, inches)
        for start in range(0, len(part.rows), part.most)
    ]
    flushed = (table + "\\clearpage\n" * (number % WAITING == 0) for number, table in enumerate(tables, 1))
    return PREAMBLE + "\n".join(flushed)


def _ruled(rows: list[str], start: int, most: int, rule: int | None) -> list[str]:
    return ["\\midrule\n" * (start < at == rule) + row for at, row in enumerate(rows[start : start + most], start)]


def parts(sheet: Sheet, inches: float = WIDE) -> list[Part]:
    """Each has the column of the methods' names."""
    room, stub = inches * POINTS - 1, sheet.header.index("Method")
    least = [_least(sheet, column) for column in range(len(sheet.header))]
    packed: list[list[int]] = [[stub]]
    for column in (column for column in range(len(least)) if column != stub):
        if len(packed[-1]) > 1 and sum(least[each] + GAP for each in packed[-1]) + least[column] > room:
            packed.append([stub])
        packed[-1].append(column)
    found = []
    for number, columns in enumerate(packed, 1):
        widths = _widened(sheet, {column: least[column] for column in sorted(columns)}, room)
        found.append(_part(sheet, widths, inches, f" (part {number} of {len(packed)})" * (len(packed) > 1)))
    return found


def _extent(cell: Cell, stacked: bool) -> float:
    top = width(cell.text) * (BOLDER if cell.bold else 1) + width(cell.mark) + 3 * bool(cell.mark)
    below = width(cell.bounds) + 3 * (cell.bounds.count("-") + bool(cell.bounds and not stacked))
    top += 3 * cell.text.startswith("-")  # a minus is wider than a hyphen
    return max(top, below) if stacked else top + below


def _least(sheet: Sheet, column: int) -> float:
    headings = [sheet.header[column], *sheet.groups[column : column + 1]]
    cells = (row[column] for row in sheet.rows)
    needs = [max(min(width(c.text), TEXT), least_width(c.text)) if c.value is None else _extent(c, True) for c in cells]
    return math.ceil(max(*map(least_width, headings), *needs, 1))


def _widened(sheet: Sheet, widths: dict[int, float], room: float) -> dict[int, float]:
    """Spare room goes to the names, then to putting intervals beside their figures, and then to the headings."""
    full = {column: max((_extent(row[column], False) for row in sheet.rows), default=0) for column in widths}
    worded = [column for column in widths if all(row[column].value is None for row in sheet.rows)]
    headings = {column: width(sheet.header[column]) for column in widths}
    for wanted, divisible in (({c: full[c] for c in worded}, True), (full, False), (headings, True)):
        spare = room - sum(widths.values()) - GAP * (len(widths) - 1)
        more = {column: max(math.ceil(each) - widths[column], 0) for column, each in wanted.items()}
        if (total := sum(more.values())) and (divisible or total <= spare):
            widths |= {
                column: widths[column] + int(each * min(max(spare, 0) / total, 1)) for column, each in more.items()
            }
    return widths


def _part(sheet: Sheet, widths: dict[int, float], inches: float, which: str) -> Part:
    stacked = any(row[c].bounds and _extent(row[c], False) > room for row in sheet.rows for c, room in widths.items())
    numeric = {column for column in widths if any(row[column].value is not None for row in sheet.rows)}

    def line(cells: Sequence[Cell]) -> str:
        aligned = ((r"\centering{}" if c in numeric else r"\raggedright{}") + _cell(cells[c], stacked) for c in widths)
        return " & ".join(aligned) + "\\tabularnewline\n"

    kind, notes = "table*" if inches > 4 else "table", f"{' '.join(sheet.notes)} {legend(sheet)}"
    caption = f"{sheet.title}{which}. {sheet.counts}"
    head = [
        rf"\begin{{{kind}}}[tp]",
        r"\centering",
        rf"\caption{{{escape(caption)}}}\smallskip",
        rf"{FONT}\setlength{{\tabcolsep}}{{{GAP / 2:g}pt}}",
        r"\begin{tabular}{@{}" + "".join(f"p{{{each:g}pt}}" for each in widths.values()) + "@{}}",
        r"\toprule",
        _groups(sheet, widths) + line(list(map(Cell, sheet.header))) + "\\midrule\n",
    ]
    rows = list(map(line, sheet.rows))
    foot = [
        r"\bottomrule",
        r"\end{tabular}\par\smallskip",
        rf"\raggedright {escape(notes)}\par",
        rf"\end{{{kind}}}",
        "",
    ]
    tallest = max(
        [1 + stacked, *(math.ceil(1.2 * width(r[c].text) / w) for r in sheet.rows for c, w in widths.items())]
    )
    around = 5 + (1.6 * width(caption) + 1.1 * width(notes)) / (inches * POINTS)
    return Part("\n".join(head), rows, "\n".join(foot), max(int((HEIGHT / LINE - around) / tallest), 1))


def _groups(sheet: Sheet, widths: dict[int, float]) -> str:
    if not sheet.groups:
        return ""
    cells, rules, place = [], "", 1
    for name, columns in groupby(widths, sheet.groups.__getitem__):
        own = [widths[column] for column in columns]
        span = "@{}" * (place == 1) + f"p{{{sum(own) + GAP * (len(own) - 1):g}pt}}"
        span += "@{}" * (place + len(own) > len(widths))
        cells.append(rf"\multicolumn{{{len(own)}}}{{{span}}}{{\centering{{}}{escape(name)}}}")
        rules += rf"\cmidrule(lr){{{place}-{place + len(own) - 1}}}" * bool(name)
        place += len(own)
    return " & ".join(cells) + f"\\tabularnewline\n{rules}\n"


def _cell(cell: Cell, stacked: bool) -> str:
    if cell.value is None:
        return escape(str(cell))
    text, bounds, mark = (escape(each.replace("-", "−")).replace(" ", "~") for each in cell[:3])
    text = rf"\textbf{{{text}}}" if cell.bold else text
    return text + rf"\,{mark}" * bool(mark) + ((r"\\{}" if stacked else "~") + bounds) * bool(bounds)
