"""What the report plots, as plain data. The page and the figure files draw the same charts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from tracemark.evaluators.report.rank.entries import UNCORRECTED, Entry
from tracemark.evaluators.report.rank.leaderboards import Board, differences, short, without
from tracemark.evaluators.report.rank.remarks import listed
from tracemark.evaluators.report.render.across import families, titled
from tracemark.evaluators.results.tables import TITLES, comparable, grouped
from tracemark.evaluators.stats.scores import roc

ROC_POINTS = 40
AMOUNTS = ("attack.rate", "attack.tokens", "attack.lexical")
OWN_THRESHOLDS = (
    "A curve tries every threshold on the test data. It need not meet a table's rate, at one set beforehand."
)
Point = tuple[float, Entry]


@dataclass
class Series:
    name: str
    x: list[float]
    y: list[float]
    entries: list[Entry]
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
    boards: Sequence[Board]
    notes: list[str] = field(default_factory=list)


def charts(boards: Sequence[Board]) -> list[Chart]:
    ranked = [board for board in boards if board.metric]
    found = [*_frontiers(ranked), *_quality(ranked), *_attacks(ranked), *_ablations(boards), *_rocs(ranked)]
    entries = sorted((entry for board in boards for entry in board.entries), key=lambda entry: not entry.competes)
    kinds = grouped(entries, lambda entry: entry.values["experiment"] == "attribution").values()
    methods = {name: place for own in kinds for place, name in enumerate(dict.fromkeys(e.family for e in own))}
    stems = {
        family: list(dict.fromkeys(e.stem for e in own)) for family, own in grouped(entries, lambda e: e.family).items()
    }
    for chart in found:
        for family, own in grouped(chart.series, lambda series: series.entries[0].family).items():
            taken = set[int]()
            for series in own:  # a detector keeps its dashes, unless it is here twice
                variant = stems[family].index(series.entries[0].stem)
                taken.add(variant := max(*taken, len(stems[family]) - 1) + 1 if variant in taken else variant)
                series.style = methods[family], variant
    return [chart for chart in found if chart.series]


def _tpr(boards: Sequence[Board]) -> str:
    return comparable([entry.values for board in boards for entry in board.entries], "tpr_at_1pct")


def _for_every_entry(board: Board) -> str:
    """The metric that ranks, at a kind of threshold that the unranked detectors have too."""
    return comparable([entry.values for entry in board.entries], board.metric or "")


def _lines(
    section: str, title: str, x: str, metric: str, lines: Iterable[tuple[str, Iterable[Point]]], boards: Sequence[Board]
) -> Chart:
    """A line that lacks the metric is named in a note."""
    series, lacking = [], []
    for name, points in lines:
        every = sorted(points, key=lambda point: point[0])
        kept = [(place, entry) for place, entry in every if entry.values.get(metric) is not None]
        lacking += [name] * (len(kept) < len(every))
        if kept:
            places, entries = map(list, zip(*kept, strict=True))
            y, low, high = ([_bound(entry, metric, end) for entry in entries] for end in ("", "_lo", "_hi"))
            series.append(Series(name, places, y, entries, low, high))
    notes = [f"Where the sample cannot support this figure, there is no point: {listed(lacking)}."] * bool(lacking)
    return Chart(section, title, x, f"{TITLES[metric]}, with 95% interval", series, boards, notes)


def _bound(entry: Entry, metric: str, end: str) -> float:
    return entry.values[metric] if entry.values.get(metric + end) is None else entry.values[metric + end]


def _shared(boards: Sequence[Board], *but: str) -> str:
    labels = {
        name: value for name, value in boards[0].labels.items() if all(b.labels.get(name) == value for b in boards)
    }
    shown = (
        f"{name}={value}" for name, value in labels.items() if name not in ("experiment", *but) and value != "exact"
    )
    return f"{labels['experiment']}: {', '.join(shown)}"


def _rocs(boards: Sequence[Board]) -> Iterator[Chart]:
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


def _frontiers(boards: Sequence[Board]) -> Iterator[Chart]:
    """A line joins what one mark reached within each budget."""
    found = families((board for board in boards if board.conditions.get("budget")), "budget")
    for family, title in zip(found, titled(found, [_shared(each.boards, "budget") for each in found]), strict=True):
        lines = [
            (name, [(entry.values["ppl_ratio"], entry) for entry in own.values() if entry.values.get("ppl_ratio")])
            for name, own in family.rows.items()
        ]
        metric = "auc" if any(board.metric == "auc" for board in family.boards) else _tpr(family.boards)
        yield _lines("quality", title, TITLES["ppl_ratio"], metric, lines, family.boards)


def _quality(boards: Sequence[Board]) -> Iterator[Chart]:
    """A line joins the strengths of one method. AUC is drawn too where it ranks, and repetition for clean texts."""
    for board in boards:
        if board.conditions["experiment"] == "attribution" or board.conditions.get("budget"):
            continue
        rivals = (entry for entry in board.entries if entry.competes)
        methods = list(grouped(rivals, lambda entry: without(entry.first.method, "watermark.strength")).values())
        names = _names([own[0] for own in methods], "watermark.strength")
        qualities = ["task_accuracy" if board.metric == "task_accuracy" else "ppl"]
        qualities += ["distinct_bigrams"] * (board.labels.get("attack") == "none" and "ppl" in qualities)
        metrics = [_tpr([board])] + [_for_every_entry(board)] * (board.metric != "task_accuracy")
        for metric, x in product(dict.fromkeys(metrics), qualities):
            points = ([(e.values[x], e) for e in own if e.values.get(x) is not None] for own in methods)
            yield _lines("quality", board.title, TITLES[x], metric, zip(names, points, strict=True), [board])


def _attacks(boards: Sequence[Board]) -> Iterator[Chart]:
    """TPR, and AUC, which every detector has."""
    marked = [board for board in boards if board.conditions["experiment"] == "watermark"]
    for family in grouped(marked, lambda board: without(board.conditions, "attack.", "human_texts")).values():
        clean = [board for board in family if board.labels["attack"] == "none"]
        scaled = [board for board in family if "amount" in board.labels]
        for own in grouped(scaled, lambda board: without(board.conditions, *AMOUNTS)).values():
            by_rate = "attack.rate" in own[0].conditions
            humans = own[0].conditions.get("human_texts")  # a costly attack suggests fewer than its clean run has
            start = sorted(clean, key=lambda board: board.conditions.get("human_texts") != humans)[:1]
            steps = [(0.0, board) for board in start if by_rate] + [(board.labels["amount"], board) for board in own]
            points = [(x, entry) for x, board in steps for entry in board.entries if entry.competes]
            lines, x = grouped(points, lambda point: point[1].name).items(), "rate" if by_rate else "amount"
            for metric in (_tpr([board for _, board in steps]), "auc") if len(steps) > 1 else ():
                yield _lines("attacks", _shared(own, "amount"), f"{own[0].labels['attack']} {x}", metric, lines, own)


def _ablations(boards: Sequence[Board]) -> Iterator[Chart]:
    """The board's metric against each numeric setting that varies while all else stays the same."""
    placed = [(board, entry) for board in boards for entry in board.entries if entry.competes and "arm" in entry.values]
    for key in dict.fromkeys(key for _, entry in placed for key in _numbers(entry)):
        if not key.startswith(("attack.", "budget")) and not key.endswith("version"):
            yield from _ablation(key, [(board, entry) for board, entry in placed if key in _numbers(entry)])


