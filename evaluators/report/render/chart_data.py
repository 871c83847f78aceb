"""A chart as plain data, which the page and the figure files both draw."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.groups import shared_labels
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.rank.names import told_apart, without
from tracemark.evaluators.report.rank.titles import title
from tracemark.evaluators.report.render.footnotes import in_full
from tracemark.evaluators.report.render.notes import Note
from tracemark.evaluators.results.curves import PERPLEXITY
from tracemark.evaluators.results.tables import comparable

Point = tuple[float, LeaderboardEntry]
Lines = Iterable[tuple[str, Iterable[Point]]]
SHIFT, SPREAD = 0.015, 0.4  # the most between two lines, of the axis; and over all of them, of the gap between ticks
MOST_TICKS = 12
SHIFTED = "Points are moved a little to either side of their tick, so that none hides another."
RINGED = "Where points coincide, the later ones are drawn larger."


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
    covered: list[int] | None = None
    """For each point, how many earlier ones lie just there. It is drawn around them."""


@dataclass(frozen=True)
class Chart:
    section: str
    """curves, roc, quality, attacks or ablations."""
    title: str
    x: str
    y: str
    series: list[Series]
    leaderboards: Sequence[Leaderboard]
    notes: list[Note | str] = field(default_factory=list)
    ticks: list[str] = field(default_factory=list)
    """Where x is no number, the names of its places 0, 1, 2 and so on."""
    budgets: list[float] = field(default_factory=list)
    unwatermarked: float | None = None
    """The x of the unwatermarked answers."""
    log_x: bool = False

    @property
    def heading(self) -> str:
        return "ROC curves" if self.section == "roc" else f"{self.y[0].upper()}{self.y[1:]}, against {self.x}"

    @property
    def x_label(self) -> str:
        return f"{self.x} (log scale)" if self.log_x else self.x

    @property
    def y_label(self) -> str:
        return self.y if self.section == "roc" else f"{self.y}, with 95% interval"

    @property
    def places(self) -> list[float]:
        """The values of a setting along x. There are none where x is measured."""
        if self.section == "roc" or any(each.x_low for each in self.series):
            return []
        return sorted({x for each in self.series for x in each.x})

    @property
    def named_places(self) -> list[tuple[float, str]]:
        """The ticks. There are none of its own where numbers lie too close together to print each."""
        if self.ticks:
            return list(enumerate(self.ticks))
        places = self.places
        is_crowded = any(right - left < (places[-1] - places[0]) / MOST_TICKS for left, right in pairwise(places))
        return [] if is_crowded else [(place, f"{place:g}") for place in places]

    @property
    def room(self) -> tuple[float, float]:
        """How far sideways two lines may be moved apart, and how far all of them."""
        if len(places := self.places) < 2:
            return SHIFT, SPREAD
        return SHIFT * (places[-1] - places[0]), SPREAD * min(right - left for left, right in pairwise(places))

    @property
    def x_range(self) -> tuple[float, float]:
        """Of a measured x. It holds every point and budget, but one long interval does not stretch it far."""
        scale, unscale = (math.log, math.exp) if self.log_x else (float, float)
        places = [*(x for each in self.series for x in each.x), *self.budgets]
        places += [] if self.unwatermarked is None else [self.unwatermarked]
        ends = [x for each in self.series for x in (*(each.x_low or ()), *(each.x_high or ()))]
        ends = places + [x for x in ends if x > 0 or not self.log_x]
        least, most = scale(min(places)), scale(max(places))
        span = max(most - least, (scale(max(ends)) - scale(min(ends))) / 4) or 1
        low, high = max(scale(min(ends)), least - span / 2), min(scale(max(ends)), most + span / 2)
        return unscale(low - span / 20), unscale(high + span / 20)

    @property
    def chance(self) -> tuple[list[float], list[float]]:
        """A ROC chart's diagonal, which its log axis bends."""
        least = min(each.x[0] for each in self.series)
        rates = [least ** (1 - step / 30) for step in range(31)]
        return rates, rates


def shared_metric(leaderboard: Leaderboard) -> str:
    """The metric that ranks, at a kind of threshold that the unranked detectors have too."""
    return comparable([entry.values for entry in leaderboard.entries], leaderboard.metric or "")


def line_chart(
    section: str, title: str, x: str, metric: str, lines: Lines, leaderboards: Sequence[Leaderboard]
) -> Chart:
    """Along a setting. A line that lacks the metric is named in a note."""
    series, lacking = [], {}
    for name, points in lines:
        every = sorted(points, key=lambda point: point[0])
        if missing := [entry for _, entry in every if entry.values.get(metric) is None]:
            lacking[name] = missing
        if kept := [(place, entry) for place, entry in every if entry not in missing]:
            places, entries = map(list, zip(*kept, strict=True))
            y, low, high = ([_bound(entry, metric, end) for entry in entries] for end in ("", "_lo", "_hi"))
            series.append(Series(name, places, y, entries, low, high))
    catalogue = leaderboards[0].catalogue
    why = "was not measured" if metric in catalogue.added else "has too few samples"
    notes: list[Note | str] = [Note(f"There is no point where the figure {why}.", lacking, True)] if lacking else []
    return Chart(section, title, x, in_full(catalogue.titles[metric]), series, leaderboards, notes)


def measured_chart(
    section: str,
    title: str,
    x: str,
    metric: str,
    lines: Iterable[tuple[str, Iterable[LeaderboardEntry]]],
    leaderboards: Sequence[Leaderboard],
) -> Chart:
    """Along the metric `x`, with intervals on both axes."""
    placed = ((name, [(e.values[x], e) for e in own if e.values.get(x) is not None]) for name, own in lines)
    chart = line_chart(section, title, leaderboards[0].catalogue.titles[x], metric, placed, leaderboards)
    drawn = Counter[tuple[str, str]]()
    for series in chart.series:
        series.x_low, series.x_high = ([_bound(entry, x, end) for entry in series.entries] for end in ("_lo", "_hi"))
        points = [(f"{across:.3g}", f"{up:.2f}") for across, up in zip(series.x, series.y, strict=True)]
        series.covered = [drawn[point] for point in points]
        drawn.update(set(points))
    if any(times > 1 for times in drawn.values()):
        chart.notes.append(RINGED)
    return replace(chart, log_x=x == PERPLEXITY)


def _bound(entry: LeaderboardEntry, metric: str, end: str) -> float:
    return entry.values[metric] if entry.values.get(metric + end) is None else entry.values[metric + end]


def chart_title(leaderboards: Sequence[Leaderboard], *but: str) -> str:
    return title(shared_labels(leaderboards, *but))


def line_names(entries: Sequence[LeaderboardEntry], *along: str) -> list[str]:
    """The entries' names, less the settings that a line runs along."""
    labels = [entry.method_name if "detector" in along else entry.short_name for entry in entries]
    names = told_apart(labels, [without(entry.first.arm["method"], *along) for entry in entries])
    return [name + entry.dagger for name, entry in zip(names, entries, strict=True)]
