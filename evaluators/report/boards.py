"""Leaderboards: rows grouped by their conditions, averaged over seeds, ranked and compared in pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from bench.hashing import digest
from evaluators.report.runs import Run
from evaluators.results.corrections import Correction, names
from evaluators.results.tables import HEADLINES, LABELS, grouped
from evaluators.stats.bootstrap import TAIL, difference_bounds, estimate, ratio_draws
from evaluators.stats.metrics import Scores, auc_draws

Values = dict[str, Any]

CONDITIONS = ("experiment", "scenario", "protocol", "access", "negatives", "pooled", "outsider", "n_seen")
"""Labels of a row that set it apart, besides the conditions of its arm."""
TITLE = ("model", "data", "length", "scenario", "protocol", "access", "mode", "attack", "amount", "negatives")
RANKED_BY = {"attribution": ("auc",), "watermark": ("tpr_at_1pct", "auc"), "tasks": ("task_accuracy",)}
UNCORRECTED = " †"
FEWEST_DIFFERENCES = 6  # with fewer, even a sign test on which all agree does not reach 5%


@dataclass(frozen=True)
class Result:
    """One row of one run."""

    run: Run
    index: int

    @property
    def values(self) -> Values:
        return self.run.results["rows"][self.index]

    @property
    def scores(self) -> Scores | None:
        return self.run.scores.get(self.index)

    @property
    def uncorrected(self) -> list[Correction]:
        return self.run.uncorrected[self.index]

    @cached_property
    def arm(self) -> dict[str, Values]:
        """A row with no arm, such as a timing, is comparable with nothing outside its run."""
        alone = {"conditions": {"run": self.run.name}, "method": {"row": self.index}, "seeds": {}}
        return self.run.results.get("arms", {}).get(self.values.get("arm"), alone)

    @cached_property
    def conditions(self) -> Values:
        return self.arm["conditions"] | {name: self.values.get(name) for name in CONDITIONS}

    @cached_property
    def method(self) -> Values:
        labels = {name: self.values.get(name) for name in ("watermark", "detector")}
        labels["uncorrected"] = names(self.uncorrected)
        return self.arm["method"] | labels | {"self": self.values.get("control") == "self"}

    def outcomes(self, metric: str) -> tuple[list[str | int], np.ndarray]:
        """For a rate, each prompt's 0 or 1."""
        if metric == "task_accuracy":
            lines = self.run.samples.get(self.values["generation"], [])
            unasked = [f"too long {number}" for number in range(self.values["n_too_long"])]
            hits = [line["verdict"] == "correct" for line in lines] + [False] * len(unasked)
            return [line["id"] for line in lines] + unasked, np.array(hits, float)
        assert self.scores is not None
        positives = np.flatnonzero(self.scores.labels)
        places = np.argsort(-self.scores.values[positives]).argsort()  # whatever the threshold, it flags the highest
        return [self.scores.ids[i] for i in positives.tolist()], (
            places < round(self.values[metric] * len(places))
        ).astype(float)


@dataclass(eq=False)
class Entry:
    """One method under one set of conditions, with a result for each seed."""

    results: list[Result]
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
        return values | {"n_seeds": len(self.results)}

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
    def metrics(self) -> list[str]:
        known = dict.fromkeys([*filter(None, [self.metric]), *HEADLINES])
        return [name for name in known if any(entry.values.get(name) is not None for entry in self.entries)]


def without(settings: Values, *names: str) -> str:
    """Equal for settings that differ only in those keys, or in the groups of keys that end with a dot."""
    groups = tuple(name for name in names if name.endswith("."))
    return digest({key: value for key, value in settings.items() if key not in names and not key.startswith(groups)})


def leaderboards(runs: Sequence[Run], rank_by: str | None = None) -> list[Board]:
    results = [Result(run, index) for run in runs for index in range(len(run.results["rows"]))]
    alike = grouped(results, lambda result: digest([result.conditions, result.method]))
    entries = [Entry(_distinct(own)) for own in alike.values()]
    _name(entries)
    controls = [e for e in entries if e.values["experiment"] in ("watermark", "tasks") and not e.competes]
    boards, placed = [], set[Entry]()
    for own in grouped((e for e in entries if e not in controls), lambda e: digest(e.first.conditions)).values():
        base = without(own[0].first.conditions, "attack.", "negatives")
        beside = [each for each in controls if without(each.first.conditions, "attack.", "negatives") == base]
        placed.update(beside)
        boards.append(_rank(own + beside, rank_by))
    boards += [Board([each], None) for each in controls if each not in placed]
    _title(boards)
    return boards


