"""Leaderboards: rows grouped by their conditions, averaged over seeds, ranked and compared in pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.evaluators.report.load.rows import CONDITIONS, Result, Values, replicates
from tracemark.evaluators.report.load.runs import Run
from tracemark.evaluators.report.rank.entries import UNCORRECTED, Entry
from tracemark.evaluators.report.rank.methods import baseline_entries, best_on_calibration, own_rows, set_aside_variants
from tracemark.evaluators.report.rank.outside_methods import seated
from tracemark.evaluators.results.tables import HEADLINES, LABELS, comparable, grouped
from tracemark.evaluators.stats.comparison import LEVEL, Side, holm, lead
from tracemark.evaluators.stats.intervals import fields
from tracemark.evaluators.stats.metrics import CALIBRATED, RATES

TITLE = ("budget", "model", "data", "length", "scenario", "protocol", "access", "mode", "attack", "amount", "negatives")
RANKED_BY = {"attribution": ("auc",), "watermark": ("tpr_at_1pct", "auc"), "tasks": ("task_accuracy",)}
UNSHARED = ("attack.", "negatives", "meaning.", "human_texts", "budget", "bigram_drop", "access")
"""Conditions that leave a control as it is."""
RANKABLE = ("auc", *(f"tpr_at_{name}" for name in RATES))


@dataclass(eq=False)
class Board:
    entries: list[Entry]
    metric: str | None
    title: str = ""
    baseline: Entry | None = None
    control: Entry | None = None
    """The bar that an attribution must beat, or the unmarked answers that a mark's cost is measured against."""

    @property
    def conditions(self) -> Values:
        return self.entries[0].first.conditions

    @property
    def labels(self) -> Values:
        values = min(self.entries, key=lambda entry: "source" in entry.values).values  # ours, if it has any
        shown = ("experiment", *TITLE, *CONDITIONS[-3:]) if self.metric or "arm" in values else ("experiment",)
        return {name: values[name] for name in shown if values.get(name) is not None}

    @property
    def sources(self) -> set[str]:
        """The kinds of threshold behind its entries' own rates."""
        return {entry.values.get("threshold_source") or "" for entry in self.entries} - {""}

    @property
    def metrics(self) -> list[str]:
        known = dict.fromkeys([*filter(None, [self.metric]), *HEADLINES])
        if "exact" in self.sources:  # its rates are nominal, so the measured ones go beside them
            known |= dict.fromkeys(CALIBRATED + name for name in ("tpr_at_1pct", "fpr_at_1pct"))
        return [name for name in known if any(entry.values.get(name) is not None for entry in self.entries)]


def without(settings: Values, *names: str) -> str:
    """Equal for settings that differ only in those keys, or in the groups of keys that end with a dot."""
    groups = tuple(name for name in names if name.endswith("."))
    return digest({key: value for key, value in settings.items() if key not in names and not key.startswith(groups)})


def leaderboards(runs: Sequence[Run], rank_by: str | None = None, baseline: str | None = None) -> list[Board]:
    results = seated([Result(run, index) for run in runs for index in range(len(run.results["rows"]))])
    alike = grouped(results, lambda result: result.identity)
    entries = [Entry(*replicates(own)) for own in alike.values()]
    _name(entries)
    set_aside_variants(entries, own_rows(results), baseline)
    known = {name for entry in entries if entry.competes or entry.words_alone for name in entry.aliases}
    if baseline and baseline not in known | {entry.name for entry in entries}:
        raise TracemarkError(
            f"no method here is called {baseline}. Choose the baseline from: {'; '.join(sorted(known))}"
        )
    apart = grouped(entries, lambda entry: entry.values["experiment"] in RANKED_BY and not entry.competes)
    controls = grouped(apart.get(True, []), lambda entry: without(entry.first.conditions, *UNSHARED))
    boards, placed = [], set[str]()
    for own in grouped(apart.get(False, []), lambda entry: digest(entry.first.conditions)).values():
        placed.add(base := without(own[0].first.conditions, *UNSHARED))
        boards.append(_rank(own + controls.get(base, []), rank_by, baseline))
        _cost(boards[-1])
    boards += [Board(own, None) for base, own in controls.items() if base not in placed]
    _title(boards)
    return boards


def _rank(entries: list[Entry], asked: str | None, baseline: str | None) -> Board:
    """By the first metric that every scored method has: leaving one out would flatter its rivals."""
    rivals = [entry.values for entry in entries if entry.contends]
    options = [comparable(rivals, each) for each in RANKED_BY.get(entries[0].values["experiment"], ())]
    asked = comparable(rivals, asked or "")
    having = {m: sum(values.get(m) is not None for values in rivals) for m in (*options, asked)}
    metric = asked if options and having[asked] else max(options, key=having.__getitem__, default=None)
    if not metric or not having[metric]:
        return Board(entries, None)
    ranked = [entry for entry in entries if entry.contends and entry.values.get(metric) is not None]
    ranked.sort(key=lambda entry: (-round(entry.values[metric], 12), -(entry.values.get("auc") or 0)))
    _place(ranked, metric, "rank")
    board = Board(ranked + [entry for entry in entries if not entry.standing], metric)
    bars = [entry for entry in entries if entry.words_alone and entry.values.get(metric) is not None]
    board.control = bar = max(bars, key=lambda entry: entry.values[metric], default=None)
    if len(ranked + bars) > 1 and not entries[0].values.get("pooled"):  # pools share responses, and cannot be paired
        sides = {entry: entry.side(metric) for entry in ranked + bars}
        for upper, lower in pairwise(ranked):
            found = lead(sides[upper], sides[lower])
            upper.standing |= fields("lead", found) | {"lead_separated": found.separated}
            found = lead(sides[ranked[0]], sides[lower])
            lower.standing |= fields("behind_best", found) | {"separated_from_best": found.separated}
        for entry, found in {entry: lead(sides[entry], sides[bar]) for entry in ranked if bar}.items():
            entry.standing |= fields("over_control", found) | {"beats_control": found.separated}
        if baseline:
            _against(baseline, board, sides)
    for entry in entries if metric != "auc" else ():
        if entry.competes:
            entry.standing["worst_key"] = entry.worst_key(metric)
    if metric.startswith(CALIBRATED):
        exact = [entry for entry in entries if entry.contends and entry.values["threshold_source"] == "exact"]
        _place(exact, metric.removeprefix(CALIBRATED), "nominal_rank")
    return board


