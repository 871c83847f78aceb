"""What the table and the plot share: which of a study's rows they show, and what the metrics are called."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from tracemark.bench.errors import TracemarkError
from tracemark.bench.settings import Settings
from tracemark.evaluators.experiments.views.labels import Labels, Values, is_unwatermarked, labels_of
from tracemark.evaluators.results.catalogue import TITLES, WHEN_THEY_APPLY, Catalogue, Declared
from tracemark.evaluators.results.tables import Rows, grouped
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.stats.score_metrics import RATES

NOMINAL = "nominal_"  # starts the name of a rate at a threshold of the normal distribution
HEADINGS = TITLES | {
    **{name: f"{name.upper()} at z > 4" for name in ("tpr", "fpr", "tnr", "fnr")},
    **{f"{NOMINAL}tpr_at_{name}": f"{TITLES[f'tpr_at_{name}']}, nominal" for name in RATES},
    f"{NOMINAL}fpr_at_1pct": "FPR reached at 1%",
}


def headings(catalogue: Catalogue) -> dict[str, str]:
    """Of every metric that a view can show."""
    return HEADINGS | {name: name.replace("_", " ") for name in WHEN_THEY_APPLY} | catalogue.titles


@dataclass(frozen=True)
class LabelledRow:
    labels: Labels
    values: Values
    """Empty for a published line that the study did not run."""
    by_other_detector: bool = False
    """Its detector is not the job's own."""


class RowView(Settings):
    """A table or plot that needs only a study's rows."""

    name: str
    """The name of its file."""
    detectors: tuple[str, ...] = ("own",)
    """Whose rows it shows: detectors' names, `own` for the job's own, or `all`.

    A watermark that has none of them is shown under its own.
    """
    negatives: Literal["unmarked", "human"] = "unmarked"
    """The texts that thresholds are set on. Human texts are many, so they resolve low rates.

    Where there are none, unwatermarked answers serve.
    """

    @abstractmethod
    def show(self, rows: Rows, job: Job, declared: Declared | None = None) -> None: ...

    @abstractmethod
    def check_metrics(self, declared: Declared) -> None:
        """Before the study runs, refuse a metric that is neither ours nor among those that it was given."""

    def _refuse_unknown(self, names: Iterable[str], declared: Declared, others: Iterable[str] = ()) -> None:
        known = [*others, *headings(Catalogue(declared))]
        for name in names:
            if name not in known:
                raise TracemarkError(
                    f"the view {self.name} shows {name}, which this run does not measure. "
                    f"If it is your metric, add metrics=[{name}]. Or choose from {', '.join(known)}"
                )

    def select(self, rows: Rows) -> list[LabelledRow]:
        """The methods' rows under the chosen detectors and negatives. Unwatermarked controls are not among them."""
        methods = [row for row in rows if not is_unwatermarked(row)]
        selected = []
        for own in grouped(methods, _texts_of).values():
            against = [row for row in own if row.get("negatives") == self.negatives] or own
            by_detector = {row.get("detector"): row for row in against}
            options = [
                LabelledRow(labels_of(row, rows), row, by_other_detector=place > 0)
                for place, row in enumerate(by_detector.values())
            ]
            selected += [each for each in options if self._is_chosen(each)] or options[:1]
        return selected

    def _is_chosen(self, row: LabelledRow) -> bool:
        if "all" in self.detectors or row.labels.get("detector") in self.detectors:
            return True
        return "own" in self.detectors and not row.by_other_detector


def _texts_of(row: Values) -> tuple[str, ...]:
    """Equal for rows that differ only in their detector and their negatives."""
    return row["arm"], *labels_of({**row, "detector": None, "negatives": None}).values()
