"""The README's picture of the frontier study."""

from pathlib import Path
from typing import Any

from tracemark.evaluators.figures.frame import panels
from tracemark.evaluators.figures.styles import COLOURS

FILE = Path(__file__).parents[1] / "figures" / "frontier.png"
FOUND, COST, BUDGET = "calibrated_tpr_at_1pct", "ppl_ratio", 1.25
Row = dict[str, Any]


def draw(rows: list[Row]) -> None:
    """A line for each mark, best first."""
    tested = {(row["watermark"], row["attack"]): row for row in rows if "choice" in row}
    marks = sorted(
        {mark for mark, _ in tested}, key=lambda m: [tested[m, a].get(FOUND, -1) for a in ("delete", "none")]
    )
    with panels(FILE, 2, size=(3.7, 3.3)) as (found, cost):
        for place, mark in enumerate(marks):
            clean, cut = tested[mark, "none"], tested[mark, "delete"]
            if FOUND not in clean:
                found.text(0, place, "no strength tried fits the budget", va="center", color="grey")
                continue
            _point(found, clean, FOUND, place + 0.17, color=COLOURS[0], marker="o", label="as written")
            _point(found, cut, FOUND, place - 0.17, color=COLOURS[1], marker="s", label="30% deleted")
            _point(cost, clean, COST, place, color="black", marker="o")
        for axes, names in ((found, marks), (cost, [""] * len(marks))):
            axes.set_yticks(range(len(marks)), names)
            axes.set_ylim(-0.6, len(marks) - 0.4)
        found.set(xlabel="Share of texts found, at 1% false positives", xlim=(-0.03, 1.03))
        cost.set(xlabel=f"Perplexity over unmarked (dashed: the budget of {BUDGET})")
        cost.axvline(1, color="grey", linewidth=0.8)
        cost.axvline(BUDGET, color="grey", linewidth=0.8, linestyle="--")
        handles, labels = found.get_legend_handles_labels()
        found.legend(handles[:2], labels[:2], ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def _point(axes: Any, row: Row, name: str, place: float, **style: str) -> None:
    reach = [[row[name] - row[f"{name}_lo"]], [row[f"{name}_hi"] - row[name]]]
    axes.errorbar(row[name], place, xerr=reach, linestyle="", markersize=3.5, elinewidth=1, **style)
