"""The headline watermark table: a budget's leaderboards side by side, with a column for each attack."""

from collections.abc import Sequence

from tracemark.evaluators.report.rank.entries import TOO_COSTLY, LeaderboardEntry
from tracemark.evaluators.report.rank.groups import LeaderboardGroup, distinct_titles, groups_along
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.chart_data import chart_title
from tracemark.evaluators.report.render.footnotes import Shown, footnotes, in_full, on_entropy, references, star
from tracemark.evaluators.report.render.notes import Note, sample_sizes
from tracemark.evaluators.report.render.table import NOT_REACHED, Cell, Table, count, figure
from tracemark.evaluators.results.catalogue import present
from tracemark.evaluators.results.tables import counts, grouped
from tracemark.evaluators.stats.score_metrics import CALIBRATED

READ_OFF = (
    "Figures are read off each watermark's curve, and their intervals include the error in its cost. "
    "The count of positives is over all of its strengths."
)
CHOSEN = "Strengths and detectors were chosen on other prompts."
DETAILS = ("Keys", "n")


def budget_tables(leaderboards: Sequence[Leaderboard]) -> list[Table]:
    groups = groups_along("attack", (leaderboard for leaderboard in leaderboards if leaderboard.has_budget))
    titles = distinct_titles(groups, list(map(_title, groups)))
    return list(map(_table, titles, groups))


def _title(group: LeaderboardGroup) -> str:
    earlier = "" if group.leaderboards[0].conditions["budget_on"] else ", at one chosen strength"
    return chart_title(group.leaderboards, "attack", "amount") + earlier


def _table(title: str, group: LeaderboardGroup) -> Table:
    first, clean = group.leaderboards[0], next(iter(group.columns))
    prefix = CALIBRATED if (first.metric or "").startswith(CALIBRATED) else ""
    found = {name: own for name, own in group.rows.items() if next(iter(own.values())).competes}
    entries = [next(iter(own.values())) for own in found.values()]
    values, titles = [entry.values for entry in entries], first.catalogue.titles
    costs = present(("ppl_ratio", "kl"), values)
    added = [name for name in (f"{prefix}tpr_at_0p1pct", *first.added) if name not in (first.metric, *costs)]
    on_first = [own[first].values if first in own else {} for own in found.values()]
    added = present(added, on_first)

    columns = {"Method": _names(list(found), entries), "Strength": [Cell(_strength(entry)) for entry in entries]}
    columns |= {"Keys": [count(each.get("n_keys")) for each in values], "n": [Cell(counts(each)) for each in values]}
    for name in costs:
        columns[titles[name][0].upper() + titles[name][1:]] = [figure(each, name) for each in values]
    columns["Tokens for 90%"] = [_tokens(entry, prefix) for entry in entries]
    for heading, leaderboard in group.columns.items():
        columns[heading] = [
            _rate(own[leaderboard], leaderboard) if leaderboard in own else Cell("–") for own in found.values()
        ]
    for name in added:
        columns[f"{titles[name]}, {clean}"] = [figure(each, name) for each in on_first]
    worst, standings = f"Worst key, {clean}", [own[first].standing if first in own else {} for own in found.values()]
    if not first.conditions["budget_on"]:
        columns[worst] = [figure(each, "worst_key", like=first.metric) for each in standings]

    shown = {leaderboard: [leaderboard.metric or "", *costs] for leaderboard in group.leaderboards}
    shown[first] += added
    return Table(
        title,
        list(columns),
        [list(row) for row in zip(*columns.values(), strict=True)],
        _notes(group, shown),
        group.leaderboards,
        [list(own.values()) for own in found.values()],
        [name for name in (*DETAILS, worst) if name in columns],
        counts=sample_sizes(entry for own in found.values() for entry in own.values()),
    )


def _names(names: Sequence[str], entries: Sequence[LeaderboardEntry]) -> list[Cell]:
    """Without their settings, where that tells them apart."""
    short = [name.partition(" (")[0] for name in names]
    return [
        Cell(brief if short.count(brief) == 1 and not entry.first.is_outside else name)
        for name, brief, entry in zip(names, short, entries, strict=True)
    ]


def _notes(group: LeaderboardGroup, shown: Shown) -> list[Note | str]:
    first, notes = group.leaderboards[0], list[Note | str]()
    for metric, own in grouped(group.columns, lambda name: group.columns[name].metric).items():
        if metric:
            columns = " and ".join(f"“{name}”" for name in own)
            notes.append(f"Under {columns}, the figure is the {in_full(first.catalogue.titles[metric])}.")
    notes += [READ_OFF if first.conditions["budget_on"] else CHOSEN, *on_entropy(first)]
    entries = {entry for own in group.rows.values() for entry in own.values()}
    headings = {leaderboard: heading for heading, leaderboard in group.columns.items()}
    return [*notes, *references(shown), *footnotes(shown, entries, headings=headings)]


def _rate(entry: LeaderboardEntry, leaderboard: Leaderboard) -> Cell:
    return figure(entry.values, leaderboard.metric or "tpr_at_1pct", star(entry), entry.best)


def _tokens(entry: LeaderboardEntry, prefix: str) -> Cell:
    """How many it needs for a TPR of 90%. With a TPR and no such number, no length was enough."""
    values, name = entry.values, f"{prefix}tokens_for_90"
    if name in values and values[name] is None and values.get(f"{prefix}tpr_at_1pct") is not None:
        return Cell(NOT_REACHED)
    return figure(values, name)


def _strength(entry: LeaderboardEntry) -> str:
    choice, strength = entry.values.get("choice"), entry.values.get("strength")
    if choice in (None, "no strength", TOO_COSTLY):
        return choice or "not held to the budget"
    if choice == "on the curve" and strength is None:
        below, above = entry.values.get("strength_below"), entry.values.get("strength_above")
        if below is not None:
            return f"above {below:.3g}"
        return "varies" if above is None else f"below {above:.3g}"
    unset = "no limit" if choice in ("chosen", "no limit") else "none"  # which may be the weakest strength
    shown = unset if strength is None else f"{strength:.3g}"
    return shown if choice in ("chosen", "on the curve", "no limit") else f"{shown} ({choice})"
