"""The report's tables as text cells, which the page, Markdown and LaTeX all print."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from evaluators.report.boards import UNCORRECTED, Board, Entry
from evaluators.report.runs import Problem
from evaluators.results.corrections import names
from evaluators.results.published import TABLES, as_printed
from evaluators.results.tables import REMARKS, TITLES, counts, with_interval
from evaluators.stats.metrics import CALIBRATED

PRINTED = ("auc", "tpr_at_1pct", "ppl", "task_accuracy_change")
THRESHOLDS = {"exact": "nominal", "calibration": "calibrated"}
DEPENDENT = "Seeds that share their texts or a trained model with another are left out."
LEGEND = (
    "Brackets are 95% intervals, and – is what the sample cannot support. Figures and their bounds are means over "
    "seeds; only independent seeds count. ≈ marks what a paired comparison over prompts cannot separate: "
    "a rank from the best, or a lead from 0, or one that too few prompts support. "
    "Entries with no rank are controls, or lack the metric."
)


@dataclass(frozen=True)
class Sheet:
    title: str
    header: list[str]
    rows: list[list[str]]
    order: list[list[Any]] | None = None
    """What each cell sorts by, where that is not its text."""
    note: str = ""
    labels: dict[str, Any] = field(default_factory=dict)


def board_sheet(board: Board, brief: bool = False) -> Sheet:
    """`brief` keeps to what fits a printed page."""
    metrics = board.metrics
    if brief:
        metrics = sorted(metrics, key=lambda name: name != board.metric and name not in PRINTED)[:3]
    columns: dict[str, list[tuple[str, Any]]] = {}
    if board.metric:
        columns["Rank"] = [(_rank(entry), entry.standing.get("rank")) for entry in board.entries]
    columns["Method"] = [(entry.name, entry.name) for entry in board.entries]
    columns["Seeds"] = [(str(len(entry.results)), len(entry.results)) for entry in board.entries]
    columns["n"] = [(counts(entry.values), counts(entry.values)) for entry in board.entries]
    if len(board.sources) > 1 and any(name.startswith("tpr_at") for name in metrics):
        kinds = (THRESHOLDS.get(entry.values.get("threshold_source", ""), "") for entry in board.entries)
        columns["Own threshold"] = [(kind, kind) for kind in kinds]
    if not brief and any(ranks := [entry.standing.get("nominal_rank") for entry in board.entries]):
        columns["Rank at nominal FPR"] = [(str(rank or ""), rank) for rank in ranks]
    for name in metrics:
        columns[TITLES[name]] = [(with_interval(e.values, name), e.values.get(name)) for e in board.entries]
        if name == board.metric and not brief and any("lead" in entry.standing for entry in board.entries):
            columns["Lead over next"] = [(_lead(entry), entry.standing.get("lead")) for entry in board.entries]
    if brief and board.metric and any("lead" in entry.standing for entry in board.entries):
        columns["Lead"] = [(re.sub(r" \[.*\]", "", _lead(entry)), None) for entry in board.entries]
    rows = list(zip(*columns.values(), strict=True))
    notes = [f"Ranked by {TITLES[board.metric]}."] if board.metric else ["Not ranked."]
    notes += _remarks(board)
    texts, order = ([[cell[part] for cell in row] for row in rows] for part in (0, 1))
    return Sheet(board.title, list(columns), texts, order, " ".join(notes), board.labels)


def board_records(board: Board) -> list[dict[str, Any]]:
    """Full precision, for CSV."""
    standing = dict.fromkeys(("rank", "separated_from_best", "lead", "lead_lo", "lead_hi", "lead_separated"))
    standing["nominal_rank"] = None
    return [
        {
            "board": board.title,
            "method": entry.name,
            "ranked_by": board.metric,
            **standing | entry.standing,
            "uncorrected": names(entry.first.uncorrected),
            "sd_over_seeds": entry.spread(board.metric or ""),
            **{name: value for name, value in entry.values.items() if name not in ("seed", "arm", "generation")},
            "runs": "; ".join(result.run.name for result in entry.results),
        }
        for entry in board.entries
    ]


def problem_sheet(problems: Sequence[Problem]) -> Sheet:
    return Sheet("Failed or missing jobs", ["Job", "Status", "Overrides", "Cause"], [list(each) for each in problems])


def published_sheets(boards: Sequence[Board]) -> list[Sheet]:
    """The papers' tables for the kinds of experiment at hand."""
    kinds, sheets = {board.conditions["experiment"] for board in boards}, []
    for name in (name for name, kind in TABLES.items() if kind in kinds):
        caption, rows = as_printed(name)
        cells = [list(row.values()) for row in rows]
        sheets.append(
            Sheet(f"As published: {caption}", list(rows[0]), cells, note="Not measured here, and not ranked.")
        )
    return sheets


def _remarks(board: Board) -> list[str]:
    """Each once, with its entries unless it holds for all. Every seed's own are heard."""
    about: dict[str, dict[str, None]] = {}
    for entry in board.entries:
        said = [
            f"{title}: {each.values[name]}."
            for each in entry.results
            for name, title in REMARKS.items()
            if each.values.get(name)
        ]
        said += [
            f"{UNCORRECTED.strip()} Predates the correction '{each.name}': {each.says}"
            for each in entry.first.uncorrected
        ]
        said += [DEPENDENT] * bool(entry.dependent)
        if board.metric and board.metric.startswith(CALIBRATED) and (why := entry.values.get(f"{CALIBRATED}unbounded")):
            said.append(f"{REMARKS['unbounded']}: {why}.")
        for text in said:
            about.setdefault(text, {})[entry.name] = None
    return [text + f" (Of {'; '.join(own)}.)" * (len(own) < len(board.entries)) for text, own in about.items()]


def _rank(entry: Entry) -> str:
    return str(entry.standing.get("rank", "")) + " ≈" * (entry.standing.get("separated_from_best") is False)


def _lead(entry: Entry) -> str:
    if "lead" not in entry.standing:
        return ""
    return with_interval(entry.standing, "lead") + " ≈" * (not entry.standing["lead_separated"])
