"""Leaderboards: rows grouped by their conditions, averaged over seeds, ranked and compared in pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.evaluators.report.load.rows import CONDITIONS, Result, Values, replicates
from tracemark.evaluators.report.load.runs import Run
from tracemark.evaluators.report.rank.entries import UNWATERMARKED, LeaderboardEntry
from tracemark.evaluators.report.rank.names import digest_without, told_apart
from tracemark.evaluators.report.rank.outside_methods import with_outside_placed
from tracemark.evaluators.report.rank.settings import Setting, spread_over
from tracemark.evaluators.report.rank.sides import Margin, can_be_paired, margins_in, worst_key
from tracemark.evaluators.report.rank.titles import title
from tracemark.evaluators.report.rank.variants import (
    baseline_entries,
    best_on_calibration,
    own_rows,
    set_aside_variants,
)
from tracemark.evaluators.results.catalogue import HEADLINES, Catalogue, present
from tracemark.evaluators.results.tables import LABELS, comparable, grouped
from tracemark.evaluators.stats.comparison import LEVEL, holm
from tracemark.evaluators.stats.intervals import fields
from tracemark.evaluators.stats.score_metrics import CALIBRATED

TITLE = (
    "budget",
    "budget_on",
    "model",
    "data",
    "task",
    "length",
    "temperature",
    "scenario",
    "protocol",
    "access",
    "mode",
    "attack",
    "amount",
    "negatives",
)
RANKED_BY = {"attribution": ("auc",), "watermark": ("tpr_at_1pct", "auc"), "tasks": ("task_accuracy",)}
UNSHARED = ("attack.", "negatives", "meaning.", "human_texts", "budget", "budget_on", "bigram_drop", "access")
"""Conditions that leave a control as it is."""
POOLED = "The pools share responses, so they cannot be compared in pairs."
NO_VALUES = "Not all of these runs keep this figure for each prompt, so they cannot be compared in pairs."


@dataclass(eq=False)
class Leaderboard:
    """The entries that were measured under equal conditions, best first if a `metric` ranks them."""

    entries: list[LeaderboardEntry]
    metric: str | None
    title: str = ""
    baseline: LeaderboardEntry | None = None
    control: LeaderboardEntry | None = None
    """Attribution's text-only baseline, or the unwatermarked answers that a watermark's cost is measured against."""
    untested: str = ""
    """Why its margins are not tested, if they are not."""
    margin: Margin | None = None
    """Or else the test of one entry against another."""

    @property
    def catalogue(self) -> Catalogue:
        return self.entries[0].catalogue

    @property
    def conditions(self) -> Values:
        return self.entries[0].first.conditions

    @property
    def has_budget(self) -> bool:
        return self.conditions.get("budget") is not None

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
        known = dict.fromkeys([*filter(None, [self.metric]), *self.added, *HEADLINES, *self.catalogue.declared])
        if "exact" in self.sources:  # its thresholds are analytic, so the measured ones go beside them
            known |= dict.fromkeys(CALIBRATED + name for name in ("tpr_at_1pct", "fpr_at_1pct"))
        return present(known, [entry.values for entry in self.entries])

    @property
    def added(self) -> list[str]:
        """The metrics that its runs added to ours."""
        return self.catalogue.added_in([entry.values for entry in self.entries])


def results_of(runs: Sequence[Run]) -> list[Result]:
    return [Result(run, index) for run in runs for index in range(len(run.results["rows"]))]


def leaderboards(
    runs: Sequence[Run], rank_by: str | None = None, baseline: str | None = None, across: Setting | None = None
) -> list[Leaderboard]:
    """With `across`, each value of that setting has its own, even if it is a method's setting or a seed."""
    results = with_outside_placed(spread_over(across, results_of(runs)) if across else results_of(runs))
    alike = grouped(results, lambda result: result.identity)
    entries = [LeaderboardEntry(*replicates(own), own) for own in alike.values()]
    _name(entries)
    set_aside_variants(entries, own_rows(results), baseline)
    known = {name for entry in entries if entry.competes or entry.text_only for name in entry.aliases}
    if baseline and baseline not in known | {entry.name for entry in entries}:
        raise TracemarkError(
            f"no method here is called {baseline}. Choose the baseline from: {'; '.join(sorted(known))}"
        )
    by_role = grouped(entries, lambda entry: entry.values["experiment"] in RANKED_BY and not entry.competes)
    methods = grouped(by_role.get(False, []), lambda entry: digest(entry.first.conditions))
    controls = grouped(by_role.get(True, []), lambda entry: digest_without(entry.first.conditions, *UNSHARED))
    found, placed = [], set[str]()
    for own in methods.values():
        base = digest_without(own[0].first.conditions, *UNSHARED)
        placed.add(base)
        own += controls.get(base, [])
        unwatermarked = _add_perplexity_ratios(own)
        found.append(_rank(own, rank_by, baseline))
        found[-1].control = unwatermarked or found[-1].control
    found += [Leaderboard(own, None) for base, own in controls.items() if base not in placed]
    _title(found)
    return found


def _ranking_metric(entries: list[LeaderboardEntry], asked: str | None) -> str | None:
    """The one asked for, or else the first that every scored method has: leaving one out would flatter its rivals."""
    rivals = [entry.values for entry in entries if entry.represents_method]

    def having(metric: str) -> int:
        return sum(values.get(metric) is not None for values in rivals)

    options = [comparable(rivals, each) for each in RANKED_BY.get(entries[0].values["experiment"], ())]
    asked = comparable(rivals, asked or "")
    if options and having(asked):
        return asked
    return max(filter(having, options), key=having, default=None)


