"""What the report plots, as plain data. The page and the figure files draw the same charts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.groups import distinct_titles, groups_along, shared_labels
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.rank.names import digest_without, short_key, told_apart
from tracemark.evaluators.report.render.footnotes import listed
from tracemark.evaluators.results.catalogue import TITLES
from tracemark.evaluators.results.tables import comparable, grouped
from tracemark.evaluators.stats.scores import roc

ROC_POINTS = 40
AMOUNTS = ("attack.rate", "attack.tokens", "attack.lexical")
OWN_THRESHOLDS = (
    "A curve tries every threshold on the test data. It need not meet a table's rate, at one set beforehand."
)
Point = tuple[float, LeaderboardEntry]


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


@dataclass(frozen=True)
class Chart:
    section: str
    """roc, quality, attacks or ablations."""
    title: str
    x: str
    y: str
    series: list[Series]
    boards: Sequence[Leaderboard]
    notes: list[str] = field(default_factory=list)


def charts(boards: Sequence[Leaderboard]) -> list[Chart]:
    ranked = [board for board in boards if board.metric]
    found = [*_frontiers(ranked), *_quality(ranked), *_attacks(ranked), *_ablations(boards), *_rocs(ranked)]
    _set_styles(found, [entry for board in boards for entry in board.entries])
    return [chart for chart in found if chart.series]


def _set_styles(found: Sequence[Chart], entries: list[LeaderboardEntry]) -> None:
    """A method keeps its colour in every chart. A detector keeps its dashes, unless one chart has it twice."""
    entries = sorted(entries, key=lambda entry: not entry.competes)
    colours = dict[str, int]()
    for own in grouped(entries, lambda entry: entry.values["experiment"] == "attribution").values():
        colours |= {name: place for place, name in enumerate(dict.fromkeys(entry.method_name for entry in own))}
    by_method = grouped(entries, lambda entry: entry.method_name)
    for chart in found:
        for method, lines in grouped(chart.series, lambda series: series.entries[0].method_name).items():
            variants, taken = list(dict.fromkeys(entry.short_name for entry in by_method[method])), set[int]()
            for series in lines:
                variant = variants.index(series.entries[0].short_name)
                if variant in taken:
                    variant = max(*taken, len(variants) - 1) + 1
                taken.add(variant)
                series.style = colours[method], variant


def _tpr(boards: Sequence[Leaderboard]) -> str:
    return comparable([entry.values for board in boards for entry in board.entries], "tpr_at_1pct")


def _for_every_entry(board: Leaderboard) -> str:
    """The metric that ranks, at a kind of threshold that the unranked detectors have too."""
    return comparable([entry.values for entry in board.entries], board.metric or "")


def _lines(
    section: str,
    title: str,
    x: str,
    metric: str,
    lines: Iterable[tuple[str, Iterable[Point]]],
    boards: Sequence[Leaderboard],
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
    notes = [f"Where the sample cannot support this figure, there is no point: {listed(lacking)}."] if lacking else []
    return Chart(section, title, x, f"{TITLES[metric]}, with 95% interval", series, boards, notes)


def _bound(entry: LeaderboardEntry, metric: str, end: str) -> float:
    return entry.values[metric] if entry.values.get(metric + end) is None else entry.values[metric + end]


def _title(boards: Sequence[Leaderboard], *but: str) -> str:
    labels = shared_labels(boards, *but)
    return f"{labels.pop('experiment')}: " + ", ".join(f"{name}={value}" for name, value in labels.items())


def _rocs(boards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """Of every row that has an AUC, as the mean over its seeds. A log axis starts at one false positive."""
    for board in boards:
        series = []
        for entry in board.entries:
            scores = [result.scores.counted for result in entry.results if result.scores]
            if scores and entry.values.get("auc") is not None:
                negatives = min(each.negatives for each in scores)
                x = np.unique(np.geomspace(1, negatives, ROC_POINTS).round()) / negatives
                y = np.mean([np.interp(x + 1e-12, *roc(each)) for each in scores], axis=0)
                name = f"{entry.name}: AUC {entry.values['auc']:.3f}"
                series.append(Series(name, x.round(6).tolist(), y.round(4).tolist(), [entry]))
        yield Chart("roc", board.title, "false-positive rate", "true-positive rate", series, [board], [OWN_THRESHOLDS])


def _frontiers(boards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """A line joins what one watermark reached within each budget."""
    groups = groups_along("budget", (board for board in boards if board.conditions.get("budget")))
    titles = distinct_titles(groups, [_title(group.boards, "budget") for group in groups])
    for group, title in zip(groups, titles, strict=True):
        lines = [
            (name, [(entry.values["ppl_ratio"], entry) for entry in own.values() if entry.values.get("ppl_ratio")])
            for name, own in group.rows.items()
        ]
        metric = "auc" if any(board.metric == "auc" for board in group.boards) else _tpr(group.boards)
        yield _lines("quality", title, TITLES["ppl_ratio"], metric, lines, group.boards)


def _quality(boards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """A line joins the strengths of one method. AUC is drawn too where it ranks, and repetition for clean texts."""
    for board in boards:
        if board.conditions["experiment"] == "attribution" or board.conditions.get("budget"):
            continue
        rivals = (entry for entry in board.entries if entry.competes)
        methods = list(grouped(rivals, lambda entry: digest_without(entry.first.method, "watermark.strength")).values())
        names = _names([own[0] for own in methods], "watermark.strength")
        if board.metric == "task_accuracy":
            metrics, qualities = [_tpr([board])], ["task_accuracy"]
        else:
            metrics = [_tpr([board]), _for_every_entry(board)]
            qualities = ["ppl", "distinct_bigrams"] if board.labels.get("attack") == "none" else ["ppl"]
        for metric, x in product(dict.fromkeys(metrics), qualities):
            points = ([(e.values[x], e) for e in own if e.values.get(x) is not None] for own in methods)
            yield _lines("quality", board.title, TITLES[x], metric, zip(names, points, strict=True), [board])


def _attacks(boards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """TPR, and AUC, which every detector has."""
    marked = [board for board in boards if board.conditions["experiment"] == "watermark"]
    for group in grouped(marked, lambda board: digest_without(board.conditions, "attack.", "human_texts")).values():
        clean = [board for board in group if board.labels["attack"] == "none"]
        scaled = [board for board in group if "amount" in board.labels]
        for own in grouped(scaled, lambda board: digest_without(board.conditions, *AMOUNTS)).values():
            by_rate = "attack.rate" in own[0].conditions
            humans = own[0].conditions.get("human_texts")  # a costly attack suggests fewer than its clean run has
            start = sorted(clean, key=lambda board: board.conditions.get("human_texts") != humans)[:1]
            steps = [(0.0, board) for board in start if by_rate] + [(board.labels["amount"], board) for board in own]
            if len(steps) < 2:
                continue
            points = [(x, entry) for x, board in steps for entry in board.entries if entry.competes]
            lines = grouped(points, lambda point: point[1].name).items()
            x = "rate" if by_rate else "amount"
            for metric in (_tpr([board for _, board in steps]), "auc"):
                yield _lines("attacks", _title(own, "amount"), f"{own[0].labels['attack']} {x}", metric, lines, own)


def _ablations(boards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """The leaderboard's metric against each numeric setting that varies while all else stays the same."""
    placed = [(board, entry) for board in boards for entry in board.entries if entry.competes and "arm" in entry.values]
    for key in dict.fromkeys(key for _, entry in placed for key in _numbers(entry)):
        if not key.startswith(("attack.", "budget")) and not key.endswith("version"):
            yield from _ablation(key, [(board, entry) for board, entry in placed if key in _numbers(entry)])


