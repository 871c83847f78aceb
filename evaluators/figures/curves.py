"""Line and point plots. Each function takes its data first and the file's path last."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tracemark.evaluators.figures.frame import panels
from tracemark.evaluators.figures.styles import CONTROL, line_style
from tracemark.evaluators.results.catalogue import TITLES
from tracemark.evaluators.stats.auc import sample_auc
from tracemark.evaluators.stats.scores import Scores, roc

Values = Mapping[str, Any]
Points = Sequence[tuple[float, Values]]
SHIFT, SPREAD = 3, 24  # points between two lines, and over all of them
CONTROLS = ("bag_of_tokens", "model against itself")


def _style(name: str, number: int) -> dict[str, str]:
    """Attribution's controls are drawn apart from the methods."""
    kinds = [kind for kind, ending in enumerate(CONTROLS) if name.endswith(ending)]
    return line_style(CONTROL, kinds[0]) if kinds else line_style(number)


def _roc_frame(axes: Any, title: str) -> None:
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1, zorder=0, label="chance")
    axes.set(xlabel="false-positive rate", ylabel="true-positive rate", title=f"ROC curves: {title}")
    axes.legend(loc="lower right")


def roc_curves(curves: Mapping[str, Scores | None], title: str, path: Path) -> None:
    with panels(path) as (axes,):
        for number, (name, given) in enumerate(curves.items()):
            scores = given.counted if given else None
            if scores and scores.positives and scores.negatives:
                auc = sample_auc(scores.values, scores.labels)
                label = f"{name}: AUC {auc:.3f}, {scores.positives} positives, {scores.negatives} negatives"
                axes.plot(*roc(scores), label=label, markevery=0.2, markersize=4, **_style(name, number))
        _roc_frame(axes, title)


def roc_bands(shown: Mapping[str, Mapping[str, Sequence[Scores]]], path: Path) -> None:
    grid = np.linspace(0, 1, 201)
    methods = list(dict.fromkeys(method for each in shown.values() for method in each))
    with panels(path, len(shown)) as frames:
        for axes, (title, curves) in zip(frames, shown.items(), strict=True):
            for method, settings in curves.items():
                rates = np.stack([np.interp(grid, *roc(each)) for each in settings])
                style = _style(method, methods.index(method))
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
            every = [place for points in series.values() for place, _ in points]
            step = min(SHIFT, SPREAD / len(series)) if len(set(every)) < len(every) else 0
            for number, (name, points) in enumerate(series.items()):
                places, rows = zip(*sorted(points, key=lambda point: point[0]), strict=True)
                style = {"markersize": 4, "linewidth": 1, **_style(name, names.index(name))}
                drawn = axes.errorbar(places, *_with_errors(rows, metric), label=name, **style)
                _shift(axes, drawn, step * (number - (len(series) - 1) / 2))
                if doubling:
                    axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)  # which has room for 0
                    axes.set_xticks(places, [f"{place:g}" for place in places])
            _name_temperatures(axes, next(iter(series.values())))
            axes.set(xlabel=title, ylabel=f"{label or TITLES[metric]}, with 95% interval")
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        if heading:
            frames[0].figure.suptitle(heading, wrap=True)


def _shift(axes: Any, drawn: Any, points: float) -> None:
    """Sideways, so that the intervals of lines with the same x do not hide each other."""
    from matplotlib.transforms import offset_copy

    for artist in drawn.get_children():
        artist.set_transform(offset_copy(axes.transData, axes.figure, x=points, units="points"))


def _name_temperatures(axes: Any, points: Points) -> None:
    """Above an axis of entropy, which they set."""
    named = {place: row.get("temperature") for place, row in points if place == row.get("entropy")}
    if len(set(named.values())) > 1 and None not in named.values():
        above = axes.secondary_xaxis("top")
        above.set_xticks(list(named), [f"{each:g}" for each in named.values()])
        above.set_xlabel("temperature")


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
