"""Leaderboards as saved views of a W&B project."""

from collections.abc import Sequence
from typing import Any

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.evaluators.report.render.footnotes import in_full
from tracemark.evaluators.results.catalogue import TITLES, WHEN_THEY_APPLY
from tracemark.evaluators.results.wording import label_title
from tracemark.evaluators.stats.score_metrics import CALIBRATED

LEADERBOARDS = {
    "attribution": ("auc", ("scenario", "model", "data", "length", "protocol", "access"), ("feature", "attribution")),
    "watermark": (
        "tpr_at_1pct",
        ("model", "data", "length", "mode", "temperature", "attack", "amount", "negatives", "threshold_source"),
        ("watermark", "strength"),
    ),
    "tasks": ("task_accuracy", ("task", "model", "length", "mode"), ("watermark", "strength")),
    "frontier": (
        "calibrated_tpr_at_1pct",
        ("budget_on", "budget", "model", "data", "length", "mode", "temperature", "attack", "amount", "negatives"),
        ("watermark", "strength", "choice", "detector", "tokens_for_90"),
    ),
}
"""Each kind of experiment's metric, the summary keys that make runs comparable, and those that name a method."""
PLOTS = {
    "frontier": [
        *((x, "calibrated_tpr_at_1pct") for x in ("ppl_ratio", "kl", "entropy")),
        ("ppl_ratio", "tokens_for_90"),
    ],
    "attribution": [("val/auc", "auc"), ("auc", "tpr_at_5pct")],
    "watermark": [*((x, "tpr_at_1pct") for x in ("ppl", "ppl_ratio", "kl", "entropy", "amount")), ("strength", "ppl")],
    "tasks": [("task_accuracy", "tpr_at_1pct")],
}
QUALITY = ("ppl_ratio", "kl", "entropy", "distinct_bigrams", "loops", "self_bleu", "rating")
ALSO_PINNED = dict.fromkeys(("watermark", "frontier"), (*QUALITY, "message_bits", *WHEN_THEY_APPLY))
CURVE_COSTS = ("ppl_ratio", "kl", "loops", "self_bleu", "rating")
NAMES = {"attribution": "attribution", "watermark": "watermarks", "tasks": "task accuracy"}
NAMES["frontier"] = "quality-detectability curves"


def _words(key: str) -> str:
    """For a panel's title."""
    if key.startswith("val/"):
        return f"{_words(key.removeprefix('val/'))}, on calibration prompts"
    return in_full(TITLES.get(key) or label_title(key))


def workspaces(entity: str, project: str, metrics: Sequence[str] = ()) -> list[Any]:
    """One saved view for each kind of experiment. Runs are grouped by their conditions, then sorted.

    `metrics` are the user's own, which every view but attribution's shows beside its main one.
    """
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as views
    except ImportError as error:
        if error.name == "wandb_workspaces":
            raise TracemarkError("this needs wandb-workspaces. Install tracemark with its workspaces extra") from None
        raise TracemarkError(
            f"wandb-workspaces is installed, but cannot be imported ({first_line(error)}). "
            "Upgrade it: pip install --upgrade wandb-workspaces"
        ) from error
    built = []
    for kind, (metric, conditions, method) in LEADERBOARDS.items():
        summary = panels.SummaryMetric
        added = () if kind == "attribution" else metrics
        pairs = [*PLOTS[kind], *((name, metric) for name in added)]
        trade_offs: list[Any] = [
            panels.ScatterPlot(title=f"{_words(y)} against {_words(x)}", x=summary(x), y=summary(y)) for x, y in pairs
        ]
        bars = [
            panels.BarPlot(title=_words(name), metrics=[name], max_runs_to_show=30)
            for each in (metric, *added)
            for name in (each, f"val/{each.removeprefix(CALIBRATED)}")
        ]
        figures = [name + end for name in (metric, *added) for end in ("", "_lo", "_hi")]
        pinned = dict.fromkeys([*method, *figures, *ALSO_PINNED.get(kind, ())])
        names = ("results", "curves" if kind == "frontier" else "roc")
        tables = [panels.WeavePanelSummaryTable(table_name=name) for name in names]
        if kind == "frontier":
            fit = [f"curve/{metric}{end}" for end in ("", "_lo", "_hi")]
            costs = dict.fromkeys([*CURVE_COSTS, *added])
            curves = [
                panels.LinePlot(title=f"{_words(metric)} against {_words(x)}", x=f"curve/{x}", y=[*fit]) for x in costs
            ]
            trade_offs += [*curves, panels.MediaBrowser(media_keys=["figures/curves"])]
        runs = views.RunsetSettings(
            filters=[
                views.Summary("budget") >= 0 if kind == "frontier" else views.Summary("experiment") == kind,
                views.Metric("State") == "finished",
            ],
            groupby=[views.Summary(name) for name in conditions],
            order=[views.Ordering(views.Summary(metric), ascending=False)],
            pinned_columns=[f"summary:{name}" for name in pinned],
        )
        sections = [
            views.Section(name=name, panels=own, is_open=True)
            for name, own in (("Leaderboard", bars), ("Trade-offs", trade_offs), ("Tables", tables))
        ]
        built.append(
            views.Workspace(entity, project, name=f"tracemark {NAMES[kind]}", sections=sections, runset_settings=runs)
        )
    return built
