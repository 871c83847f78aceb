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
MARKER, RING, MOST_RINGS = 4.5, 3.5, 3  # points
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 0}
LONGEST_NAME = 80


def remove_figures(folder: Path) -> None:
    """An earlier report's must not pass for this one's."""
    for place in (folder, folder / "narrow"):
        for stale in place.glob("[0-9][0-9][0-9]*-*.p*"):
            if stale.suffix in (".pdf", ".png"):
                remove(stale)


def colour_limit(matrices: Sequence[Matrix]) -> float:
    """The one scale of all heat maps."""
    return max((float(np.abs(each.values).max()) for each in matrices if each.kind == "heatmap"), default=0) or 1


def file_stem(number: int, words: str) -> str:
    """Its number makes it unique, so it can be cut short."""
    stem = re.sub(r"[^a-z0-9]+", "-", f"{number:03} {words}".lower().replace("%", "pct"))
    return f"{stem}-"[: LONGEST_NAME + 1].rpartition("-")[0].strip("-")


def figure_stem(number: int, figure: Chart | Matrix) -> str:
    """Such as `001-tpr-at-1pct-by-perplexity-ratio-after-30pct-deletion`."""
    if isinstance(figure, Matrix):
        return file_stem(number, f"{figure.kind} {re.split('[,:]', figure.title)[0]}")
    situation = figure.title.partition(":")[0].partition(" ")[2]
    y, x = (axis.partition(",")[0].removesuffix(" FPR") for axis in (figure.y, figure.x))
    return file_stem(number, f"roc {situation}" if figure.section == "roc" else f"{y} by {x} {situation}")


