"""The headline watermark table: a budget's leaderboards side by side, with a column for each attack."""

from collections.abc import Sequence

from tracemark.evaluators.report.rank.entries import TOO_COSTLY, TOO_WEAK, LeaderboardEntry
from tracemark.evaluators.report.rank.groups import LeaderboardGroup, distinct_titles, groups_along
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.footnotes import Shown, footnotes, references, sample_sizes, star
from tracemark.evaluators.report.render.table import NOT_REACHED, Cell, Table, count, figure
from tracemark.evaluators.results.catalogue import present
from tracemark.evaluators.results.curves import PERPLEXITY, budget_words
from tracemark.evaluators.results.tables import counts, grouped, with_interval
from tracemark.evaluators.stats.score_metrics import CALIBRATED

TITLE = "Watermarks within {words}{when}: {model} on {data}, {length}"
READ_OFF = "Figures are read off each watermark's curve, and their intervals include the error in its cost."
CHOSEN = "Strengths and detectors were chosen on other prompts."
DETAILS = ("Keys", "n")


def budget_tables(leaderboards: Sequence[Leaderboard]) -> list[Table]:
    groups = groups_along("attack", (leaderboard for leaderboard in leaderboards if leaderboard.has_budget))
    titles = distinct_titles(groups, [_title(group.leaderboards[0]) for group in groups])
    return list(map(_table, titles, groups))


def _title(leaderboard: Leaderboard) -> str:
    cost = leaderboard.conditions["budget_on"]
    words = budget_words(cost or PERPLEXITY, leaderboard.conditions["budget"])
    return TITLE.format(words=words, when="" if cost else ", at one chosen strength", **leaderboard.labels)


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


def _notes(group: LeaderboardGroup, shown: Shown) -> list[str]:
    first = group.leaderboards[0]
    measures = grouped(group.columns, lambda name: group.columns[name].metric)
    notes = [f"{', '.join(own)}: {first.catalogue.titles[metric]}." for metric, own in measures.items() if metric]
    notes += [f"The negatives are {first.labels['negatives']} texts."]
    notes += [READ_OFF if first.conditions["budget_on"] else CHOSEN]
    if measured := next((each.values for each in first.entries if each.values.get("entropy") is not None), None):
        notes.append(f"The unwatermarked sampler's entropy is {with_interval(measured, 'entropy')} nats a token.")
    entries = {entry for own in group.rows.values() for entry in own.values()}
    return [*notes, *references(shown), *footnotes(shown, entries)]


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
    null = "no limit" if choice in ("chosen", "no limit") else "null"  # which may be the weakest strength
    shown = null if strength is None else f"{strength:.3g}"
    if entry.is_on_curve and choice in TOO_WEAK:
        return f"{shown} ({NOT_REACHED})"
    return shown if choice in ("chosen", "on the curve", "no limit") else f"{shown} ({choice})"
