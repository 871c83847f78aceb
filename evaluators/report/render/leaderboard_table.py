"""One leaderboard as a table, and as the records of a CSV file."""

from collections.abc import Callable, Sequence
from typing import Any

from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.footnotes import footnotes, references, sample_sizes, star
from tracemark.evaluators.report.render.table import Cell, Table, count, figure
from tracemark.evaluators.results.corrections import names
from tracemark.evaluators.results.tables import counts

MAIN_METRICS = ("ppl_ratio", "task_accuracy_change", "auc", "tpr_at_1pct")
"""After the one that ranks, a short table takes its metrics from these first."""
THRESHOLDS = {"exact": "nominal", "calibration": "calibrated"}
COMPARISONS = ("Over baseline", "Over the words", "Lead over next")
STANDING = (
    *("rank", "separated_from_best", "lead", "lead_lo", "lead_hi", "lead_separated", "nominal_rank", "worst_key"),
    *("over_baseline", "over_baseline_lo", "over_baseline_hi", "p_value", "p_holm", "significant"),
    *("over_control", "over_control_lo", "over_control_hi", "beats_control"),
    *("behind_best", "behind_best_lo", "behind_best_hi"),
)
"""The CSV has these columns, in this order, whether or not an entry has them."""


def leaderboard_table(leaderboard: Leaderboard) -> Table:
    columns: dict[str, list[Cell]] = {}

    def add(title: str, cell: Callable[[LeaderboardEntry], Cell], wanted: object = True) -> None:
        cells = list(map(cell, leaderboard.entries))
        if wanted and any(each.text for each in cells):
            columns[title] = cells

    metric, metrics, added, titles = (
        leaderboard.metric,
        leaderboard.metrics,
        leaderboard.added,
        leaderboard.catalogue.titles,
    )
    add("Rank", _rank, metric)
    add("Method", lambda entry: Cell(entry.name))
    add("Seeds", lambda entry: count(len(entry.results)))
    add("Keys", lambda entry: count(entry.values.get("n_keys")))
    add("n", lambda entry: Cell(counts(entry.values)))
    add("Message bits", lambda entry: count(entry.values.get("message_bits")))
    mixed = len(leaderboard.sources) > 1 and any(name.startswith("tpr_at") for name in metrics)
    add("Own threshold", lambda entry: Cell(THRESHOLDS.get(entry.values.get("threshold_source", ""), "")), mixed)
    add("Rank at nominal FPR", lambda entry: count(entry.standing.get("nominal_rank")))
    for name in metrics:
        columns[titles[name]] = [figure(e.values, name, bold=name == metric and e.best) for e in leaderboard.entries]
        if name == metric:
            add("Lead over next", lambda entry: _lead(entry, "lead", "lead_separated", leaderboard))
            add("Over the words", lambda entry: _lead(entry, "over_control", "beats_control", leaderboard))
            add("Over baseline", lambda entry: _over(entry, leaderboard), leaderboard.baseline)
            add("Worst key", lambda entry: _standing(entry, "worst_key", leaderboard))
    order = {name: place for place, name in enumerate((metric, *MAIN_METRICS))}
    usual = [name for name in metrics if name == metric or name not in added]
    first = sorted(usual, key=lambda name: order.get(name, len(order)))[: 3 if metric else 5] + added
    comparisons = [name for name in COMPARISONS if name in columns]
    main = {"Rank", "Method", "Message bits", *comparisons[:1], *(titles[name] for name in first)}
    if any(name.startswith("tpr_at") for name in first):
        main.add("Own threshold")
    return Table(
        leaderboard.title,
        list(columns),
        [list(row) for row in zip(*columns.values(), strict=True)],
        _notes(leaderboard, metrics),
        [leaderboard],
        [[entry] for entry in leaderboard.entries],
        [name for name in columns if name not in main],
        counts=sample_sizes(leaderboard.entries),
        brief_notes=_notes(leaderboard, first),
    )


def _notes(leaderboard: Leaderboard, metrics: Sequence[str]) -> list[str]:
    said = [f"Ranked by {leaderboard.catalogue.titles[leaderboard.metric]}." if leaderboard.metric else "Not ranked."]
    if leaderboard.untested:
        said.append(f"No lead is tested. {leaderboard.untested}")
    if leaderboard.metric and any(entry.secondary for entry in leaderboard.entries):
        said.append("Each method is ranked once, by its job's own detector; its other rows have no rank.")
    return [*said, *references({leaderboard: metrics}), *footnotes({leaderboard: metrics})]


def csv_records(leaderboard: Leaderboard) -> list[dict[str, Any]]:
    """Full precision, for CSV."""
    return [
        {
            "board": leaderboard.title,
            "method": entry.name,
            "secondary": entry.secondary,
            "ranked_by": leaderboard.metric,
            "baseline": leaderboard.baseline and leaderboard.baseline.name,
            "control_entry": leaderboard.control and leaderboard.control.name,
            **dict.fromkeys(STANDING) | entry.standing,
            "uncorrected": names(entry.first.uncorrected),
            "public_key": any(r.public_key for r in entry.results) if entry.first.keys else None,
            "sd_over_seeds": entry.spread(leaderboard.metric or ""),
            **{name: value for name, value in entry.values.items() if name not in ("seed", "arm", "generation")},
            "runs": "; ".join(result.run.name for result in entry.sources),
        }
        for entry in leaderboard.entries
    ]


def _rank(entry: LeaderboardEntry) -> Cell:
    return count(entry.standing.get("rank"), "≈" if entry.standing.get("separated_from_best") is False else "")


def _standing(entry: LeaderboardEntry, name: str, leaderboard: Leaderboard, mark: str = "") -> Cell:
    return Cell("") if entry.standing.get(name) is None else figure(entry.standing, name, mark, like=leaderboard.metric)


def _lead(entry: LeaderboardEntry, name: str, verdict: str, leaderboard: Leaderboard) -> Cell:
    """A clear deficit is not marked as level."""
    high = entry.standing.get(f"{name}_hi")
    clearly_behind = high is not None and high < 0
    return _standing(entry, name, leaderboard, "" if entry.standing.get(verdict) or clearly_behind else "≈")


def _over(entry: LeaderboardEntry, leaderboard: Leaderboard) -> Cell:
    return (
        Cell("baseline")
        if entry is leaderboard.baseline
        else _standing(entry, "over_baseline", leaderboard, star(entry))
    )
