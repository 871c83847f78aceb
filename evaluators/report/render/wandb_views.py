"""Leaderboards as saved views of a W&B project."""

from typing import Any

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.evaluators.stats.score_metrics import CALIBRATED

LEADERBOARDS = {
    "attribution": ("auc", ("scenario", "model", "data", "length", "protocol", "access"), ("feature", "attribution")),
    "watermark": (
        "tpr_at_1pct",
        ("model", "data", "length", "mode", "attack", "amount", "negatives", "threshold_source"),
        ("watermark", "strength"),
    ),
    "tasks": ("task_accuracy", ("task", "model", "length", "mode"), ("watermark", "strength")),
    "frontier": (
        "calibrated_tpr_at_1pct",
        ("budget", "model", "data", "length", "mode", "attack", "amount", "negatives"),
        ("watermark", "strength", "choice", "detector", "ppl_ratio", "tokens_for_90"),
    ),
}
"""Each kind of experiment's metric, the summary keys that make runs comparable, and those that name a method."""
PLOTS = {
    "frontier": [("ppl_ratio", "calibrated_tpr_at_1pct"), ("ppl_ratio", "tokens_for_90")],
    "attribution": [("val/auc", "auc"), ("auc", "tpr_at_5pct")],
    "watermark": [("ppl", "tpr_at_1pct"), ("amount", "tpr_at_1pct"), ("strength", "ppl")],
    "tasks": [("task_accuracy", "tpr_at_1pct")],
}


def workspaces(entity: str, project: str) -> list[Any]:
    """One saved view for each kind of experiment. Runs are grouped by their conditions, then sorted."""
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
        scatter = [panels.ScatterPlot(title=f"{y} against {x}", x=summary(x), y=summary(y)) for x, y in PLOTS[kind]]
        bars = [
            panels.BarPlot(title=name, metrics=[name], max_runs_to_show=30)
            for name in (metric, f"val/{metric.removeprefix(CALIBRATED)}")
        ]
        tables = [panels.WeavePanelSummaryTable(table_name=name) for name in ("results", "roc")]
        runs = views.RunsetSettings(
            filters=[
                views.Summary("budget") > 0 if kind == "frontier" else views.Summary("experiment") == kind,
                views.Metric("State") == "finished",
            ],
            groupby=[views.Summary(name) for name in conditions],
            order=[views.Ordering(views.Summary(metric), ascending=False)],
            pinned_columns=[f"summary:{name}" for name in (*method, metric, f"{metric}_lo", f"{metric}_hi")],
        )
        sections = [
            views.Section(name=name, panels=own, is_open=True)
            for name, own in (("Leaderboard", bars), ("Trade-offs", scatter), ("Tables", tables))
        ]
        built.append(
            views.Workspace(entity, project, name=f"tracemark {kind}", sections=sections, runset_settings=runs)
        )
    return built
