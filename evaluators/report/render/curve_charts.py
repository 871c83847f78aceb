"""Each watermark's TPR against its quality cost: the fit with its band, and every strength as a point."""

from collections.abc import Iterator, Sequence
from typing import Any

from tracemark.evaluators.report.load.rows import Result, Values
from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.groups import LeaderboardGroup, distinct_titles, groups_along
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.rank.names import told_apart
from tracemark.evaluators.report.render.chart_data import Band, Chart, Series, chart_title
from tracemark.evaluators.report.render.footnotes import FURTHER_KEYS, NO_COST, in_full, kl_notes
from tracemark.evaluators.report.render.notes import Note
from tracemark.evaluators.results.catalogue import Catalogue
from tracemark.evaluators.results.curves import KL, PERPLEXITY
from tracemark.evaluators.results.tables import comparable, grouped
from tracemark.evaluators.stats.intervals import Estimate, difference, fields

DRAWN_AT = ("1pct", "0p1pct")
ENDS = ("", "_lo", "_hi")
HOW_TO_READ = (
    "Each point is one strength of a watermark, with 95% intervals on both axes. The line is the curve that was fitted "
    "to them, and the shading is its 95% interval at each cost. Higher and further left is better."
)
HOLLOW = "A hollow point's answers repeat themselves, so the curve leaves it out."
NO_CURVE = "There is no curve where the negatives are too few to set this threshold."


def curve_charts(leaderboards: Sequence[Leaderboard]) -> Iterator[Chart]:
    groups = groups_along("budget", (each for each in leaderboards if each.has_budget and each.conditions["budget_on"]))
    titles = distinct_titles(groups, [chart_title(group.leaderboards, "budget", "budget_on") for group in groups])
    for group, title in zip(groups, titles, strict=True):
        for rate in DRAWN_AT:
            yield _chart(title, group, rate)


def _chart(title: str, group: LeaderboardGroup, rate: str) -> Chart:
    catalogue, cost = group.leaderboards[0].catalogue, group.leaderboards[0].conditions["budget_on"]
    lines = [line for name, own in group.rows.items() for line in _lines(name, list(own.values()))]
    strengths = [each.values for _, _, result in lines for each in result.strengths]
    metric = comparable(strengths, f"tpr_at_{rate}")
    series, lacking, repeating, free = [], {}, {}, {}
    for name, entry, result in lines:
        if not (found := _series(name, entry, result, metric)):
            lacking[name] = [entry]
            continue
        series.append(found)
        if any(found.hollow or ()):
            repeating[name] = [entry]
        if result.values.get("starts_at_no_cost"):
            free[name] = [entry]
    notes: list[Note | str] = [HOW_TO_READ, *(kl_notes(entry for _, entry, _ in lines) if cost == KL else ())]
    notes += [Note(text, own, True) for text, own in ((NO_COST, free), (HOLLOW, repeating), (NO_CURVE, lacking)) if own]
    if rate == "0p1pct" and any(row.get("keys_at_0p1pct") for row in strengths):
        notes.append(FURTHER_KEYS)
    return Chart(
        *("curves", title, _axis(cost, catalogue), in_full(catalogue.titles[metric])),
        *(series, group.leaderboards, notes),
        budgets=sorted({leaderboard.conditions["budget"] for leaderboard in group.leaderboards}),
        unwatermarked=1.0 if cost == PERPLEXITY else 0.0,
        log_x=cost == PERPLEXITY,
    )


def _axis(cost: str, catalogue: Catalogue) -> str:
    title = catalogue.titles.get(cost, cost)
    return title if cost in (PERPLEXITY, KL) else f"{title}, by how much it is worse than unwatermarked"


def _lines(name: str, entries: Sequence[LeaderboardEntry]) -> list[tuple[str, LeaderboardEntry, Result]]:
    """One for each seed. Where jobs read one curve at different budgets, that of the job with the most strengths."""
    results = [(entry, result) for entry in entries if entry.is_on_curve for result in entry.results]
    by_seed = grouped(results, lambda pair: pair[1].seed_id).values()
    fullest = [max(own, key=lambda pair: len(pair[1].strengths)) for own in by_seed]
    names = told_apart([name] * len(fullest), [result.arm["seeds"] for _, result in fullest])
    return [(own, *pair) for own, pair in zip(names, fullest, strict=True)]


def _series(name: str, entry: LeaderboardEntry, result: Result, metric: str) -> Series | None:
    fit = result.fit(metric)
    repeating = (each.values for each in result.strengths if each.values.get("repeats"))
    beyond = [point for row in repeating if (point := _point(row, metric, entry.catalogue))]
    points = [*(fit.points if fit else ()), *beyond]
    if not points:
        return None
    x, x_low, x_high = (_column(points, "cost", end) for end in ENDS)
    y, low, high = (_column(points, "tpr", end) for end in ENDS)
    along = fit.band if fit else []
    band = Band(_column(along, "cost", ""), *(_column(along, "tpr", end) for end in ENDS))
    hollow = [place >= len(points) - len(beyond) for place in range(len(points))]
    return Series(name, x, y, [entry], low, high, x_low=x_low, x_high=x_high, band=band, hollow=hollow)


def _point(row: Values, metric: str, catalogue: Catalogue) -> dict[str, Any] | None:
    """Of a strength that no fit holds. A metric's cost is then not paired with the reference's."""
    name = row["budget_on"]
    if row.get(metric) is None or row.get(name) is None:
        return None
    cost = _estimate(row, name)
    if name not in (PERPLEXITY, KL):
        if row.get(f"unmarked_{name}") is None:
            return None
        reference = _estimate(row, f"unmarked_{name}")
        cost = difference(reference, cost) if catalogue.higher_is_better(name) else difference(cost, reference)
    return fields("cost", cost) | fields("tpr", _estimate(row, metric))


def _estimate(row: Values, name: str) -> Estimate:
    return Estimate(*(_column([row], name, end)[0] for end in ENDS))


def _column(points: Sequence[Values], name: str, end: str) -> list[float]:
    """A bound that does not exist is drawn as no bar."""
    return [point[name] if point.get(name + end) is None else point[name + end] for point in points]
