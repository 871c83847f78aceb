"""Table 1, with the paper's own figures beside ours and named as the paper's."""

from collections.abc import Sequence

from tracemark.bench.files import write_text
from tracemark.evaluators.experiments.attribution.outputs import Output, panel
from tracemark.evaluators.experiments.attribution.rows import Entry
from tracemark.evaluators.results.published import published
from tracemark.evaluators.results.tables import counts, grouped, markdown, with_interval
from tracemark.evaluators.runtime.experiment import Job

METRICS = {"auc": "AUC", "tpr_at_5pct": "TPR at 5%", "tpr_at_1pct": "TPR at 1%", "accuracy": "Accuracy"}
KEY = ("scenario", "attribution", "feature", "data")
PUBLISHED_LENGTH = "t32_b16"
ACCESS = ("confidence", "history", "replay", "text")


def _paper(entry: Entry) -> str:
    if entry["control"] or entry["length"] != PUBLISHED_LENGTH:
        return ""
    row = published("every_step_table1", KEY).get(tuple(entry[name] or "" for name in KEY))
    return " / ".join(f"{float(row[name]) / 100:.4f}" for name in METRICS) if row else ""


class Table1(Output):
    """tables/table1.md. Methods are grouped by access, since only those with the same access compete."""

    def of_study(self, entries: Sequence[Entry], job: Job) -> None:
        header = ["Access", "Method", "n", *METRICS.values(), "The paper's four, on 8B models"]
        sections = []
        for title, shown in grouped(entries, lambda e: f"{panel(e)}, {e['length']}, protocol {e['protocol']}").items():
            ordered = sorted(shown, key=lambda entry: ACCESS.index(entry["access"]) if entry["access"] in ACCESS else 9)
            rows = [
                [
                    e["access"],
                    e.method,
                    counts(e.row.values),
                    *(with_interval(e.row.values, m) for m in METRICS),
                    _paper(e),
                ]
                for e in ordered
            ]
            notes = dict.fromkeys(f"Note: {entry['note']}." for entry in shown if entry["note"])
            notes |= dict.fromkeys(f"Notice: {entry['notice']}." for entry in shown if entry["notice"])
            about = f"Candidates: {shown[0]['candidates']}. {shown[0]['n_reference']} references each."
            sections.append(markdown(title, [about, *notes], header, rows))
        write_text(job.file("tables/table1.md"), "\n".join(sections))
