"""The report's charts as PDF and PNG files."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.progress import progress
from evaluators.figures.canvas import panels
from evaluators.figures.curves import line_style
from evaluators.figures.matrices import confusion, heatmap
from evaluators.report.charts import Chart
from evaluators.results.rows import Matrix

FORMATS = ("pdf", "png")


def write_figures(folder: Path, charts: Sequence[Chart], matrices: Sequence[Matrix]) -> None:
    figures: list[Chart | Matrix] = [*charts, *matrices]
    with progress("figures", len(figures), unit="charts") as bar:
        for number, figure in enumerate(figures, 1):
            name = (
                f"{figure.section} {figure.y.partition(',')[0]} by {figure.x}"
                if isinstance(figure, Chart)
                else figure.kind
            )
            stem = re.sub(r"[^a-z0-9]+", "-", f"{number:03} {name} {figure.title}".lower())[:120].strip("-")
            title = textwrap.fill(figure.title, 70)
            for path in (folder / f"{stem}.{suffix}" for suffix in FORMATS):
                if isinstance(figure, Chart):
                    _draw(figure, title, path)
                elif figure.kind == "confusion":
                    confusion({textwrap.fill(figure.title, 45): np.array(figure.values)}, figure.names, path)
                else:
                    heatmap(np.array(figure.values), textwrap.fill(figure.title, 45), path)
            bar.update()


def _draw(chart: Chart, title: str, path: Path) -> None:
    with panels(path, size=(7.5, max(4.2, 0.8 + 0.17 * len(chart.series)))) as (axes,):
        handles = []
        for series in chart.series:
            style = {"linewidth": 1.2, **line_style(series.style)}
            if series.low and series.high:
                errors = np.abs(np.array([series.low, series.high]) - series.y)
                handles.append(
                    axes.errorbar(series.x, series.y, errors, marker="o", markersize=3, elinewidth=0.6, **style)
                )
            else:
                handles += axes.plot(series.x, series.y, **style)
        axes.set(xlabel=chart.x, ylabel=chart.y)
        axes.figure.suptitle(title, fontsize=9)
        names = [textwrap.fill(series.name, 48) for series in chart.series]
        axes.legend(handles, names, fontsize=7, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
