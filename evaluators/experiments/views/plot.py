"""A study's rows as a plot of one metric, with its intervals."""

from functools import partial
from typing import Literal, get_args

from pydantic import Field, field_validator

from tracemark.bench.execution.progress import notice
from tracemark.evaluators.experiments.views.base import LabelledRow, RowView, headings
from tracemark.evaluators.experiments.views.labels import Label, described, labels_of, title_of, varying
from tracemark.evaluators.figures.curves import dots, lines
from tracemark.evaluators.results.catalogue import Catalogue, Declared
from tracemark.evaluators.results.tables import Rows, comparable, grouped
from tracemark.evaluators.runtime.experiment import Job

Setting = Literal["tokens", "block", "strength", "lookahead", "amount"]
IN_METHOD_NAME = {"strength", "lookahead"}


class PlotView(RowView):
    """figures/NAME.png. A panel has a line for each combination of the labels that differ within panels."""

    x: tuple[str, ...] = Field(min_length=1)
    """Settings or metrics, each with its own panels. `amount` is the attack's. `method` gives dots, not lines."""
    y: str = "tpr_at_1pct"
    """The metric to plot."""
    panels: tuple[Label, ...] = ("attack",)
    """Labels whose values each get a panel."""
    along: tuple[Setting | Label, ...] = ()
    """What changes along a line besides x, as the strength does when x is perplexity."""

    @field_validator("x")
    @classmethod
    def _can_be_drawn(cls, x: tuple[str, ...]) -> tuple[str, ...]:
        if "method" in x and len(x) > 1:
            raise ValueError("give method alone, or choose from the settings and metrics")
        return x

    def check_metrics(self, declared: Declared) -> None:
        self._refuse_unknown([self.y], declared)
        self._refuse_unknown(self.x, declared, ["method", *get_args(Setting)])

    def show(self, rows: Rows, job: Job, declared: Declared | None = None) -> None:
        titles = headings(Catalogue(declared or {}))
        moving = {*self.x, *self.along}
        unnamed = dict.fromkeys(moving & IN_METHOD_NAME)
        shown = [LabelledRow(labels_of({**row.values, **unnamed}, rows), row.values) for row in self.select(rows)]
        labels, panels = [row.labels for row in shown], self._panels(shown, titles)
        if not panels:
            return
        differing = {name for _, own in panels.values() for name in varying([row.labels for row in own])}
        by_method = "method" in self.x
        if by_method:
            place_names = {"method"} | (differing & {"effects"})
            line_names = ({"tokens", "block"} | differing) - {"access", *place_names}
        else:
            place_names = set()
            line_names = ({"method"} | differing) - {"access", *moving, *self.panels}
        drawn: dict[str, dict[str, list]] = {}
        for title, (x, own) in panels.items():
            for row in own:
                place = described(row.labels, place_names) if by_method else _number(row, x)
                points = drawn.setdefault(title, {}).setdefault(described(row.labels, line_names), [])
                points.append((place, row.values))
        y = comparable([row.values for row in shown], self.y)
        heading = title_of(labels, [*line_names, *self.panels, "access", "effects"])
        draw = dots if by_method else partial(lines, doubling=bool({"tokens", "block"} & set(self.x)))
        job.draw(f"{self.name}.png", partial(draw, drawn, metric=y, label=titles[y], heading=heading))

    def _panels(self, rows: list[LabelledRow], titles: dict[str, str]) -> dict[str, tuple[str, list[LabelledRow]]]:
        """By title, each one's x and the rows that have a value of it."""
        panels: dict[str, tuple[str, list[LabelledRow]]] = {}
        for x in self.x:
            placed = [row for row in rows if x == "method" or _number(row, x) is not None]
            if x in ("entropy", "kl") and (lacking := len(rows) - len(placed)):
                notice(f"figures/{self.name}.png leaves out {lacking} of {len(rows)} rows, whose {x} is null")
            by_title = grouped(placed, partial(self._title, x, titles.get(x, x)))
            panels |= {title: (x, own) for title, own in by_title.items()}
        return panels

    def _title(self, x: str, axis: str, row: LabelledRow) -> str:
        labels = row.labels | {"attack": row.values["attack"]} if x == "amount" else row.labels
        where = described(labels, self.panels)
        if x == "method":
            return where
        return f"{axis} ({where})" if where else axis


def _number(row: LabelledRow, name: str) -> float | None:
    return int(row.labels[name]) if name in ("tokens", "block") else row.values.get(name)