def _numbers(entry: LeaderboardEntry) -> dict[str, float]:
    settings = entry.first.conditions | entry.first.method
    return {key: value for key, value in settings.items() if type(value) in (int, float)}


def _ablation(key: str, placed: list[tuple[Leaderboard, LeaderboardEntry]]) -> Iterator[Chart]:
    if len({_numbers(entry)[key] for _, entry in placed}) < 2:
        return
    for own in grouped(placed, lambda pair: digest_without(pair[0].conditions, key)).values():
        first_board, first_entry = own[0]
        if_unranked = next((name for name in ("accepted", "recovery") if name in first_entry.values), "auc")
        metric = _for_every_entry(first_board) or if_unranked
        methods = grouped((entry for _, entry in own), lambda entry: digest_without(entry.first.method, key))
        lines = [each for each in methods.values() if len(each) > 1]
        points = ([(_numbers(entry)[key], entry) for entry in each] for each in lines)
        named = zip(_names([each[0] for each in lines], key), points, strict=True)
        behind = list(dict.fromkeys(board for board, _ in own))
        yield _lines("ablations", _title(behind), short_key(key), metric, named, behind)


def _names(entries: Sequence[LeaderboardEntry], along: str) -> list[str]:
    """The entries' names, less the setting that a line runs along."""
    settings = [{key: value for key, value in each.first.arm["method"].items() if key != along} for each in entries]
    names = told_apart([entry.short_name for entry in entries], settings)
    return [name + entry.dagger for name, entry in zip(names, entries, strict=True)]
