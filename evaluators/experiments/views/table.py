"""A study's rows as a Markdown table, with a paper's printed figures beside ours."""

import math
from collections.abc import Sequence
from functools import cached_property

from pydantic import Field, field_validator

from tracemark.bench.files import write_text
from tracemark.bench.watermarks.keys import environment_key
from tracemark.evaluators.experiments.views.base import HEADINGS, NOMINAL, LabelledRow, RowView, headings
from tracemark.evaluators.experiments.views.labels import (
    LABELS,
    Label,
    Labels,
    Values,
    described,
    is_unwatermarked,
    labels_of,
    title_of,
    varying,
)
from tracemark.evaluators.experiments.views.printed import PrintedTable
from tracemark.evaluators.results.catalogue import Catalogue, Declared
from tracemark.evaluators.results.published import LFBB, STUDIES, TABLES
from tracemark.evaluators.results.tables import PUBLIC_KEY, Rows, comparable, counts, grouped, markdown, with_interval
from tracemark.evaluators.results.wording import value_word
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.stats.score_metrics import CALIBRATED

COMPLEMENTS = {"tnr": "fpr", "fnr": "tpr"}
OF_SCORING = {"attack", "window", "access", "effects", "detector", "negatives"}  # these leave the answers as they are
ON_NOMINAL = (
    "A nominal rate takes its threshold for z from the normal distribution, which overstates detection in repetitive "
    "text."
)
PAPERS_MODELS = ("llada", "llada15", "dream", "llada2")
ON_OTHER_MODELS = "Our rows come from other models than the paper's, so they do not reproduce its figures."
ON_RANKING = "Each method is ranked once, by the job's own detector. Its other detectors follow the ranking."


class TableView(RowView):
    """tables/NAME.md. A label that differs between its lines is a column, and the others are in its title."""

    metrics: tuple[str, ...] = Field(min_length=1)
    """Its columns of figures, each with its 95% interval."""
    labels: tuple[Label, ...] = ()
    """Labels that get a column even if all lines share them."""
    sections: tuple[Label, ...] = ()
    """Each value of these has a table of its own."""
    rank_by: str | None = None
    """The metric to sort by, best first. Without one, lines are grouped by their labels."""
    printed: str | None = None
    """A paper's table, whose figure for the same labels follows each metric.

    Its lines that the study did not run come last, unless there are sections.
    """

    @field_validator("printed")
    @classmethod
    def _is_published(cls, printed: str | None) -> str | None:
        known = sorted({*TABLES, *STUDIES.values()} - {LFBB})  # the frontier lays that one out itself
        if printed and printed not in known:
            raise ValueError(f"choose from {', '.join(known)}")
        return printed

    @cached_property
    def _paper(self) -> PrintedTable | None:
        return PrintedTable(self.printed) if self.printed else None

    def check_metrics(self, declared: Declared) -> None:
        self._refuse_unknown(filter(None, [*self.metrics, self.rank_by]), declared)
        if self.rank_by and self.rank_by in declared:
            Catalogue(declared).check_direction(self.rank_by)

    def show(self, rows: Rows, job: Job, declared: Declared | None = None) -> None:
        catalogue = Catalogue(declared or {})
        everything = [LabelledRow(labels_of(row, rows), row) for row in rows]
        controls = [row for row in everything if is_unwatermarked(row.values)]
        methods = self.select(rows)
        shown = methods + [row for row in controls if not methods or any(name in row.values for name in self.metrics)]
        ranked_by = self.rank_by and comparable([row.values for row in shown], self.rank_by)
        tables = []
        for first, *_ in grouped(methods or controls, lambda row: described(row.labels, self.sections)).values():
            section: Labels = {name: value for name, value in first.labels.items() if name in self.sections}
            tables.append(self._section(_within(section, shown), _within(section, everything), ranked_by, catalogue))
        write_text(job.file(f"tables/{self.name}.md"), "\n".join(tables))

    def _section(
        self, shown: list[LabelledRow], everything: list[LabelledRow], ranked_by: str | None, catalogue: Catalogue
    ) -> str:
        """`everything` also has the section's rows that are not shown, whose notices count too."""
        paper, labels = self._paper, [row.labels for row in shown]
        wanted = {"method", *self.labels, *varying(labels), *(paper.labels if paper else ())} - {*self.sections}
        columns = [name for name in LABELS if name in wanted]
        ordered = _ranked(shown, ranked_by, catalogue) if ranked_by else _by_labels(shown, columns)
        lines = [(row, paper.line_for(row) if paper else {}) for row in ordered]
        if paper and not self.sections:
            matched = [theirs for _, theirs in lines]
            lines += [(LabelledRow(theirs, {}), theirs) for theirs in paper.lines if theirs not in matched]

        table = [(name.capitalize(), [value_word(name, row.labels.get(name)) for row, _ in lines]) for name in columns]
        table.append(("n", [counts(row.values) if row.values else "not run" for row, _ in lines]))
        for metric, heading in self._headings(ranked_by, headings(catalogue)).items():
            table.append((heading[0].upper() + heading[1:], [_cell(row.values, metric) for row, _ in lines]))
            if paper and metric.removeprefix(NOMINAL) in paper.metrics:
                table.append(("The paper's", [theirs.get(metric.removeprefix(NOMINAL), "") for _, theirs in lines]))
        header, cells = zip(*table, strict=True)
        above = list(dict.fromkeys(self._explanations(shown) + _caveats(shown, everything)))
        return markdown(f"Measured: {title_of(labels, columns)}", above, header, list(zip(*cells, strict=True)))

    def _headings(self, ranked_by: str | None, titles: dict[str, str]) -> dict[str, str]:
        """Where the ranking needs calibrated rates, they are added, and the others say whose threshold they have."""
        found = {}
        for metric in self.metrics:
            if ranked_by != self.rank_by and CALIBRATED + metric in HEADINGS:
                found[CALIBRATED + metric] = titles[CALIBRATED + metric]
                found[metric] = f"{titles[metric]}, own threshold"
            else:
                found[metric] = titles[metric]
        return found

    def _explanations(self, shown: list[LabelledRow]) -> list[str]:
        said = []
        if self._paper:
            said.append(f"The paper's table: {self._paper.caption}")
            if any(row.values.get("model") not in PAPERS_MODELS for row in shown):
                said.append(ON_OTHER_MODELS)
        for row in shown:
            if "candidates" in row.values and not row.values["control"]:
                said.append("Candidates: {candidates}. {n_reference} references each.".format(**row.values))
        if any(metric.startswith(NOMINAL) for metric in self.metrics):
            said.append(ON_NOMINAL)
        if self.rank_by and any(row.by_other_detector for row in shown):
            said.append(ON_RANKING)
        return said