def _cost(board: Board) -> None:
    """Each mark's perplexity over the control's that was changed least. A run pairs the two, where it has both."""
    controls = [entry for entry in board.entries if not entry.competes and entry.values.get("ppl")]
    if not controls:
        return
    board.control = min(controls, key=lambda entry: len(entry.first.arm["method"]))
    for values in (entry.values for entry in board.entries if entry.competes):
        if values.get("ppl") and values.get("ppl_ratio") is None:
            values |= _unpaired_ratio(values, board.control.values)


def _unpaired_ratio(top: Values, bottom: Values) -> Values:
    """Of perplexities. The sides of their intervals are added in quadrature, as logarithms."""

    def side(values: Values, end: str) -> float:
        return math.inf if values.get("ppl" + end) is None else math.log(values["ppl" + end] / values["ppl"])

    ratio = top["ppl"] / bottom["ppl"]
    down, up = (math.hypot(side(top, a), side(bottom, b)) for a, b in (("_lo", "_hi"), ("_hi", "_lo")))
    bounds = {"ppl_ratio_lo": ratio * math.exp(-down), "ppl_ratio_hi": ratio * math.exp(up) if up < 700 else None}
    return {"ppl_ratio": ratio, **bounds}


def _place(entries: list[Entry], metric: str, name: str) -> None:
    figures = {entry: entry.values[metric] for entry in entries if entry.values.get(metric) is not None}
    for entry, own in figures.items():
        entry.standing[name] = 1 + sum(other > own + 1e-12 for other in figures.values())


def _against(baseline: str, board: Board, sides: dict[Entry, Side]) -> None:
    """Each rival is tested once. The baseline's own other settings are no rivals."""
    named = baseline_entries(baseline, list(sides))
    if not named:
        return
    assert board.metric
    board.baseline = best_on_calibration(baseline, named, board.metric)
    others = [entry for entry in sides if entry not in named and entry.competes]
    leads = [lead(sides[entry], sides[board.baseline]) for entry in others]
    for entry, found, adjusted in zip(others, leads, holm([each.p_value for each in leads]), strict=True):
        entry.standing |= fields("over_baseline", found)
        entry.standing |= {"p_value": found.p_value, "p_holm": adjusted, "significant": adjusted < LEVEL}


def _name(entries: list[Entry]) -> None:
    """The method's labels, and then the settings that tell it from others with the same labels."""

    def label(entry: Entry) -> str:
        values = entry.values
        if "arm" not in values:
            return ", ".join(f"{name}={values[name]}" for name in LABELS if values.get(name) is not None)
        if values["experiment"] == "attribution":
            return entry.family + (", model against itself" if values["control"] == "self" else "")
        own = "unmarked" if values["watermark"] == "none" else values["watermark"]
        source = values.get("source")
        return ", ".join(filter(None, (own, values.get("detector"), source and f"from {source}")))

    for name, own in grouped(entries, label).items():
        suffixes = differences([entry.first.arm["method"] if "arm" in entry.values else {} for entry in own])
        for entry, suffix in zip(own, suffixes, strict=True):
            entry.name = name + (f" ({suffix})" if suffix else "") + UNCORRECTED * bool(entry.first.uncorrected)


def _title(boards: list[Board]) -> None:
    def label(board: Board) -> str:
        labels = {name: value for name, value in board.labels.items() if (name, value) != ("mode", "exact")}
        return f"{labels.pop('experiment')}: " + ", ".join(f"{name}={value}" for name, value in labels.items())

    for title, own in grouped(boards, label).items():
        for board, suffix in zip(own, differences([board.conditions for board in own]), strict=True):
            board.title = (title + (f" ({suffix})" if suffix else "")).removesuffix(": ")


def differences(settings: Sequence[Values]) -> list[str]:
    """For each, its values of the keys on which they do not all agree."""
    keys = dict.fromkeys(key for each in settings for key in each)
    varying = [key for key in keys if len({digest(each.get(key)) for each in settings}) > 1]
    return [", ".join(f"{short(key)}={_shown(key, each[key])}" for key in varying if key in each) for each in settings]


def short(key: str) -> str:
    return key.removeprefix("watermark.").removeprefix("attribution.").removeprefix("effects.")


def _shown(key: str, value: Any) -> str:
    if key.endswith(("weights", "fingerprint", "source")):
        return digest(value)[:6]
    return "null" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
