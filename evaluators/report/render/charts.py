"""What the report plots: detection against quality and attack strength, ablations and ROC curves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from tracemark.evaluators.figures.styles import CONTROL
from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.groups import distinct_titles, groups_along
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.rank.names import digest_without
from tracemark.evaluators.report.render.ablations import ablations
from tracemark.evaluators.report.render.chart_data import (
    Chart,
    Series,
    chart_title,
    line_chart,
    line_names,
    measured_chart,
    shared_metric,
)
from tracemark.evaluators.report.render.curve_charts import curve_charts
from tracemark.evaluators.report.render.footnotes import CHOSEN_STRENGTH, kl_notes
from tracemark.evaluators.results.curves import KL, PERPLEXITY
from tracemark.evaluators.results.tables import comparable, grouped
from tracemark.evaluators.stats.scores import roc

ROC_POINTS = 40
AMOUNTS = ("attack.rate", "attack.tokens", "attack.lexical")
NO_COST = {PERPLEXITY: 1.0, KL: 0.0}
OWN_THRESHOLDS = (
    "A ROC curve tries every threshold on the test texts. A table's TPR can differ from the curve's if its "
    "threshold was set without seeing those texts."
)


def charts(leaderboards: Sequence[Leaderboard], across: Sequence[str] = (), metrics: Sequence[str] = ()) -> list[Chart]:
    """`across` and `metrics` choose the ablations."""
    ranked = [leaderboard for leaderboard in leaderboards if leaderboard.metric]
    found = [
        *curve_charts(leaderboards),
        *_chosen_strengths(ranked),
        *_quality(ranked),
        *_attacks(ranked),
        *ablations(leaderboards, across, metrics),
        *_rocs(ranked),
    ]
    set_styles(found, [entry for leaderboard in leaderboards for entry in leaderboard.entries])
    return [chart for chart in found if chart.series]


def method_numbers(entries: Sequence[LeaderboardEntry]) -> dict[str, int]:
    """By name. No chart has both attribution and watermarks, so each starts from the first colour."""
    numbers, methods = dict[str, int](), (entry for entry in entries if entry.competes)
    for own in grouped(methods, lambda entry: entry.values["experiment"] == "attribution").values():
        numbers |= {name: place for place, name in enumerate(dict.fromkeys(entry.method_name for entry in own))}
    return numbers


def set_styles(found: Sequence[Chart], entries: list[LeaderboardEntry]) -> None:
    """A method keeps its colour in every chart. A detector keeps its marker, unless one chart has it twice."""
    numbers = method_numbers(entries)

    def number(entry: LeaderboardEntry) -> int:
        return numbers[entry.method_name] if entry.competes else CONTROL

    def family(entry: LeaderboardEntry) -> str:
        return entry.method_name if entry.competes else ""

    by_family = grouped(sorted(entries, key=lambda entry: entry.secondary), family)
    for chart in found:
        for name, lines in grouped(chart.series, lambda series: family(series.entries[0])).items():
            variants, taken = list(dict.fromkeys(entry.short_name for entry in by_family[name])), set[int]()
            for series in lines:
                variant = variants.index(series.entries[0].short_name)
                if variant in taken:
                    variant = max(*taken, len(variants) - 1) + 1
                taken.add(variant)
                series.style = number(series.entries[0]), variant


def _tpr(leaderboards: Sequence[Leaderboard]) -> str:
    return comparable([entry.values for leaderboard in leaderboards for entry in leaderboard.entries], "tpr_at_1pct")


def _rocs(leaderboards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """Of every row that has an AUC, as the mean over its seeds. A log axis starts at one false positive."""
    for leaderboard in leaderboards:
        series = []
        for entry in leaderboard.entries:
            scores = [result.scores.counted for result in entry.results if result.scores]
            if scores and entry.values.get("auc") is not None:
                negatives = min(each.negatives for each in scores)
                x = np.unique(np.geomspace(1, negatives, ROC_POINTS).round()) / negatives
                y = np.mean([np.interp(x + 1e-12, *roc(each)) for each in scores], axis=0)
                name = f"{entry.name}{'' if entry.competes else ' (control)'}: AUC {entry.values['auc']:.3f}"
                series.append(Series(name, x.round(6).tolist(), y.round(4).tolist(), [entry]))
        axes = "false-positive rate", "true-positive rate"
        yield Chart("roc", leaderboard.title, *axes, series, [leaderboard], [OWN_THRESHOLDS], log_x=True)


def _chosen_strengths(leaderboards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """Of budgets from before curves. A line joins what one watermark reached within each."""
    earlier = (each for each in leaderboards if each.has_budget and not each.conditions["budget_on"])
    groups = groups_along("budget", earlier)
    titles = distinct_titles(groups, [chart_title(group.leaderboards, "budget") for group in groups])
    for group, title in zip(groups, titles, strict=True):
        lines = [(name, own.values()) for name, own in group.rows.items()]
        metric = "auc" if any(each.metric == "auc" for each in group.leaderboards) else _tpr(group.leaderboards)
        chart = measured_chart("quality", title, PERPLEXITY, metric, lines, group.leaderboards)
        chart.notes.append(CHOSEN_STRENGTH)
        yield replace(chart, unwatermarked=NO_COST[PERPLEXITY])


def _quality(leaderboards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """A line joins the strengths of one method. AUC is drawn too where it ranks."""
    for leaderboard in leaderboards:
        if leaderboard.conditions["experiment"] == "attribution" or leaderboard.has_budget:
            continue
        rivals = [entry for entry in leaderboard.entries if entry.competes]
        methods = list(grouped(rivals, lambda entry: digest_without(entry.first.method, "watermark.strength")).values())
        lines = list(zip(line_names([own[0] for own in methods], "watermark.strength"), methods, strict=True))
        metrics, costs = [_tpr([leaderboard])], _costs(leaderboard)
        if leaderboard.metric != "task_accuracy":
            metrics += [shared_metric(leaderboard), *leaderboard.added]
        for metric, x in product([each for each in dict.fromkeys(metrics) if each not in costs], costs):
            chart = measured_chart("quality", leaderboard.title, x, metric, lines, [leaderboard])
            if x == KL:
                chart.notes.extend(kl_notes(rivals))
            yield replace(chart, unwatermarked=_unwatermarked(leaderboard, x))


def _costs(leaderboard: Leaderboard) -> list[str]:
    """No attack changes them, so all but perplexity are drawn only where there is none."""
    if leaderboard.metric == "task_accuracy":
        return ["task_accuracy"]
    perplexity = PERPLEXITY if PERPLEXITY in leaderboard.metrics else "ppl"
    return [perplexity, KL, "distinct_bigrams"] if leaderboard.labels.get("attack") == "none" else [perplexity]


def _unwatermarked(leaderboard: Leaderboard, cost: str) -> float | None:
    control = leaderboard.control or next((entry for entry in leaderboard.entries if not entry.competes), None)
    return NO_COST.get(cost, control.values.get(cost) if control else None)


def _attacks(leaderboards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """TPR; AUC, which every detector has; and the metrics that the runs added."""
    of_watermarks = [each for each in leaderboards if each.conditions["experiment"] == "watermark"]
    for group in grouped(
        of_watermarks, lambda each: digest_without(each.conditions, "attack.", "human_texts")
    ).values():
        clean = [each for each in group if each.labels["attack"] == "none"]
        scaled = [each for each in group if "amount" in each.labels]
        for own in grouped(scaled, lambda each: digest_without(each.conditions, *AMOUNTS)).values():
            by_rate = "attack.rate" in own[0].conditions
            humans = own[0].conditions.get("human_texts")  # a costly attack suggests fewer than its clean run has
            start = sorted(clean, key=lambda each: each.conditions.get("human_texts") != humans)[:1]
            steps = [(0.0, each) for each in start if by_rate] + [(each.labels["amount"], each) for each in own]
            if len(steps) < 2:
                continue
            points = [(x, entry) for x, each in steps for entry in each.entries if entry.competes]
            lines = grouped(points, lambda point: point[1].name).items()
            x = f"the {'rate' if by_rate else 'amount'} of the {own[0].labels['attack']} attack"
            added = dict.fromkeys(metric for each in own for metric in each.added)
            for metric in (_tpr([each for _, each in steps]), "auc", *added):
                yield line_chart("attacks", chart_title(own, "amount"), x, metric, lines, own)
