"""The frame that all figures share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tracemark.bench.files import atomic
from tracemark.evaluators.figures.styles import COLOURS

STYLE: Any = {
    "text.parse_math": False,
    "pdf.fonttype": 42,  # embedded, and not Type 3, which venues refuse
    "font.size": 8,
    "axes.titlesize": 9,
    "figure.titlesize": 9,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def panels(
    path: Path, count: int = 1, size: tuple[float, float] = (5.2, 4.2), columns: int = 3, png: bool = False
) -> Iterator[list[Any]]:
    """Yield that many axes, then save them, with `png` in that format too. Labels are plain text."""
    import matplotlib
    from matplotlib.figure import Figure

    columns = max(1, min(count, columns))
    rows = max(1, math.ceil(count / columns))
    with matplotlib.rc_context(STYLE | {"axes.prop_cycle": f"cycler(color={list(COLOURS)})"}):
        figure = Figure((size[0] * columns, size[1] * rows), dpi=150, layout="constrained")
        yield [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
        for file in [path, path.with_suffix(".png")] if png else [path]:
            with atomic(file) as scratch:
                figure.savefig(scratch)
            figure.set_layout_engine(None)
