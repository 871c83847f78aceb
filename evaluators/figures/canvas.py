"""The frame that all figures share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.files import atomic


@contextmanager
def panels(path: Path, count: int = 1, size: tuple[float, float] = (5.2, 4.2), columns: int = 3) -> Iterator[list[Any]]:
    """Yield that many axes, then save them. Labels are plain text, whatever characters they hold."""
    import matplotlib
    from matplotlib.figure import Figure

    columns = max(1, min(count, columns))
    rows = max(1, math.ceil(count / columns))
    style: Any = {
        "text.parse_math": False,
        "pdf.fonttype": 42,  # venues refuse Type 3 fonts
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style):
        figure = Figure((size[0] * columns, size[1] * rows), dpi=130, layout="constrained")
        yield [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
        with atomic(path) as scratch:
            figure.savefig(scratch)
