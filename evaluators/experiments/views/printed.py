"""A table as a paper prints it, and which of its lines goes beside a row of ours."""

import re

from tracemark.evaluators.experiments.views.base import HEADINGS, LabelledRow
from tracemark.evaluators.experiments.views.labels import is_unwatermarked
from tracemark.evaluators.results.published import as_printed


class PrintedTable:
    def __init__(self, name: str) -> None:
        self.name = name
        self.caption, self.lines = as_printed(name)
        self.metrics = [column for column in self.lines[0] if column in HEADINGS]
        self.labels = [column for column in self.lines[0] if column not in HEADINGS]
        if "in percent" in self.caption:
            self.caption += " Here they are fractions, as ours are."
            self.lines = [line | {m: f"{float(line[m]) / 100:.4f}" for m in self.metrics} for line in self.lines]

    def line_for(self, row: LabelledRow) -> dict[str, str]:
        """The one with the same labels. It is empty where the paper has none."""
        if not self._covers(row):
            return {}
        ours = {**row.values, **row.labels, "method": self._name_of(row.labels["method"])}
        same = (line for line in self.lines if all(line[name] == (ours.get(name) or "") for name in self.labels))
        return next(same, {})

    def _covers(self, row: LabelledRow) -> bool:
        """Whether the row has the settings that the paper's lines share, and so have no column for."""
        if self.name == "every_step_table1":
            return row.values["length"] == "t32_b16" and not row.values["control"]
        return not is_unwatermarked(row.values) or row.labels["order"] == "confidence"

    def _name_of(self, method: str) -> str:
        """dgMARK's figures are all of the unkeyed rule, and its Table 3 has the baselines at δ = 3 alone."""
        if self.name == "dgmark_table3":
            method = re.sub(r"^(kgw|pattern_mark) strength=3$", r"\1", method)
        return method.replace("dgmark_unkeyed", "dgmark")
