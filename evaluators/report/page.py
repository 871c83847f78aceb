"""The report as one HTML file, with its data, its script and Plotly inside."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from importlib.resources import files
from typing import Any

from evaluators.report.charts import Chart
from evaluators.report.runs import Run
from evaluators.report.sheets import LEGEND, Sheet
from evaluators.results.rows import Matrix

GENERATIONS = 200  # whose samples the viewer offers


def page(
    runs: Sequence[Run], sheets: dict[str, list[Sheet]], charts: Sequence[Chart], matrices: Sequence[Matrix]
) -> str:
    from plotly.offline import get_plotlyjs

    def asset(name: str) -> str:
        return (files("evaluators.report") / name).read_text(encoding="utf-8")

    data = {
        "runs": len(runs),
        "legend": LEGEND,
        "sheets": {section: [asdict(sheet) for sheet in own] for section, own in sheets.items()},
        "charts": [asdict(chart) for chart in charts],
        "matrices": [asdict(matrix) for matrix in matrices],
        "generations": _generations(runs),
    }
    embedded = json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    scripts = f'<script id="data" type="application/json">{embedded}</script>\n'
    return (
        asset("page.html")
        + scripts
        + "".join(f"<script>{code}</script>\n" for code in (get_plotlyjs(), asset("page.js")))
    )


def _generations(runs: Sequence[Run]) -> list[dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for run in runs:
        for row in run.results["rows"]:
            shown = [line for line in run.samples.get(row.get("generation"), []) if "pieces" in line]
            if shown and len(found) < GENERATIONS:
                names = ("watermark", "strength", "lookahead", "model", "data", "length", "decoding", "mode", "seed")
                title = ", ".join(f"{name}={row[name]}" for name in names if row.get(name) is not None)
                fields = ("id", "prompt", "pieces", "marks", "commit_step", "verdict")
                samples = [{name: line.get(name) for name in fields} for line in shown]
                found.setdefault(row["generation"], {"title": title, "samples": samples})
    return list(found.values())