def _caveats(shown: list[LabelledRow], everything: list[LabelledRow]) -> list[str]:
    """A notice is about answers, so it names the labels under which they were written."""
    said = [f"Note: {row.values['note']}." for row in shown if row.values.get("note")]
    names = set(varying([row.labels for row in everything])) - OF_SCORING
    names = names - {"method"} if "attribution" in shown[0].values else names | {"method"}
    for row in everything:
        if row.values.get("notice"):
            subject = described(row.labels, names) or "the answers"
            said.append(f"Notice on {subject}: {row.values['notice']}.")
    if any(row.values["watermark"] != "none" for row in everything) and environment_key().is_public:
        said.append(PUBLIC_KEY)
    return said


def _within(section: Labels, rows: list[LabelledRow]) -> list[LabelledRow]:
    """A row that lacks a label, as a control lacks an attack, is in each of its sections."""
    return [row for row in rows if all(row.labels.get(name, value) == value for name, value in section.items())]


def _ranked(rows: list[LabelledRow], metric: str, catalogue: Catalogue) -> list[LabelledRow]:
    """A row that lacks the metric follows those that have it."""

    def place(row: LabelledRow) -> tuple[bool, bool, float]:
        value = row.values.get(metric)
        badness = math.inf if value is None else -catalogue.sign(metric) * value
        return is_unwatermarked(row.values), row.by_other_detector, badness

    return sorted(rows, key=place)


def _by_labels(rows: list[LabelledRow], columns: Sequence[str]) -> list[LabelledRow]:
    """Numbers rise, and other values keep the study's order. So do the methods within a group."""
    leading = columns[: columns.index("method")] if "method" in columns else columns
    values = {name: [row.labels.get(name, "") for row in rows] for name in leading}

    def place(row: LabelledRow) -> list[tuple[bool, int]]:
        own = {name: row.labels.get(name, "") for name in leading}
        return [(v.isdigit(), int(v) if v.isdigit() else values[name].index(v)) for name, v in own.items()]

    return sorted(rows, key=place)


def _cell(row: Values, metric: str) -> str:
    if metric in COMPLEMENTS:
        rate = row.get(COMPLEMENTS[metric])
        return "–" if rate is None else f"{1 - rate:.3f}"
    return with_interval(row, metric, 2 if metric == "ppl" else None)
