"""The README's picture: each watermark's TPR against its cost in perplexity, from the study `curves`."""

from typing import Any

from docs.studies.kept import HERE, Row, matching, over_replicates
from tracemark.evaluators.figures.frame import panels
from tracemark.evaluators.figures.styles import COLOURS, MARKERS

FILE = HERE.parent / "figures" / "curves.png"
TPR, COST = "tpr_at_1pct", "ppl_ratio"
WATERMARKS = "eth", "racemark", "bands", "unigram", "synthid", "dgmark"
ATTACKS = {"none": "Unedited", "delete": "After deleting 30% of the tokens"}
NO_STRENGTH = {"racemark": "0", "dgmark": "full"}
OFFSETS = {"eth": (-10, 3), "unigram": (-9, 2), "racemark": (5, -6), "bands": (6, 2)}  # of a strength from its point


def draw(rows: list[Row]) -> None:
    with panels(FILE, 2, size=(3.8, 3.3)) as both:
        for axes, (attack, title) in zip(both, ATTACKS.items(), strict=True):
            for watermark, colour, marker in zip(WATERMARKS, COLOURS, MARKERS, strict=False):
                own = matching(rows, TPR, experiment="strengths", watermark=watermark, attack=attack)
                _curve(axes, own, label=watermark, color=colour, marker=marker)
            axes.axvline(1, color="grey", linewidth=0.8, linestyle="--")
            axes.set(title=title, ylim=(-0.08, 1.1), xlabel="Perplexity ratio (1 is as fluent as unwatermarked text)")
        both[0].set_ylabel("Share detected, at 1% false positives")
        both[0].figure.legend(*both[0].get_legend_handles_labels(), ncols=len(WATERMARKS), loc="outside lower center")


def _curve(axes: Any, rows: list[Row], **style: str) -> None:
    """Joins the strengths in the order in which they ran, weakest first."""
    strengths = dict.fromkeys(row.get("strength") for row in rows)
    costs, tprs = ([over_replicates(matching(rows, name, strength=s), name) for s in strengths] for name in (COST, TPR))
    x, y = ([each.value for each in figures] for figures in (costs, tprs))
    x_reach, y_reach = ([[each.down for each in figures], [each.up for each in figures]] for figures in (costs, tprs))
    axes.errorbar(x, y, y_reach, x_reach, linestyle="", elinewidth=0.8, alpha=0.3, color=style["color"])
    axes.plot(x, y, markersize=5, linewidth=1.3, **style)
    if len(strengths) == 1:
        return
    offset = OFFSETS.get(style["label"], (5, -8))
    for strength, cost, tpr in zip(strengths, x, y, strict=True):
        text = NO_STRENGTH[style["label"]] if strength is None else f"{strength:g}"
        axes.annotate(text, (cost, tpr), offset, textcoords="offset points", fontsize=7, color=style["color"])
