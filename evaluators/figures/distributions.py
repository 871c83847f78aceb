"""Histograms and box plots. Each function takes its data first and the file's path last."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tracemark.evaluators.figures.frame import panels


def histograms(
    shown: Mapping[str, Mapping[str, np.ndarray]], places: np.ndarray, axis: str, unit: str, title: str, path: Path
) -> None:
    """Panel, then series, then its count at each of the evenly spaced places."""
    with panels(path, len(shown), (3.8, 2.9), columns=4) as frames:
        for axes, (heading, series) in zip(frames, shown.items(), strict=True):
            for name, counts in series.items():
                shares = counts / max(counts.sum(), 1)
                axes.bar(places, shares, places[1] - places[0], alpha=0.55, label=f"{name}, {counts.sum()} {unit}")
            axes.set(title=heading, xlabel=axis, ylabel="share")
            axes.legend()
        frames[0].figure.suptitle(title, wrap=True)


def boxes(shown: Mapping[str, Mapping[str, Sequence[float]]], axis: str, title: str, path: Path) -> None:
    """Panel, then box. Whiskers reach 1.5 interquartile ranges, and points beyond them are drawn."""
    with panels(path, len(shown), (7, 1.6 + 0.3 * max(map(len, shown.values())))) as frames:
        for axes, (heading, series) in zip(frames, shown.items(), strict=True):
            places = range(len(series))
            axes.boxplot(list(series.values()), positions=places, orientation="horizontal", flierprops={"ms": 2})
            axes.set_yticks(places, [f"{name} (n = {len(values)})" for name, values in series.items()])
            axes.set(title=heading, xlabel=axis, ylim=(len(series) - 0.5, -0.5))
        frames[0].figure.suptitle(title, wrap=True)
