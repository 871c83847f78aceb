"""`python -m docs.studies.tables`: redo the README's and the manual's tables and picture from the kept results.

A page marks a table's place with `<!-- table: NAME -->` and `<!-- end -->`, and tables.yaml lays it out.
"""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from docs.studies import picture

HERE = Path(__file__).parent
PAGES = [HERE.parents[1] / "README.md", *sorted(HERE.parent.rglob("*.md"))]
PLACE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
Row = dict[str, Any]


@cache
def rows_of(study: str) -> list[Row]:
    """Each with its job's overrides, which its own fields beat."""
    runs = json.loads((HERE / f"{study}.json").read_bytes())
    given = ([each.partition("=") for each in run["overrides"]] for run in runs)
    settings = ({key: yaml.safe_load(value) for key, _, value in own} for own in given)
    return [own | row for run, own in zip(runs, settings, strict=True) for row in run["rows"]]


def cell(rows: list[Row], show: str, digits: int = 2, bare: bool = False, **wanted: Any) -> str:
    """The field `show` of the rows that have the wanted values, where None means absent. They must agree."""
    found = {
        _written(row, show, digits, bare)
        for row in rows
        if show in row and all(row.get(name) == value for name, value in wanted.items())
    }
    if len(found) > 1:
        raise ValueError(f"{show} has several values where {wanted}: {sorted(found)}")
    return found.pop() if found else "–"


def _written(row: Row, name: str, digits: int, bare: bool) -> str:
    if not isinstance(row[name], float):
        return str(row[name])
    ends = ("",) if bare or f"{name}_lo" not in row else ("", "_lo", "_hi")
    value, *bounds = (f"{row[name + end]:z.{digits}f}".replace("-", "−") for end in ends)
    return f"{value} [{', '.join(bounds)}]" if bounds else value


def table(corner: str, lines: dict[str, Row], columns: dict[str, Row], each: Row) -> str:
    """A cell's settings are `each`, then its line's, then its column's."""

    def filled(study: str, **settings: Any) -> str:
        return cell(rows_of(study), **settings)

    cells = [[filled(**each | line | column) for column in columns.values()] for line in lines.values()]
    for name, own in [*zip(lines, cells, strict=True), *zip(columns, zip(*cells, strict=True), strict=True)]:
        if set(own) == {"–"}:
            raise ValueError(f"no row has a figure for {name}")
    body = [[name, *own] for name, own in zip(lines, cells, strict=True)]
    return "".join(f"| {' | '.join(line)} |\n" for line in [[corner, *columns], ["---"] * (len(columns) + 1), *body])


def rebuilt(page: str) -> str:
    layouts = yaml.safe_load((HERE / "tables.yaml").read_bytes())
    return PLACE.sub(lambda found: f"{found[1]}{table(**layouts[found[2]])}{found[3]}", page)


if __name__ == "__main__":
    for file in PAGES:
        file.write_text(rebuilt(file.read_text(encoding="utf-8")), encoding="utf-8")
    picture.draw(rows_of("frontier"))
