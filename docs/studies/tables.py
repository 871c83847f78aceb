"""`python -m docs.studies.tables`: redo the README's and the manual's tables and picture from the kept results.

A page marks a table's place with `<!-- table: NAME -->` and `<!-- end -->`, and tables.yaml lays it out.
"""

import re
from typing import Any

import yaml

from docs.studies import picture
from docs.studies.kept import HERE, Row, matching, over_replicates, rows_of
from tracemark.evaluators.stats.intervals import fields

PAGES = [HERE.parents[1] / "README.md", *sorted(HERE.parent.rglob("*.md"))]
PLACE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
LOOKS = ("digits", "bare", "pooled")


def cell(rows: list[Row], show: str, digits: int = 2, bare: bool = False, pooled: bool = False) -> str:
    """The field `show` of rows that agree on it, or else `pooled` over their seeds."""
    if not rows:
        return "–"
    if pooled:
        rows = [fields(show, over_replicates(rows, show))]
    found = {_written(row, show, digits, bare) for row in rows}
    if len(found) > 1:
        raise ValueError(f"{show} has several values: {sorted(found)}")
    return found.pop()


def _written(row: Row, name: str, digits: int, bare: bool) -> str:
    if not isinstance(row[name], float):
        return str(row[name])
    ends = ("",) if bare or f"{name}_lo" not in row else ("", "_lo", "_hi")
    value, *bounds = (f"{row[name + end]:z.{digits}f}".replace("-", "−") for end in ends)
    return f"{value} [{', '.join(bounds)}]" if bounds else value


def table(corner: str, lines: dict[str, Row], columns: dict[str, Row], each: Row) -> str:
    """A cell's settings are `each`, then its line's, then its column's. All cells are of one commit and dtype.

    A column that shows a name in its line's `quoted` has that figure, which is a paper's.
    """
    sources: set[tuple[str, str | None]] = set()

    def filled(study: str, show: str, quoted: dict[str, str] | None = None, **settings: Any) -> str:
        if quoted and show in quoted:
            return quoted[show]
        looks = {name: settings.pop(name) for name in LOOKS if name in settings}
        rows = matching(rows_of(study), show, **settings)
        sources.update((row["commit"], row.get("model.dtype")) for row in rows)
        return cell(rows, show, **looks)

    cells = [[filled(**each | line | column) for column in columns.values()] for line in lines.values()]
    if len(sources) > 1:
        raise ValueError(f"the table '{corner}' mixes commits or dtypes: {sources}")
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
    picture.draw(rows_of("curves"))
