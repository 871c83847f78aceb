"""One leaderboard as a table, and as the records of a CSV file."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.footnotes import footnotes, in_full, on_entropy, references, star
from tracemark.evaluators.report.render.notes import Note, sample_sizes
from tracemark.evaluators.report.render.table import MARGIN, Cell, Table, count, figure
from tracemark.evaluators.results.corrections import names
from tracemark.evaluators.results.tables import counts
from tracemark.evaluators.results.wording import value_word
from tracemark.evaluators.stats.intervals import fields

MAIN_METRICS = ("ppl_ratio", "task_accuracy_change", "auc", "tpr_at_1pct")
"""After the one that ranks, a short table takes its metrics from these first."""
COMPARISONS = ("Over baseline", "Over text-only baseline", MARGIN)
STANDING = (
    *("rank", "separated_from_best", "lead", "lead_lo", "lead_hi", "lead_separated", "nominal_rank", "worst_key"),
    *("over_baseline", "over_baseline_lo", "over_baseline_hi", "p_value", "p_holm", "significant"),
    *("over_control", "over_control_lo", "over_control_hi", "beats_control"),
    *("behind_best", "behind_best_lo", "behind_best_hi"),
)
"""The CSV has these columns, in this order, whether or not an entry has them."""
ONE_DETECTOR = "Each watermark is ranked once, by the detector that its job chose. Its other detectors have no rank."


def leaderboard_table(leaderboard: Leaderboard) -> Table:
    entries, columns = leaderboard.entries, dict[str, list[Cell]]()

    def add(title: str, cell: Callable[[LeaderboardEntry], Cell], wanted: object = True) -> None:
        cells = list(map(cell, entries))
        if wanted and any(each.text for each in cells):
            columns[title] = cells

    metric, metrics, titles = leaderboard.metric, leaderboard.metrics, leaderboard.catalogue.titles
    add("Rank", _rank, metric)
    add("Method", lambda entry: Cell(entry.name))
    add("Seeds", lambda entry: count(len(entry.results)))
    add("Keys", lambda entry: count(entry.values.get("n_keys")))
    add("n", lambda entry: Cell(counts(entry.values)))
    add("Message bits", lambda entry: count(entry.values.get("message_bits")))
    mixed = len(leaderboard.sources) > 1 and any(name.startswith("tpr_at") for name in metrics)
    add("Own threshold", lambda e: Cell(value_word("threshold_source", e.values.get("threshold_source"))), mixed)
    add("Rank at analytic threshold", lambda entry: count(entry.standing.get("nominal_rank")))
    for name in metrics:
        columns[titles[name]] = [figure(e.values, name, bold=name == metric and e.best) for e in entries]
        if name == metric:
            add(MARGIN, lambda entry: _margin(entry.standing, "lead", "lead_separated", metric))
            add(COMPARISONS[1], lambda entry: _margin(entry.standing, "over_control", "beats_control", metric))
            add(COMPARISONS[0], lambda entry: _over_baseline(entry, leaderboard), leaderboard.baseline)
            add("Worst key", lambda entry: _standing(entry.standing, "worst_key", metric))
    first = _main_metrics(leaderboard)
    comparisons = [name for name in COMPARISONS if name in columns]
    main = {"Rank", "Method", "Message bits", *comparisons[:1], *(titles[name] for name in first)}
    if any(name.startswith("tpr_at") for name in first):
        main.add("Own threshold")
    if len({counts(entry.values) for entry in entries if "n_positive" in entry.values}) > 1:
        main.add("n")
    return Table(
        leaderboard.title,
        list(columns),
        [list(row) for row in zip(*columns.values(), strict=True)],
        _notes(leaderboard, metrics),
        [leaderboard],
        [[entry] for entry in entries],
        [name for name in columns if name not in main],
        counts=sample_sizes(entries),
        brief_notes=_notes(leaderboard, first),
    )


def further_margins(leaderboard: Leaderboard) -> dict[tuple[int, int], Cell]:
    """Of each ranked row over each lower one but its neighbour: for a page that hides the rows between them."""
    assert leaderboard.margin
    ranked, found = [entry for entry in leaderboard.entries if "rank" in entry.standing], {}
    for upper, lower in combinations(range(len(ranked)), 2):
        if lower > upper + 1:
            margin = leaderboard.margin(ranked[upper], ranked[lower])
            standing = fields("margin", margin) | {"significant": margin.separated}
            found[upper, lower] = _margin(standing, "margin", "significant", leaderboard.metric)
    return found


def _main_metrics(leaderboard: Leaderboard) -> list[str]:
    metric, added = leaderboard.metric, leaderboard.added
    order = {name: place for place, name in enumerate((metric, *MAIN_METRICS))}
    usual = [name for name in leaderboard.metrics if name == metric or name not in added]
    first = sorted(usual, key=lambda name: order.get(name, len(order)))[: 3 if metric else 5]
    return list(dict.fromkeys([*first, *(name for name in usual if name == "kl"), *added]))


def _notes(leaderboard: Leaderboard, metrics: Sequence[str]) -> list[Note | str]:
    metric, said = leaderboard.metric, list[Note | str]()
    said.append(f"Rows are ranked by {in_full(leaderboard.catalogue.titles[metric])}." if metric else "Not ranked.")
    if leaderboard.untested:
        said.append(f"No margin is tested. {leaderboard.untested}")
    if metric and (others := {entry.name: [entry] for entry in leaderboard.entries if entry.secondary}):
        said.append(Note(ONE_DETECTOR, others))
    if "entropy" not in metrics:
        said += on_entropy(leaderboard)
    return [*said, *references({leaderboard: metrics}), *footnotes({leaderboard: metrics})]


def csv_records(leaderboard: Leaderboard) -> list[dict[str, Any]]:
    """Full precision, for CSV."""
    return [
        {
            "board": leaderboard.title,
            "method": entry.name,
            "is_control": not entry.competes,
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


def _standing(standing: dict[str, Any], name: str, metric: str | None, sign: str = "") -> Cell:
    return Cell("") if standing.get(name) is None else figure(standing, name, sign, like=metric)


def _margin(standing: dict[str, Any], name: str, verdict: str, metric: str | None) -> Cell:
    """A clear deficit is significant too."""
    high = standing.get(f"{name}_hi")
    clearly_behind = high is not None and high < 0
    return _standing(standing, name, metric, "" if standing.get(verdict) or clearly_behind else "≈")


def _over_baseline(entry: LeaderboardEntry, leaderboard: Leaderboard) -> Cell:
    """The baseline's own difference is 0, and sorts as that."""
    if entry is leaderboard.baseline:
        return Cell("baseline", value=0.0)
    return _standing(entry.standing, "over_baseline", leaderboard.metric, star(entry))
