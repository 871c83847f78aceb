"""The report's charts as files, at the width of a page and of one of two columns."""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tracemark.bench.execution.progress import progress
from tracemark.bench.files import remove
from tracemark.evaluators.figures.frame import panels
from tracemark.evaluators.figures.matrices import draw_confusion, draw_heatmap
from tracemark.evaluators.figures.styles import line_style
from tracemark.evaluators.report.render.chart_data import Chart, Series
from tracemark.evaluators.report.render.latex import NARROW, WIDE
from tracemark.evaluators.results.rows import Matrix

MOST_WORKERS, WORTH_A_WORKER = 8, 16  # figures
CHARACTERS = 14  # to an inch
LINE, SPACING, PLOT = 0.13, 0.03, {WIDE: 2.4, NARROW: 1.8}  # heights, in inches
LEGEND = {"handlelength": 3, "labelspacing": 0.3, "borderaxespad": 0, "columnspacing": 1}


def remove_figures(folder: Path) -> None:
    """An earlier report's must not pass for this one's."""
    for place in (folder, folder / "narrow"):
        for stale in place.glob("[0-9][0-9][0-9]*-*.p*"):
            if stale.suffix in (".pdf", ".png"):
                remove(stale)


def colour_limit(matrices: Sequence[Matrix]) -> float:
    """The one scale of all heat maps."""
    return max((float(np.abs(each.values).max()) for each in matrices if each.kind == "heatmap"), default=0) or 1


def write_figures(folder: Path, charts: Sequence[Chart], matrices: Sequence[Matrix]) -> None:
    from joblib import Parallel, cpu_count, delayed

    bare = (
        replace(each, leaderboards=(), series=[replace(line, entries=[]) for line in each.series]) for each in charts
    )
    figures: list[Chart | Matrix] = [*bare, *matrices]
    workers = Parallel(min(cpu_count(), MOST_WORKERS, 1 + len(figures) // WORTH_A_WORKER), return_as="generator")
    limit = colour_limit(matrices)
    with progress("figures", len(figures), unit="charts") as bar:
        for _ in workers(delayed(_files)(folder.resolve(), *each, limit) for each in enumerate(figures, 1)):
            bar.update()


def _files(folder: Path, number: int, figure: Chart | Matrix, limit: float) -> None:
    name = f"{figure.section} {figure.y.partition(',')[0]} by {figure.x}" if isinstance(figure, Chart) else figure.kind
    stem = re.sub(r"[^a-z0-9]+", "-", f"{number:03} {name} {figure.title}".lower())[:120].strip("-")
    _write(figure, folder / f"{stem}.pdf", WIDE, limit)
    _write(figure, folder / "narrow" / f"{stem}.pdf", NARROW, limit)


def _write(figure: Chart | Matrix, path: Path, inches: float, limit: float) -> None:
    """A chart's margins are known, which saves the time of a layout engine."""
    room = int(inches * CHARACTERS)
    title = textwrap.fill(figure.title, room)
    names = [textwrap.fill(each.name, room - 6) for each in figure.series] if isinstance(figure, Chart) else []
    if isinstance(figure, Chart) and figure.reference:
        names += ["unwatermarked", "budget"]
    columns = 2 if all(len(name) < room / 2 - 6 for name in names) else 1
    above = 0.12 + LINE * len(title.splitlines())
    first_column = names[: math.ceil(len(names) / columns)]
    below = 0.5 + sum(LINE * len(name.splitlines()) + SPACING for name in first_column)
    height = above + PLOT[inches] + below
    with panels(path, size=(inches, height), png=inches == WIDE) as (axes,):
        axes.figure.suptitle(title, fontsize=8, **({"y": 1 - 0.04 / height} if names else {}))
        if isinstance(figure, Chart):
            axes.figure.set_layout_engine(None)
            axes.set_position([0.7 / inches, below / height, 1 - 0.85 / inches, PLOT[inches] / height])
            handles = _draw_curves(axes, figure) if figure.reference else _draw(axes, figure)
            axes.set(xlabel=figure.x, ylabel=figure.y.replace(", with 95%", ",\nwith 95%"))
            axes.figure.legend(handles, names, loc="lower center", ncols=columns, **LEGEND)
        elif figure.kind == "confusion":
            draw_confusion(axes, np.array(figure.values), [textwrap.fill(name, room // 3) for name in figure.names])
        else:
            draw_heatmap(axes, np.array(figure.values), limit)


def _draw(axes: Any, chart: Chart) -> list[Any]:
    handles = []
    for number, series in enumerate(chart.series):
        style = {"linewidth": 1.1, "markersize": 4.5, **line_style(*series.style)}
        if series.low and series.high:
            axes.vlines(series.x, series.low, series.high, style["color"], linewidth=0.6)
        every = None if series.low else (number % 5 / 25, 0.2)
        handles += axes.plot(series.x, series.y, markevery=every, **style)
    if chart.section == "roc":
        axes.set(xscale="log", ylim=(-0.02, 1.02))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    if chart.ticks:
        axes.set_xticks(range(len(chart.ticks)), [textwrap.fill(name, CHARACTERS) for name in chart.ticks])
    return handles


def _draw_curves(axes: Any, chart: Chart) -> list[Any]:
    """The handles are the series', and then the reference's and a budget's."""
    from matplotlib.ticker import MaxNLocator

    assert chart.reference
    handles = [_draw_curve(axes, series) for series in chart.series]
    handles += axes.plot(*chart.reference, "x", color="0.3", markersize=6, zorder=3)
    budgets = [axes.axvline(each, color="0.55", linewidth=0.7, linestyle=":", zorder=0) for each in chart.budgets]
    low, high = chart.x_range
    axes.set(xscale="log" if chart.log_x else "linear", xlim=(low, high), ylim=(-0.03, 1.03))
    if chart.log_x and high / low < 5:
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif chart.log_x:
        axes.xaxis.get_major_locator().set_params(subs=(1, 2, 5) if high / low < 100 else (1,))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    return [*handles, budgets[0]]


def _draw_curve(axes: Any, series: Series) -> Any:
    from matplotlib.lines import Line2D

    band, style = series.band, line_style(*series.style)
    assert band and series.hollow
    colour, marker, dashes = style["color"], style["marker"], style["linestyle"] if band.x else "none"
    axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.13, linewidth=0)
    axes.plot(band.x, band.y, color=colour, linestyle=dashes, linewidth=1.1)
    axes.vlines(series.x, series.low, series.high, colour, linewidth=0.5, alpha=0.7)
    axes.hlines(series.y, series.x_low, series.x_high, colour, linewidth=0.5, alpha=0.7)
    for x, y, is_hollow in zip(series.x, series.y, series.hollow, strict=True):
        axes.plot(x, y, marker=marker, color=colour, markersize=4, markerfacecolor="white" if is_hollow else colour)
    drawn: dict[str, Any] = {"color": colour, "marker": marker, "linestyle": dashes}
    return Line2D([], [], markersize=4, linewidth=1.1, **drawn)
