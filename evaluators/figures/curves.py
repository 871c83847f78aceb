"""Line and point plots. Each function takes its data first and the file's path last."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tracemark.evaluators.figures.frame import panels
from tracemark.evaluators.figures.styles import line_style
from tracemark.evaluators.results.catalogue import TITLES
from tracemark.evaluators.stats.auc import sample_auc
from tracemark.evaluators.stats.scores import Scores, roc

Values = Mapping[str, Any]
Points = Sequence[tuple[float, Values]]


def _roc_frame(axes: Any, title: str) -> None:
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=1, zorder=0)
    axes.set(xlabel="false-positive rate", ylabel="true-positive rate", title=title)
    axes.legend(loc="lower right")


def roc_curves(curves: Mapping[str, Scores | None], title: str, path: Path) -> None:
    with panels(path) as (axes,):
        for number, (name, given) in enumerate(curves.items()):
            scores = given.counted if given else None
            if scores and scores.positives and scores.negatives:
                auc = sample_auc(scores.values, scores.labels)
                label = f"{name}: AUC {auc:.3f}, n = {scores.positives}+{scores.negatives}"
                axes.plot(*roc(scores), label=label, markevery=0.2, markersize=4, **line_style(number))
        _roc_frame(axes, title)


def roc_bands(shown: Mapping[str, Mapping[str, Sequence[Scores]]], path: Path) -> None:
    grid = np.linspace(0, 1, 201)
    methods = list(dict.fromkeys(method for each in shown.values() for method in each))
    with panels(path, len(shown)) as frames:
        for axes, (title, curves) in zip(frames, shown.items(), strict=True):
            for method, settings in curves.items():
                rates = np.stack([np.interp(grid, *roc(each)) for each in settings])
                style = line_style(methods.index(method))
                axes.plot(grid, rates.mean(0), label=f"{method} ({len(settings)} settings)", markevery=0.2, **style)
                axes.fill_between(grid, rates.min(0), rates.max(0), color=style["color"], alpha=0.12, linewidth=0)
            _roc_frame(axes, title)


def _with_errors(rows: Sequence[Values], metric: str) -> tuple[np.ndarray, np.ndarray]:
    value, low, high = np.array([[row.get(metric + end) for end in ("", "_lo", "_hi")] for row in rows], float).T
    return value, np.stack([value - low, high - value])


def dots(
    shown: Mapping[str, Mapping[str, Sequence[tuple[str, Values]]]], path: Path, metric: str, label: str, heading: str
) -> None:
    """Panel, then series, then its rows, each with the name that it stands beside."""
    with panels(path, len(shown), (8, 4.6)) as frames:
        for axes, (title, series) in zip(frames, shown.items(), strict=True):
            names = list(dict.fromkeys(name for points in series.values() for name, _ in points))
            for number, (legend, points) in enumerate(series.items()):
                values, errors = _with_errors([row for _, row in points], metric)
                places = [names.index(name) + 0.14 * (number - (len(series) - 1) / 2) for name, _ in points]
                style = line_style(number) | {"linestyle": "none"}
                axes.errorbar(values, places, xerr=errors, markersize=4, linewidth=1, label=legend, **style)
            if metric == "auc":
                axes.axvline(0.5, color="0.8", linewidth=1, zorder=0)
            axes.set_yticks(range(len(names)), names)
            axes.set(title=title, xlabel=f"{label}, with 95% interval", ylim=(len(names) - 0.5, -0.5))
            axes.legend(frameon=True, loc="upper left", bbox_to_anchor=(1, 1))  # inside, its key would pass for a point
        frames[0].figure.suptitle(heading, wrap=True)


def lines(
    shown: Mapping[str, Mapping[str, Points]],
    path: Path,
    metric: str = "auc",
    doubling: bool = False,
    label: str = "",
    heading: str = "",
) -> None:
    """Panel, whose name labels the x axis, then series, then points."""
    names = list(dict.fromkeys(name for series in shown.values() for name in series))
    with panels(path, len(shown), (6.6, 4.2)) as frames:
        for axes, (title, series) in zip(frames, shown.items(), strict=True):
            for name, points in series.items():
                places, rows = zip(*sorted(points, key=lambda point: point[0]), strict=True)
                style = {"markersize": 4, "linewidth": 1, **line_style(names.index(name))}
                axes.errorbar(places, *_with_errors(rows, metric), label=name, **style)
                if doubling:
                    axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)  # which has room for 0
                    axes.set_xticks(places, [f"{place:g}" for place in places])
            axes.set(xlabel=title, ylabel=f"{label or TITLES[metric]}, with 95% interval")
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        if heading:
            frames[0].figure.suptitle(heading, wrap=True)


def spectra(values: Mapping[str, np.ndarray], title: str, path: Path) -> None:
    with panels(path) as (axes,):
        for name, each in values.items():
            kept = each[each > each[0] * 1e-5]  # the rest is rounding
            axes.semilogy(np.arange(1, len(kept) + 1), kept, label=name)
        for formatter in (axes.yaxis.set_major_formatter, axes.yaxis.set_minor_formatter):
            formatter("{x:g}")
        axes.set(xlabel="rank", ylabel="singular value", title=title)
        axes.legend()


def loss_curve(curve: Sequence[Mapping[str, float]], path: Path) -> None:
    with panels(path) as (axes,):
        for name, marker in (("train_loss", None), ("val_loss", "o")):
            points = [point for point in curve if name in point]
            axes.plot([p["step"] for p in points], [p[name] for p in points], marker=marker, label=name)
        axes.set(xlabel="step", ylabel="masked-diffusion loss")
        axes.legend()
