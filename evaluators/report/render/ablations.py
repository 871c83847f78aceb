"""Charts of a metric against one setting, with a line for each method. All else is equal along a line."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.rank.names import digest_without, told_apart
from tracemark.evaluators.report.rank.settings import AXES, Setting, heading, in_order, setting_named, varies
from tracemark.evaluators.report.render.chart_data import (
    Chart,
    chart_title,
    line_chart,
    line_names,
    shared_metric,
)
from tracemark.evaluators.results.tables import comparable, grouped

Placed = tuple[Leaderboard, LeaderboardEntry]
DRAWN_ELSEWHERE = ("attack.", "budget")
TEMPERATURE = ("decoding.temperature", "temperature")
REPEATED = "Where a line has several points at one value, they differ in another setting of that group."


def ablations(
    leaderboards: Sequence[Leaderboard], across: Sequence[str] = (), metrics: Sequence[str] = ()
) -> list[Chart]:
    """By default along each recorded setting that varies, of the metric that ranks and those that the runs added."""
    placed = [
        (leaderboard, entry)
        for leaderboard in leaderboards
        for entry in leaderboard.entries
        if entry.competes and "arm" in entry.values
    ]
    settings = [_asked(name, placed) for name in dict.fromkeys(across)] or _recorded_settings(placed)
    found = list[Chart]()
    for setting in settings:
        own = [chart for chart in _along(setting, placed, metrics) if chart.series]
        if across and not own:
            raise TracemarkError(
                f"no method has {' or '.join(metrics) or 'a figure'} at two values of {setting.name} with all else "
                "equal, so there is no line to draw. Sweep that setting alone"
            )
        found += own
    if metrics and not found:
        raise TracemarkError(f"no ablation here has {' or '.join(metrics)}. Sweep a setting, or leave --metrics out")
    return found


def _asked(name: str, placed: Sequence[Placed]) -> Setting:
    setting = setting_named(name, [result for _, entry in placed for result in entry.every_result])
    if any(len(set(map(setting.value, entry.every_result))) > 1 for _, entry in placed):
        raise TracemarkError(
            f"a report takes runs that differ in {name} as repeats of one entry. "
            f"To set them side by side, use `tracemark table --across {name}`"
        )
    return setting


def _recorded_settings(placed: Sequence[Placed]) -> list[Setting]:
    """Labels such as `negatives` part the leaderboards of every report, and are drawn only on request."""
    results = [entry.first for _, entry in placed]
    recorded = (each for result in results for each in (result.conditions | result.arm["method"]).items())
    keys = dict.fromkeys(key for key, value in recorded if "." in key or type(value) in (int, float))
    settings = list[Setting]()
    for key in keys:
        is_covered = key.startswith(DRAWN_ELSEWHERE) or any(key in each.tied for each in settings)
        if not is_covered and varies(key, results):
            settings.append(Setting.among(results, key))
    return settings


def _along(setting: Setting, placed: Sequence[Placed], metrics: Sequence[str]) -> Iterator[Chart]:
    others = [setting.other_conditions(entry.first) for _, entry in placed]
    families = []
    for places in grouped(range(len(placed)), lambda place: digest(others[place])).values():
        methods = grouped((placed[p] for p in places), lambda pair: digest_without(pair[1].first.method, *setting.tied))
        lines = [own for own in methods.values() if len({setting.value(entry.first) for _, entry in own}) > 1]
        if lines:
            families.append((lines, others[places[0]]))
    behind = [list(dict.fromkeys(leaderboard for line in lines for leaderboard, _ in line)) for lines, _ in families]
    titles = told_apart(list(map(chart_title, behind)), [conditions for _, conditions in families])
    for (lines, _), leaderboards, title in zip(families, behind, titles, strict=True):
        entries = [[entry for _, entry in line] for line in lines]
        rows = [entry.values for line in entries for entry in line]
        wanted = metrics or _usual_metrics(leaderboards[0], rows)
        for metric in dict.fromkeys(comparable(rows, each) for each in wanted):
            yield _chart(setting, title, metric, entries, leaderboards)
            if setting.name in TEMPERATURE and metric != "entropy":  # which the temperature changes
                yield _against_entropy(setting, title, metric, entries, leaderboards)


def _usual_metrics(leaderboard: Leaderboard, rows: Sequence[dict[str, object]]) -> list[str]:
    if_unranked = next((name for name in ("accepted", "recovery") if name in rows[0]), "auc")
    return [shared_metric(leaderboard) or if_unranked, *leaderboard.catalogue.added_in(rows)]


def _chart(
    setting: Setting, title: str, metric: str, lines: list[list[LeaderboardEntry]], leaderboards: list[Leaderboard]
) -> Chart:
    """Values that are not all numbers stand evenly spaced, under their names."""
    at = {entry: setting.value(entry.first) for line in lines for entry in line}
    values = sorted(set(at.values()), key=in_order)
    numbers = [value for value in values if isinstance(value, float)]
    is_numeric = len(numbers) == len(values)
    places = dict(zip(values, numbers if is_numeric else map(float, range(len(values))), strict=True))
    points = ([(places[at[entry]], entry) for entry in line] for line in lines)
    names = line_names([line[0] for line in lines], *setting.tied)
    chart = line_chart("ablations", title, setting.title, metric, zip(names, points, strict=True), leaderboards)
    if setting.name in AXES and any(len({at[entry] for entry in line}) < len(line) for line in lines):
        chart.notes.append(REPEATED)
    return chart if is_numeric else replace(chart, ticks=[heading(setting.name, value) for value in values])


def _against_entropy(
    setting: Setting, title: str, metric: str, lines: list[list[LeaderboardEntry]], leaderboards: list[Leaderboard]
) -> Chart:
    """It is the unwatermarked sampler's, so the lines share their places as they would along a setting."""
    measured = ([entry for entry in line if entry.values.get("entropy") is not None] for line in lines)
    points = ([(round(entry.values["entropy"], 2), entry) for entry in line] for line in measured)
    names, x = line_names([line[0] for line in lines], *setting.tied), leaderboards[0].catalogue.titles["entropy"]
    return line_chart("ablations", title, x, metric, zip(names, points, strict=True), leaderboards)