def _rank(entries: list[LeaderboardEntry], asked: str | None, baseline: str | None) -> Leaderboard:
    metric = _ranking_metric(entries, asked)
    if not metric:
        return Leaderboard(entries, None)
    ranked = [entry for entry in entries if entry.represents_method and entry.values.get(metric) is not None]
    ranked.sort(key=lambda entry: (-_merit(entry, metric), -(entry.values.get("auc") or 0)))
    _place(ranked, metric, "rank")
    leaderboard = Leaderboard(ranked + [entry for entry in entries if not entry.standing], metric)
    text_only = [entry for entry in entries if entry.text_only and entry.values.get(metric) is not None]
    leaderboard.control = max(text_only, key=lambda entry: _merit(entry, metric), default=None)
    if entries[0].values.get("pooled"):
        leaderboard.untested = POOLED
    elif not all(can_be_paired(entry, metric) for entry in ranked + text_only):
        leaderboard.untested = NO_VALUES
    elif len(ranked + text_only) > 1:
        leaderboard.margin = margin = margins_in(metric)
        _compare(ranked, leaderboard.control, margin)
        if baseline:
            _test_against(baseline, leaderboard, ranked + text_only, margin)
    for entry in entries:
        if entry.competes and metric != "auc":
            entry.standing["worst_key"] = worst_key(entry, metric)
    if metric.startswith(CALIBRATED):
        exact = [entry for entry in entries if entry.represents_method and entry.values["threshold_source"] == "exact"]
        _place(exact, metric.removeprefix(CALIBRATED), "nominal_rank")
    return leaderboard


def _compare(ranked: list[LeaderboardEntry], control: LeaderboardEntry | None, margin: Margin) -> None:
    """Each entry with the next, with the best and with the text-only baseline."""
    for upper, lower in pairwise(ranked):
        found = margin(upper, lower)
        upper.standing |= fields("lead", found) | {"lead_separated": found.separated}
        found = margin(ranked[0], lower)
        lower.standing |= fields("behind_best", found) | {"separated_from_best": found.separated}
    if control:
        for entry in ranked:
            found = margin(entry, control)
            entry.standing |= fields("over_control", found) | {"beats_control": found.separated}


def _add_perplexity_ratios(entries: list[LeaderboardEntry]) -> LeaderboardEntry | None:
    """Each watermark's perplexity over that of the control changed least, which it returns.

    A run that has both has paired them.
    """
    controls = [entry for entry in entries if not entry.competes and entry.values.get("ppl")]
    if not controls:
        return None
    control = min(controls, key=lambda entry: len(entry.first.arm["method"]))
    for values in (entry.values for entry in entries if entry.competes):
        if values.get("ppl") and values.get("ppl_ratio") is None:
            values |= _unpaired_ratio(values, control.values)
    return control


def _unpaired_ratio(top: Values, bottom: Values) -> Values:
    """Of perplexities. The sides of their intervals are added in quadrature, as logarithms."""

    def reach(values: Values, end: str) -> float:
        return math.inf if values.get("ppl" + end) is None else math.log(values["ppl" + end] / values["ppl"])

    ratio = top["ppl"] / bottom["ppl"]
    down = math.hypot(reach(top, "_lo"), reach(bottom, "_hi"))
    up = math.hypot(reach(top, "_hi"), reach(bottom, "_lo"))
    bounds = {"ppl_ratio_lo": ratio * math.exp(-down), "ppl_ratio_hi": ratio * math.exp(up) if up < 700 else None}
    return {"ppl_ratio": ratio, **bounds}


def _merit(entry: LeaderboardEntry, metric: str) -> float:
    """Higher for the better figure, and equal for those that differ only by rounding."""
    return entry.catalogue.sign(metric) * float(f"{entry.values[metric]:.12g}")


def _place(entries: list[LeaderboardEntry], metric: str, name: str) -> None:
    merits = {entry: _merit(entry, metric) for entry in entries if entry.values.get(metric) is not None}
    for entry, own in merits.items():
        entry.standing[name] = 1 + sum(other > own for other in merits.values())


def _test_against(baseline: str, leaderboard: Leaderboard, entries: list[LeaderboardEntry], margin: Margin) -> None:
    """Each rival is tested once. The baseline's own other settings are no rivals."""
    named = baseline_entries(baseline, entries)
    if not named:
        return
    assert leaderboard.metric
    leaderboard.baseline = best_on_calibration(baseline, named, leaderboard.metric)
    others = [entry for entry in entries if entry not in named and entry.competes]
    margins = [margin(entry, leaderboard.baseline) for entry in others]
    for entry, found, adjusted in zip(others, margins, holm([each.p_value for each in margins]), strict=True):
        entry.standing |= fields("over_baseline", found)
        entry.standing |= {"p_value": found.p_value, "p_holm": adjusted, "significant": adjusted < LEVEL}


def _name(entries: list[LeaderboardEntry]) -> None:
    """The method's labels, and then the settings that tell it from others with the same labels."""

    def label(entry: LeaderboardEntry) -> str:
        values = entry.values
        if "arm" not in values:
            return ", ".join(f"{name}={values[name]}" for name in LABELS if values.get(name) is not None)
        if values["experiment"] == "attribution":
            return entry.method_name + (", model against itself" if values["control"] == "self" else "")
        own = UNWATERMARKED if values["watermark"] == "none" else values["watermark"]
        source = values.get("source")
        return ", ".join(filter(None, (own, entry.detectors, source and f"from {source}")))

    settings = [entry.first.arm["method"] if "arm" in entry.values else {} for entry in entries]
    for entry, name in zip(entries, told_apart(list(map(label, entries)), settings), strict=True):
        entry.name = name + entry.dagger


def _title(found: list[Leaderboard]) -> None:
    titles = told_apart([title(each.labels) for each in found], [each.conditions for each in found])
    for leaderboard, own in zip(found, titles, strict=True):
        leaderboard.title = own