def _numbers(entry: Entry) -> dict[str, float]:
    settings = entry.first.conditions | entry.first.method
    return {key: value for key, value in settings.items() if type(value) in (int, float)}


def _ablation(key: str, placed: list[tuple[Board, Entry]]) -> Iterator[Chart]:
    if len({_numbers(entry)[key] for _, entry in placed}) < 2:
        return
    for own in grouped(placed, lambda pair: without(pair[0].conditions, key)).values():
        metric = _for_every_entry(own[0][0]) or next(
            (name for name in ("accepted", "recovery") if name in own[0][1].values), "auc"
        )
        methods = grouped((entry for _, entry in own), lambda entry: without(entry.first.method, key))
        lines = [each for each in methods.values() if len(each) > 1]
        points = ([(_numbers(entry)[key], entry) for entry in each] for each in lines)
        named = zip(_names([each[0] for each in lines], key), points, strict=True)
        behind = list(dict.fromkeys(board for board, _ in own))
        yield _lines("ablations", _shared(behind), short(key), metric, named, behind)


def _names(entries: Sequence[Entry], along: str) -> list[str]:
    """The entries' names, less the setting that a line runs along."""
    names = {}
    for stem, own in grouped(entries, lambda entry: entry.stem).items():
        rest = [{key: value for key, value in entry.first.arm["method"].items() if key != along} for entry in own]
        for entry, suffix in zip(own, differences(rest), strict=True):
            names[entry] = stem + (f" ({suffix})" if suffix else "") + UNCORRECTED * bool(entry.first.uncorrected)
    return [names[entry] for entry in entries]
