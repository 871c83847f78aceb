"""Heat maps and confusion matrices."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tracemark.evaluators.figures.frame import panels


def heatmaps(means: Mapping[str, np.ndarray], label: str, path: Path) -> None:
    """The candidates share a colour scale. The difference of the first two has its own."""
    (first, a), (second, b) = list(means.items())[:2]
    reach = max(np.abs(mean).max() for mean in means.values())
    shown = [(name, mean, reach, label) for name, mean in means.items()]
    shown.append((f"{first} − {second}", a - b, np.abs(a - b).max(), "difference"))
    with panels(path, len(shown), (4.3, 3.5)) as frames:
        for axes, (title, matrix, limit, scale) in zip(frames, shown, strict=True):
            draw_heatmap(axes, matrix, limit, scale)
            axes.set_title(title)


def draw_heatmap(axes: Any, matrix: np.ndarray, limit: float, scale: str = "") -> None:
    """Its colours only lighten, so that grey keeps the sign."""
    image = axes.imshow(matrix, cmap="cividis", vmin=-(limit or 1), vmax=limit or 1, aspect="auto")
    axes.figure.colorbar(image, ax=axes, label=scale)
    axes.locator_params(integer=True)
    axes.set(xlabel="position", ylabel="step")


def confusion(matrices: Mapping[str, np.ndarray], names: Sequence[str], path: Path) -> None:
    with panels(path, len(matrices), (5, 4.6)) as frames:
        for axes, (title, matrix) in zip(frames, matrices.items(), strict=True):
            draw_confusion(axes, matrix, names)
            axes.set_title(title)


def draw_confusion(axes: Any, matrix: np.ndarray, names: Sequence[str]) -> None:
    axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(matrix):
        axes.text(column, row, f"{share:.2f}", ha="center", va="center", color="w" if share > 0.6 else "k")
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="attributed to (the highest score)", ylabel="written by")
