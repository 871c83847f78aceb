"""The page's tables, in the parts from which it builds each as the reader has filtered it."""

import math
from dataclasses import replace
from typing import Any

from tracemark.evaluators.report.rank.groups import shared_labels
from tracemark.evaluators.report.render.figures import file_stem
from tracemark.evaluators.report.render.glossary import legend, published_terms
from tracemark.evaluators.report.render.latex import parts
from tracemark.evaluators.report.render.leaderboard_table import further_margins
from tracemark.evaluators.report.render.page_index import Json, PageIndex
from tracemark.evaluators.report.render.table import MARGIN, Cell, Table

MOST_PAIRS = 4000  # of methods, on the whole page. Later tables have only the margins between neighbours


def page_tables(sections: dict[str, list[Table]], index: PageIndex) -> Json:
    found, pairs = {section: list[Json]() for section in sections}, 0
    every = ((section, table) for section, own in sections.items() for table in own)
    for number, (section, table) in enumerate(every, 1):
        if table.leaderboards and MARGIN in table.header:
            pairs += math.comb(sum("rank" in entry.standing for entry in table.all_entries) - 1, 2)
            if pairs <= MOST_PAIRS:
                table = replace(table, margins=further_margins(table.leaderboards[0]))
        found[section].append(_table(number, table, index))
    return found


def _table(number: int, table: Table, index: PageIndex) -> Json:
    forms = {"all": table, "main": table.brief()}
    return index.card(table.title, table.leaderboards, table.all_entries) | {
        "header": table.header,
        "details": table.details,
        "rows": [list(map(_cell, row)) for row in table.rows],
        "behind": [[index.entries[entry] for entry in own] for own in table.entries],
        "marginColumn": table.header.index(MARGIN) if MARGIN in table.header else None,
        "margins": {f"{upper} {lower}": _cell(cell) for (upper, lower), cell in table.margins.items()},
        "forms": {name: _form(form, index) for name, form in forms.items()},
        "conditions": shared_labels(table.leaderboards) if table.leaderboards else {},
        "terms": [] if table.leaderboards else index.terms(published_terms(table)),
        "file": file_stem(number, table.title.removeprefix("As published: ").partition(":")[0]),
    }


def _form(table: Table, index: PageIndex) -> Json:
    latex = [part._asdict() for part in parts(table)] if table.leaderboards else None
    return {"notes": list(map(index.note, table.notes)), "legend": index.note(legend(table)), "latex": latex}


def _cell(cell: Cell) -> list[Any]:
    """Its fields, less the trailing ones that are not set."""
    fields = list(cell)
    while len(fields) > 1 and fields[-1] is Cell._field_defaults[Cell._fields[len(fields) - 1]]:
        fields.pop()
    return fields
