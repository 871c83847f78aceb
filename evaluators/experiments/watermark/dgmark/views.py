"""A study's rows as a table beside the paper's figures, and as curves."""

from functools import partial
from typing import Literal

from pydantic import field_validator

from tracemark.bench.files import write_text
from tracemark.evaluators.experiments.watermark.dgmark.labels import Labels, described, labels_of, shared, varying
from tracemark.evaluators.experiments.watermark.tables import RowOutput, Values, in_the_paper, notices
from tracemark.evaluators.figures.curves import lines
from tracemark.evaluators.results.published import STUDIES, as_printed
from tracemark.evaluators.results.tables import TITLES, Rows, counts, grouped, markdown, with_interval
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.stats.metrics import RATES

NOMINAL = "nominal_"
HEADINGS = {
    "ppl": "PPL",
    "tpr": "TPR at z > 4",
    "fpr": "FPR at z > 4",
    "auc": "AUC",
    "answer_tokens": "Answer tokens",
    **{f"{NOMINAL}tpr_at_{name}": f"{TITLES[f'tpr_at_{name}']}, nominal" for name in RATES},
    f"{NOMINAL}fpr_at_1pct": "FPR reached at 1%",
}
ON_NOMINAL = "A nominal rate reads z against the normal distribution, which flatters repetitive text."


class _OfOneDetector(RowOutput):
    name: str
    metrics: tuple[str, ...]
    detector: Literal["z", "window"] = "z"

    @field_validator("metrics")
    @classmethod
    def _known(cls, metrics: tuple[str, ...]) -> tuple[str, ...]:
        if not metrics or not set(metrics) <= set(HEADINGS):
            raise ValueError(f"choose from {', '.join(HEADINGS)}")
        return metrics

    def marked(self, rows: Rows) -> list[Values]:
        """Against unmarked answers, as in the paper. A mark that lacks the detector is shown under its first."""
        arms = grouped((row for row in rows if row.get("negatives") == "unmarked"), lambda row: row["arm"]).values()
        return [row for own in arms for row in [r for r in own if labels_of(r)["detector"] == self.detector] or own[:1]]


class Beside(_OfOneDetector):
    """Each metric, and next to it the paper's for the same labels. Its lines that nothing here matches come last."""

    printed: str | None = None

    @field_validator("printed")
    @classmethod
    def _published(cls, printed: str | None) -> str | None:
        if printed and printed not in STUDIES.values():
            raise ValueError(f"choose from {', '.join(STUDIES.values())}")
        return printed

    def show(self, rows: Rows, job: Job) -> None:
        controls = [row for row in rows if row["watermark"] == "none"]
        shown = self.marked(rows)
        shown += controls if not shown or any(name in controls[0] for name in self.metrics) else []
        labels = list(map(labels_of, shown))
        caption, theirs = as_printed(self.printed) if self.printed else ("", [])
        keys = [name for name in labels[0] if theirs and name in theirs[0]]
        names = [name for name in labels[0] if name in (*keys, *varying(labels), "method")]
        columns = [(name, bool(theirs) and name.removeprefix(NOMINAL) in theirs[0]) for name in self.metrics]

        def line(own: Labels, row: Values, paper: Values) -> list[str]:
            cells = [own.get(name, "") for name in names] + [counts(row) if row else "not run"]
            for name, printed in columns:
                cells += [with_interval(row, name, 2 if name == "ppl" else None)]
                cells += [paper.get(name.removeprefix(NOMINAL), "")] * printed
            return cells

        table, left = [], list(theirs)
        for own, row in sorted(zip(labels, shown, strict=True), key=lambda pair: _place(pair[0], names)):
            asked = own | {"method": in_the_paper(own["method"])}
            paper = next((each for each in theirs if all(each[name] == asked[name] for name in keys)), {})
            table.append(line(own, row, paper))
            left = [each for each in left if each is not paper]
        table += [line(each, {}, each) for each in left]
        header = [*map(str.capitalize, names), "n"]
        header += [each for name, printed in columns for each in [HEADINGS[name], *["The paper's"] * printed]]
        above = [f"The paper's: {caption}"] * bool(theirs) + [ON_NOMINAL] * any(NOMINAL in n for n in self.metrics)
        text = markdown(f"Measured: {shared(labels, names)}", [*above, *notices(rows)], header, table)
        write_text(job.file(f"tables/{self.name}.md"), text)


class Curves(_OfOneDetector):
    """A figure for each metric against `x`. It has a panel for each attack, and a line for whatever else varies."""

    x: Literal["tokens", "block", "lookahead", "amount"]

    def show(self, rows: Rows, job: Job) -> None:
        if not (shown := [row for row in self.marked(rows) if self._at(row) is not None]):
            return
        labels = [labels_of(row | {"lookahead": None} if self.x == "lookahead" else row) for row in map(dict, shown)]
        follows = ["block"] * (self.x == "tokens")  # a short answer is one short block
        names = [name for name in (*varying(labels), "method") if name not in (self.x, "attack", *follows)]
        panels: dict[str, dict[str, list]] = {}
        for own, row in zip(labels, shown, strict=True):
            under = f" (attack: {own['attack']})" * (row["attack"] != "none")
            panel = panels.setdefault(row["attack"] if self.x == "amount" else self.x + under, {})
            panel.setdefault(described(own, dict.fromkeys(names)), []).append((self._at(row), row))
        title, doubling = shared(labels, [*varying(labels), *names, "attack"]), self.x in ("tokens", "block")
        for metric in self.metrics:
            draw = partial(lines, panels, metric=metric, doubling=doubling, label=HEADINGS[metric], heading=title)
            job.draw(f"{self.name}_{metric}.png", draw)

    def _at(self, row: Values) -> float | None:
        return row[self.x] if self.x in ("lookahead", "amount") else int(labels_of(row)[self.x])


def _place(labels: Labels, names: list[str]) -> list[tuple[bool, int, str]]:
    """Numbers in their order, and a control after its arms."""
    values = (labels[name] for name in names)
    return [(not value or value == "none", int(value) if value.isdigit() else 0, value) for value in values]