def _distinct(results: list[Result]) -> list[Result]:
    """One result for each seed. A rerun counts once, and so do seeds that changed nothing, as under greedy decoding."""
    latest = {digest(result.arm["seeds"]): result for result in results}

    def content(result: Result) -> str:
        figures = {name: value for name, value in result.values.items() if name not in ("seed", "arm", "control")}
        figures = {name: value for name, value in figures.items() if not name.startswith(("auc_over", "error_over"))}
        return digest([figures, result.scores.values.tobytes().hex() if result.scores else None])

    return list({content(result): result for result in latest.values()}.values())


def _rank(entries: list[Entry], asked: str | None) -> Board:
    """By the first metric that every scored entry has: dropping a method's best detector would flatter its rivals."""
    options = RANKED_BY.get(entries[0].values["experiment"], ())
    having = {m: sum(e.competes and e.values.get(m) is not None for e in entries) for m in (*options, asked or "")}
    metric = asked if options and having[asked or ""] else max(options, key=having.__getitem__, default=None)
    metric = metric if metric and having[metric] else None
    if metric is None:
        return Board(entries, None)
    ranked = [entry for entry in entries if entry.competes and entry.values.get(metric) is not None]
    ranked.sort(key=lambda entry: (-round(entry.values[metric], 12), -(entry.values.get("auc") or 0)))
    for entry in ranked:
        entry.standing["rank"] = 1 + sum(other.values[metric] > entry.values[metric] + 1e-12 for other in ranked)
    if len(ranked) > 1 and not entries[0].values.get("pooled"):  # pools share responses, so they cannot be resampled
        paired = _Paired(ranked, metric)
        for upper, lower in pairwise(range(len(ranked))):
            lead, separated = paired.compare(upper, lower)
            ranked[upper].standing |= lead | {"lead_separated": separated}
            ranked[lower].standing["separated_from_best"] = paired.compare(0, lower)[1]
    return Board(ranked + [entry for entry in entries if not entry.standing], metric)


class _Paired:
    """Every entry's metric under the same resamples of prompts. Thresholds are held fixed."""

    def __init__(self, entries: list[Entry], metric: str) -> None:
        self.draws, self.outcomes = [], list[dict[str, float]]()
        if metric == "auc":
            scored = [[result.scores for result in entry.results if result.scores] for entry in entries]
            among = [name for own in scored for scores in own for name in scores.ids]
            self.draws = [np.mean([auc_draws(scores, among) for scores in own], axis=0) for own in scored]
            self.prompts = min(len(set(scores.ids)) for own in scored for scores in own)
            return
        found = [[result.outcomes(metric) for result in entry.results] for entry in entries]
        among = [name for own in found for ids, _ in own for name in ids]
        for own in found:
            self.draws.append(np.mean([ratio_draws(hits, np.ones(len(ids)), ids, among) for ids, hits in own], axis=0))
            pairs = grouped((pair for each in own for pair in zip(*each, strict=True)), lambda pair: str(pair[0]))
            self.outcomes.append({name: float(np.mean([hit for _, hit in each])) for name, each in pairs.items()})

    def compare(self, upper: int, lower: int) -> tuple[Values, bool]:
        """Two samples that agree throughout resample as [0, 0], so the interval is widened as a row's own is."""
        draws, cover = self.draws[upper] - self.draws[lower], None
        if self.outcomes:
            first, second = self.outcomes[upper], self.outcomes[lower]
            differing = sum(first.get(name) != second.get(name) for name in first.keys() | second.keys())
            if first.keys() == second.keys():
                cover = difference_bounds(np.array([first[name] - second[name] for name in first]))
        else:
            differing, reach = self.prompts, 1 - TAIL ** (1 / self.prompts)
            if np.nanmin(draws) == np.nanmax(draws):
                cover = max(draws[0] - reach, -1), min(draws[0] + reach, 1)
        lead = estimate("lead", draws, cover)
        return lead, bool(differing >= FEWEST_DIFFERENCES and (lead["lead_lo"] or 0) > 1e-12)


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
