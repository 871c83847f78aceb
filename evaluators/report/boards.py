"""Leaderboards: rows grouped by their conditions, averaged over seeds, ranked and compared in pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from bench.hashing import digest
from evaluators.report.results import CONDITIONS, Result, Values, replicates
from evaluators.report.runs import Run
from evaluators.results.tables import HEADLINES, LABELS, comparable, grouped
from evaluators.stats.auc import Auc, auc, auc_difference, mean_auc
from evaluators.stats.intervals import Estimate, fields
from evaluators.stats.leads import Outcomes, rate_lead
from evaluators.stats.metrics import CALIBRATED

TITLE = ("model", "data", "length", "scenario", "protocol", "access", "mode", "attack", "amount", "negatives")
RANKED_BY = {"attribution": ("auc",), "watermark": ("tpr_at_1pct", "auc"), "tasks": ("task_accuracy",)}
UNSHARED = ("attack.", "negatives", "meaning.", "human_texts")  # conditions that leave a control as it is
UNCORRECTED = " †"
FEWEST_DIFFERENCES = 6  # with fewer, even a sign test on which all agree does not reach 5%


@dataclass(eq=False)
class Entry:
    """One method under one set of conditions, with a result for each seed."""

    results: list[Result]
    dependent: int = 0
    """Further seeds, which are left out since they share texts or models with these."""
    name: str = ""
    standing: Values = field(default_factory=dict)
    """Its rank on its board, and its lead over the next."""

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def competes(self) -> bool:
        values = self.first.values
        unmarked = values["experiment"] != "attribution" and values.get("watermark") == "none"
        return not unmarked and values.get("control") != "self"

    @cached_property
    def values(self) -> Values:
        """Means over the seeds, of the bounds too: seeds share prompts, so averaging need not narrow an interval."""
        values = dict(self.first.values)
        for name in values:
            column: list[Any] = [result.values.get(name) for result in self.results]
            if None in column:
                values[name] = None
            elif any(each != column[0] for each in column) and not isinstance(column[0], str):
                values[name] = min(column) if name.startswith("n_") else float(np.mean(column))
        return values | {"n_seeds": len(self.results), "n_dependent_seeds": self.dependent}

    def spread(self, metric: str) -> float | None:
        """The standard deviation over seeds."""
        column = [result.values.get(metric) for result in self.results]
        return None if len(column) < 2 or None in column else float(np.std(np.array(column), ddof=1))


@dataclass
class Board:
    entries: list[Entry]
    metric: str | None
    title: str = ""

    @property
    def conditions(self) -> Values:
        return self.entries[0].first.conditions

    @property
    def labels(self) -> Values:
        values = self.entries[0].values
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


def leaderboards(runs: Sequence[Run], rank_by: str | None = None) -> list[Board]:
    results = [Result(run, index) for run in runs for index in range(len(run.results["rows"]))]
    alike = grouped(results, lambda result: digest([result.conditions, result.method]))
    entries = [Entry(*replicates(own)) for own in alike.values()]
    _name(entries)
    controls = [e for e in entries if e.values["experiment"] in ("watermark", "tasks") and not e.competes]
    boards, placed = [], set[Entry]()
    for own in grouped((e for e in entries if e not in controls), lambda e: digest(e.first.conditions)).values():
        base = without(own[0].first.conditions, *UNSHARED)
        beside = [each for each in controls if without(each.first.conditions, *UNSHARED) == base]
        placed.update(beside)
        boards.append(_rank(own + beside, rank_by))
    boards += [Board([each], None) for each in controls if each not in placed]
    _title(boards)
    return boards


def _rank(entries: list[Entry], asked: str | None) -> Board:
    """By the first metric that every scored entry has: dropping a method's best detector would flatter its rivals."""
    rivals = [entry.values for entry in entries if entry.competes]
    options = [comparable(rivals, each) for each in RANKED_BY.get(entries[0].values["experiment"], ())]
    asked = comparable(rivals, asked or "")
    having = {m: sum(values.get(m) is not None for values in rivals) for m in (*options, asked)}
    metric = asked if options and having[asked] else max(options, key=having.__getitem__, default=None)
    if not metric or not having[metric]:
        return Board(entries, None)
    ranked = [entry for entry in entries if entry.competes and entry.values.get(metric) is not None]
    ranked.sort(key=lambda entry: (-round(entry.values[metric], 12), -(entry.values.get("auc") or 0)))
    _place(ranked, metric, "rank")
    if len(ranked) > 1 and not entries[0].values.get("pooled"):  # pools share responses, so they cannot be paired
        found = [_evidence(entry, metric) for entry in ranked]
        for upper, lower in pairwise(range(len(ranked))):
            lead, separated = _lead(found[upper], found[lower])
            ranked[upper].standing |= fields("lead", lead) | {"lead_separated": separated}
            ranked[lower].standing["separated_from_best"] = _lead(found[0], found[lower])[1]
    board = Board(ranked + [entry for entry in entries if not entry.standing], metric)
    if metric.startswith(CALIBRATED):
        exact = [entry for entry in entries if entry.competes and entry.values["threshold_source"] == "exact"]
        _place(exact, metric.removeprefix(CALIBRATED), "nominal_rank")
    return board


def _place(entries: list[Entry], metric: str, name: str) -> None:
    figures = {entry: entry.values[metric] for entry in entries if entry.values.get(metric) is not None}
    for entry, own in figures.items():
        entry.standing[name] = 1 + sum(other > own + 1e-12 for other in figures.values())


def _evidence(entry: Entry, metric: str) -> Auc | Outcomes:
    """What each prompt adds to the metric, on average over the seeds."""
    if metric == "auc":
        return mean_auc([found for result in entry.results if result.scores and (found := auc(result.scores))])
    pairs = (pair for result in entry.results for pair in zip(*result.outcomes(metric), strict=True))
    hits = {name: float(np.mean([hit for _, hit in own])) for name, own in grouped(pairs, lambda p: str(p[0])).items()}
    return Outcomes(hits, Estimate(*(entry.values[metric + end] for end in ("", "_lo", "_hi"))))


def _lead(upper: Auc | Outcomes, lower: Auc | Outcomes) -> tuple[Estimate, bool]:
    """The lead, and whether it is separated from 0."""
    if isinstance(upper, Auc) and isinstance(lower, Auc):
        lead, differing = auc_difference(upper, lower), min(len(upper.pulls), len(lower.pulls))
    else:
        assert isinstance(upper, Outcomes) and isinstance(lower, Outcomes)
        lead = rate_lead(upper, lower)
        differing = sum(upper.hits.get(name) != lower.hits.get(name) for name in upper.hits | lower.hits)
    return lead, bool(differing >= FEWEST_DIFFERENCES and lead.low > 1e-12)


def _name(entries: list[Entry]) -> None:
    """The method's labels, and then the settings that tell it from others with the same labels."""

    def label(entry: Entry) -> str:
        values = entry.values
        if "arm" not in values:
            return ", ".join(f"{name}={values[name]}" for name in LABELS if values.get(name) is not None)
        if values["experiment"] == "attribution":
            own = " × ".join(filter(None, (values["feature"], values["attribution"])))
            return own + (", model against itself" if values["control"] == "self" else "")
        own = "unmarked" if values["watermark"] == "none" else values["watermark"]
        return ", ".join(filter(None, (own, values.get("detector"))))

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
