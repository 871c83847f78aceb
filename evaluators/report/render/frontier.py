"""The headline watermark table: a budget's boards side by side, with a column for each attack."""

from collections.abc import Sequence

from tracemark.evaluators.report.rank.entries import Entry
from tracemark.evaluators.report.rank.leaderboards import Board
from tracemark.evaluators.report.rank.remarks import references, remarks, sample_sizes, star
from tracemark.evaluators.report.render.across import Family, families, titled
from tracemark.evaluators.report.render.cells import Cell, Sheet, count, figure
from tracemark.evaluators.results.tables import TITLES, counts, grouped
from tracemark.evaluators.stats.metrics import CALIBRATED

TITLE = "Watermarks within {budget:g} × the unmarked perplexity: {model} on {data}, {length}"


def frontier_sheets(boards: Sequence[Board]) -> list[Sheet]:
    found = families((board for board in boards if board.conditions.get("budget")), "attack")
    return list(map(_sheet, titled(found, [TITLE.format(**each.boards[0].labels) for each in found]), found))


def _sheet(title: str, family: Family) -> Sheet:
    first, attacks = family.boards[0], list(family.columns)
    size = CALIBRATED * (first.metric or "").startswith(CALIBRATED) + "tokens_for_90"
    found = {name: own for name, own in family.rows.items() if next(iter(own.values())).competes}
    rows = []
    for name, own in found.items():
        entry, stem = next(iter(own.values())), name.partition(" (")[0]
        values, alone = entry.values, sum(other.partition(" (")[0] == stem for other in found) == 1
        rates = [
            figure(own[board].values, board.metric or "", star(own[board]), own[board].best)
            if board in own
            else Cell("–")
            for board in family.boards
        ]
        reached = values.get(size) is not None or values.get(size.replace("tokens_for_90", "tpr_at_1pct")) is None
        tokens = figure(values, size) if reached or size not in values else Cell("not reached")
        about = [Cell(stem if alone and values.get("budget") else name), Cell(_strength(entry))]
        about += [count(values.get("n_keys")), Cell(counts(values)), figure(values, "ppl_ratio"), tokens]
        rows.append([*about, *rates, figure(own[first].standing if first in own else {}, "worst_key")])
    measures = grouped(attacks, lambda name: family.columns[name].metric)
    notes = [f"{', '.join(own)}: {TITLES[metric]}." for metric, own in measures.items() if metric]
    notes += [
        f"The negatives are {first.labels['negatives']} texts. Strengths and detectors were chosen on other prompts."
    ]
    shown = {board: [board.metric or "", "ppl_ratio"] for board in family.boards}
    entries = {entry for own in family.rows.values() for entry in own.values()}
    worst = f"Worst key, {attacks[0]}"
    return Sheet(
        title,
        ["Method", "Strength", "Keys", "n", "Perplexity ratio", "Tokens for 90%", *attacks, worst],
        rows,
        [*notes, *references(shown), *remarks(shown, entries)],
        family.boards,
        [list(own.values()) for own in found.values()],
        ("Keys", "n", worst),
        counts=sample_sizes(entry for own in found.values() for entry in own.values()),
    )


def _strength(entry: Entry) -> str:
    choice, strength = entry.values.get("choice"), entry.values.get("strength")
    if choice in (None, "no strength", "none within budget"):
        return choice or "not held to the budget"
    return ("no limit" if strength is None else f"{strength:g}") + f" ({choice})" * (choice != "chosen")
