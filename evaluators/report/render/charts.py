"""What the report plots: detection against quality and attack strength, ablations and ROC curves."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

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
    shared_metric,
)
from tracemark.evaluators.report.render.curve_charts import curve_charts
from tracemark.evaluators.report.render.footnotes import CHOSEN_STRENGTH
from tracemark.evaluators.results.catalogue import TITLES
from tracemark.evaluators.results.tables import comparable, grouped
from tracemark.evaluators.stats.scores import roc

ROC_POINTS = 40
AMOUNTS = ("attack.rate", "attack.tokens", "attack.lexical")
OWN_THRESHOLDS = (
    "A curve tries every threshold on the test data. It need not meet a table's rate, at one set beforehand."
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


def set_styles(found: Sequence[Chart], entries: list[LeaderboardEntry]) -> None:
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
                name = f"{entry.name}: AUC {entry.values['auc']:.3f}"
                series.append(Series(name, x.round(6).tolist(), y.round(4).tolist(), [entry]))
        yield Chart(
            "roc",
            leaderboard.title,
            "false-positive rate",
            "true-positive rate",
            series,
            [leaderboard],
            [OWN_THRESHOLDS],
        )


def _chosen_strengths(leaderboards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """Of a frontier from before curves. A line joins what one watermark reached within each budget."""
    groups = groups_along(
        "budget", (each for each in leaderboards if each.has_budget and not each.conditions["budget_on"])
    )
    titles = distinct_titles(groups, [chart_title(group.leaderboards, "budget") for group in groups])
    for group, title in zip(groups, titles, strict=True):
        lines = [
            (name, [(entry.values["ppl_ratio"], entry) for entry in own.values() if entry.values.get("ppl_ratio")])
            for name, own in group.rows.items()
        ]
        metric = (
            "auc"
            if any(leaderboard.metric == "auc" for leaderboard in group.leaderboards)
            else _tpr(group.leaderboards)
        )
        chart = line_chart("quality", title, TITLES["ppl_ratio"], metric, lines, group.leaderboards)
        chart.notes.append(CHOSEN_STRENGTH)
        yield chart


def _quality(leaderboards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """A line joins the strengths of one method. AUC is drawn too where it ranks, and repetition for clean texts."""
    for leaderboard in leaderboards:
        if leaderboard.conditions["experiment"] == "attribution" or leaderboard.has_budget:
            continue
        rivals = (entry for entry in leaderboard.entries if entry.competes)
        methods = list(grouped(rivals, lambda entry: digest_without(entry.first.method, "watermark.strength")).values())
        names = line_names([own[0] for own in methods], "watermark.strength")
        if leaderboard.metric == "task_accuracy":
            metrics, qualities = [_tpr([leaderboard])], ["task_accuracy"]
        else:
            metrics = [_tpr([leaderboard]), shared_metric(leaderboard), *leaderboard.added]
            qualities = ["ppl", "distinct_bigrams"] if leaderboard.labels.get("attack") == "none" else ["ppl"]
        for metric, x in product([each for each in dict.fromkeys(metrics) if each not in qualities], qualities):
            points = ([(e.values[x], e) for e in own if e.values.get(x) is not None] for own in methods)
            yield line_chart(
                "quality", leaderboard.title, TITLES[x], metric, zip(names, points, strict=True), [leaderboard]
            )


def _attacks(leaderboards: Sequence[Leaderboard]) -> Iterator[Chart]:
    """TPR; AUC, which every detector has; and the metrics that the runs added."""
    marked = [leaderboard for leaderboard in leaderboards if leaderboard.conditions["experiment"] == "watermark"]
    for group in grouped(
        marked, lambda leaderboard: digest_without(leaderboard.conditions, "attack.", "human_texts")
    ).values():
        clean = [leaderboard for leaderboard in group if leaderboard.labels["attack"] == "none"]
        scaled = [leaderboard for leaderboard in group if "amount" in leaderboard.labels]
        for own in grouped(scaled, lambda leaderboard: digest_without(leaderboard.conditions, *AMOUNTS)).values():
            by_rate = "attack.rate" in own[0].conditions
            humans = own[0].conditions.get("human_texts")  # a costly attack suggests fewer than its clean run has
            start = sorted(clean, key=lambda leaderboard: leaderboard.conditions.get("human_texts") != humans)[:1]
            steps = [(0.0, leaderboard) for leaderboard in start if by_rate] + [
                (leaderboard.labels["amount"], leaderboard) for leaderboard in own
            ]
            if len(steps) < 2:
                continue
            points = [(x, entry) for x, leaderboard in steps for entry in leaderboard.entries if entry.competes]
            lines = grouped(points, lambda point: point[1].name).items()
            x = "rate" if by_rate else "amount"
            added = dict.fromkeys(metric for leaderboard in own for metric in leaderboard.added)
            for metric in (_tpr([leaderboard for _, leaderboard in steps]), "auc", *added):
                yield line_chart(
                    "attacks", chart_title(own, "amount"), f"{own[0].labels['attack']} {x}", metric, lines, own
                )
