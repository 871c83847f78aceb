"""A chart as plain data, which the page and the figure files both draw."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.groups import shared_labels
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.rank.names import told_apart, without
from tracemark.evaluators.report.render.footnotes import listed
from tracemark.evaluators.results.tables import comparable

Point = tuple[float, LeaderboardEntry]


@dataclass(frozen=True)
class Band:
    """A fitted line and its bounds. It is empty for a single point."""

    x: list[float]
    y: list[float]
    low: list[float]
    high: list[float]


@dataclass
class Series:
    name: str
    x: list[float]
    y: list[float]
    entries: list[LeaderboardEntry]
    """One for each point, or for a curve just one."""
    low: list[float] | None = None
    high: list[float] | None = None
    style: tuple[int, int] = (0, 0)
    """The number of its method, which is the same in every chart, and of its variant."""
    x_low: list[float] | None = None
    x_high: list[float] | None = None
    band: Band | None = None
    """Drawn in place of a line from point to point."""
    hollow: list[bool] | None = None
    """For each point, whether the fit leaves it out."""


@dataclass(frozen=True)
class Chart:
    section: str
    """curves, roc, quality, attacks or ablations."""
    title: str
    x: str
    y: str
    series: list[Series]
    leaderboards: Sequence[Leaderboard]
    notes: list[str] = field(default_factory=list)
    ticks: list[str] = field(default_factory=list)
    """Where x is no number, the names of its places 0, 1, 2 and so on."""
    budgets: list[float] = field(default_factory=list)
    reference: tuple[float, float] | None = None
    """Where unwatermarked answers lie."""
    log_x: bool = False

    @property
    def x_range(self) -> tuple[float, float]:
        """Of a chart of curves. It holds every point and budget, but one long interval does not stretch it far."""
        scale, unscale = (math.log, math.exp) if self.log_x else (float, float)
        places = [*(x for each in self.series for x in each.x), *self.budgets, *(self.reference or ())[:1]]
        ends = [
            x for each in self.series for x in (*(each.x_low or ()), *(each.x_high or ())) if x > 0 or not self.log_x
        ]
        least, most = scale(min(places)), scale(max(places))
        span = most - least or 1
        low = max(scale(min(places + ends)), least - span / 4)
        high = min(scale(max(places + ends)), most + span / 4)
        return unscale(low - span / 30), unscale(high + span / 30)


def shared_metric(leaderboard: Leaderboard) -> str:
    """The metric that ranks, at a kind of threshold that the unranked detectors have too."""
    return comparable([entry.values for entry in leaderboard.entries], leaderboard.metric or "")


def line_chart(
    section: str,
    title: str,
    x: str,
    metric: str,
    lines: Iterable[tuple[str, Iterable[Point]]],
    leaderboards: Sequence[Leaderboard],
) -> Chart:
    """A line that lacks the metric is named in a note."""
    series, lacking = [], []
    for name, points in lines:
        every = sorted(points, key=lambda point: point[0])
        kept = [(place, entry) for place, entry in every if entry.values.get(metric) is not None]
        if len(kept) < len(every):
            lacking.append(name)
        if kept:
            places, entries = map(list, zip(*kept, strict=True))
            y, low, high = ([_bound(entry, metric, end) for entry in entries] for end in ("", "_lo", "_hi"))
            series.append(Series(name, places, y, entries, low, high))
    catalogue = leaderboards[0].catalogue
    why = "this figure was not measured" if metric in catalogue.added else "the sample cannot support this figure"
    notes = [f"Where {why}, there is no point: {listed(lacking)}."] if lacking else []
    return Chart(section, title, x, f"{catalogue.titles[metric]}, with 95% interval", series, leaderboards, notes)


def _bound(entry: LeaderboardEntry, metric: str, end: str) -> float:
    return entry.values[metric] if entry.values.get(metric + end) is None else entry.values[metric + end]


def chart_title(leaderboards: Sequence[Leaderboard], *but: str) -> str:
    labels = shared_labels(leaderboards, *but)
    return f"{labels.pop('experiment')}: " + ", ".join(f"{name}={value}" for name, value in labels.items())


def line_names(entries: Sequence[LeaderboardEntry], *along: str) -> list[str]:
    """The entries' names, less the settings that a line runs along."""
    labels = [entry.method_name if "detector" in along else entry.short_name for entry in entries]
    names = told_apart(labels, [without(entry.first.arm["method"], *along) for entry in entries])
    return [name + entry.dagger for name, entry in zip(names, entries, strict=True)]