def write_figures(folder: Path, charts: Sequence[Chart], matrices: Sequence[Matrix]) -> None:
    from joblib import Parallel, cpu_count, delayed

    figures: list[Chart | Matrix] = [*map(_without_entries, charts), *matrices]
    workers = Parallel(min(cpu_count(), MOST_WORKERS, 1 + len(figures) // WORTH_A_WORKER), return_as="generator")
    limit = colour_limit(matrices)
    with progress("figures", len(figures), unit="charts") as bar:
        for _ in workers(delayed(_files)(folder.resolve(), *each, limit) for each in enumerate(figures, 1)):
            bar.update()


def _without_entries(chart: Chart) -> Chart:
    """Which hold whole runs, and need not go to a worker."""
    return replace(chart, leaderboards=(), notes=[], series=[replace(line, entries=[]) for line in chart.series])


def _files(folder: Path, number: int, figure: Chart | Matrix, limit: float) -> None:
    stem = figure_stem(number, figure)
    _write(figure, folder / f"{stem}.pdf", WIDE, limit)
    _write(figure, folder / "narrow" / f"{stem}.pdf", NARROW, limit)


def _write(figure: Chart | Matrix, path: Path, inches: float, limit: float) -> None:
    """A chart's margins are known, which saves the time of a layout engine."""
    room, names = int(inches * CHARACTERS), []
    parts = [figure.title]
    if isinstance(figure, Chart):
        names = [textwrap.fill(name, room - 6) for name in (*(each.name for each in figure.series), *_guides(figure))]
        parts = f"{'ROC curves. ' if figure.section == 'roc' else ''}{figure.title}".split(": ", 1)
    title = "\n".join(textwrap.fill(part, room) for part in parts)
    columns = max(1, min(3, room // (max(map(len, names), default=0) + 7)))
    above = 0.12 + LINE * len(title.splitlines())
    first_column = names[: math.ceil(len(names) / columns)]
    below = 0.5 + sum(LINE * len(name.splitlines()) + SPACING for name in first_column)
    height = above + PLOT[inches] + below
    with panels(path, size=(inches, height), png=inches == WIDE) as (axes,):
        axes.figure.suptitle(title, fontsize=8, **({"y": 1 - 0.04 / height} if names else {}))
        if isinstance(figure, Chart):
            axes.figure.set_layout_engine(None)
            axes.set_position([0.7 / inches, below / height, 1 - 0.85 / inches, PLOT[inches] / height])
            axes.figure.legend(_draw(axes, figure), names, loc="lower center", ncols=columns, **LEGEND)
        elif figure.kind == "confusion":
            draw_confusion(axes, np.array(figure.values), [textwrap.fill(name, room // 3) for name in figure.names])
        else:
            draw_heatmap(axes, np.array(figure.values), limit)


def _guides(chart: Chart) -> list[str]:
    """The grey lines that it has, in the order in which they are drawn."""
    has = {"chance": chart.section == "roc", "unwatermarked": chart.unwatermarked is not None, "budget": chart.budgets}
    return [name for name, is_drawn in has.items() if is_drawn]


def _draw(axes: Any, chart: Chart) -> list[Any]:
    """Returns a handle for each series, and then for each guide."""
    handles, count = [], len(chart.series)
    step = min(chart.room[0], chart.room[1] / count) if chart.places else 0
    for number, series in enumerate(chart.series):
        if chart.section == "roc":
            every = (number % 5 / 25, 0.2)
            style = line_style(*series.style)
            handles += axes.plot(series.x, series.y, markevery=every, linewidth=1.1, markersize=MARKER, **style)
        else:
            handles.append(_draw_points(axes, series, step * (number - (count - 1) / 2)))
    if chart.section == "roc":
        handles += axes.plot(*chart.chance, **GUIDE)
    if chart.unwatermarked is not None:
        handles.append(axes.axvline(chart.unwatermarked, **GUIDE))
    handles += [axes.axvline(each, linestyle=":", **GUIDE) for each in chart.budgets][:1]
    _set_axes(axes, chart)
    return handles


def _draw_points(axes: Any, series: Series, shift: float) -> Any:
    from matplotlib.lines import Line2D

    style: dict[str, Any] = line_style(*series.style)
    colour, x, band = style["color"], np.add(series.x, shift), series.band
    if band:
        axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.13, linewidth=0)
    line = (band.x, band.y) if band else (x, series.y)
    axes.plot(*line, color=colour, linestyle=style["linestyle"], linewidth=1.1)
    axes.vlines(x, series.low, series.high, colour, linewidth=0.5, alpha=0.7)
    if series.x_low:
        axes.hlines(series.y, series.x_low, series.x_high, colour, linewidth=0.5, alpha=0.7)
    for place, point in enumerate(zip(x, series.y, strict=True)):
        rings = min(series.covered[place], MOST_RINGS) if series.covered else 0
        is_open = rings or (series.hollow[place] if series.hollow else style["fillstyle"] == "none")
        drawn = {"markersize": MARKER + RING * rings, "fillstyle": "none" if is_open else "full"}
        axes.plot(*point, marker=style["marker"], color=colour, **drawn)
    if series.hollow:  # there an open marker has another meaning
        style["fillstyle"] = "full"
    if len(line[0]) < 2:
        style["linestyle"] = "none"
    return Line2D([], [], markersize=MARKER, linewidth=1.1, **style)


def _set_axes(axes: Any, chart: Chart) -> None:
    from matplotlib.ticker import MaxNLocator

    axes.set(xlabel=chart.x_label, ylabel=chart.y_label.replace(", with 95%", ",\nwith 95%"))
    if chart.section in ("roc", "curves"):
        axes.set_ylim(-0.03, 1.03)
    if chart.places:
        if ticks := dict(chart.named_places):
            axes.set_xticks(list(ticks), [textwrap.fill(name, CHARACTERS) for name in ticks.values()])
        return
    low, high = chart.x_range
    axes.set(xscale="log" if chart.log_x else "linear", xlim=(low, high))
    if chart.log_x and high / low < 5:
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif chart.log_x:
        axes.xaxis.get_major_locator().set_params(subs=(1, 2, 5) if high / low < 100 else (1,))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
