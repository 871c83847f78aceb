"""The report as one HTML file, with its data, its scripts and Plotly inside."""

import json
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from tracemark.bench.hashing import digest
from tracemark.bench.watermarks.keys import public_key
from tracemark.evaluators.figures.assets import LEGEND, asset
from tracemark.evaluators.figures.styles import plotly_style
from tracemark.evaluators.report.load.runs import Run
from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.chart_data import Chart
from tracemark.evaluators.report.render.conclusions import conclusions
from tracemark.evaluators.report.render.figures import colour_limit
from tracemark.evaluators.report.render.footnotes import sample_sizes
from tracemark.evaluators.report.render.glossary import TERMS, legend
from tracemark.evaluators.report.render.latex import PREAMBLE, parts
from tracemark.evaluators.report.render.table import Cell, Table
from tracemark.evaluators.results.tables import grouped

Json = dict[str, Any]
SCRIPTS = ("elements", "state", "tables", "charts", "samples", "views")
MOST_CELLS, MOST_TOKENS = 500_000, 200_000  # of all heat maps, and of all samples; the runs' folders have the rest


def page(
    runs: Sequence[Run], leaderboards: Sequence[Leaderboard], tables: dict[str, list[Table]], charts: Sequence[Chart]
) -> str:
    from plotly.offline import get_plotlyjs

    def own(name: str) -> str:
        return (files("tracemark.evaluators.report.render") / "assets" / name).read_text(encoding="utf-8")

    numbered = PageData(runs, leaderboards)
    data = {
        "runs": [{"name": run.name, "command": run.command, "commit": _commit(run)} for run in runs],
        "leaderboards": [
            {name: str(value) for name, value in leaderboard.labels.items()} for leaderboard in leaderboards
        ],
        "entries": list(map(numbered.entry, numbered.entries)),
        "summary": [
            numbered.card(b.title, [b], b.entries) | own._asdict() for b, own in conclusions(leaderboards).items()
        ],
        **{section: list(map(numbered.table, each)) for section, each in tables.items()},
        "charts": list(map(numbered.chart, charts)),
        **numbered.matrices(),
        **numbered.generations(),
        "terms": TERMS,
        "preamble": PREAMBLE,
    }
    embedded = json.dumps(data, allow_nan=False, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    code = '"use strict";\n' + "\n".join(own(f"{name}.js") for name in SCRIPTS)
    return (
        f"{own('page.html')}<style>{own('page.css')}{asset('tokens.css')}</style>\n"
        f'<template id="colours">{LEGEND}</template>\n<script id="data" type="application/json">{embedded}</script>\n'
        f"<script>{get_plotlyjs()}</script>\n<script>{code}</script>\n"
    )


class PageData:
    """The page's data, in which runs, leaderboards and entries are named by number, so that one filter serves all."""

    def __init__(self, runs: Sequence[Run], leaderboards: Sequence[Leaderboard]) -> None:
        self.runs, self.run_numbers = runs, {run.name: number for number, run in enumerate(runs)}
        self.leaderboards = {leaderboard: number for number, leaderboard in enumerate(leaderboards)}
        placed = [(entry, leaderboard) for leaderboard in leaderboards for entry in leaderboard.entries]
        self.entries = {entry: number for number, entry in enumerate(dict(placed))}
        results = [(result, entry, leaderboard) for entry, leaderboard in placed for result in entry.results]
        self._by_run = grouped(results, lambda each: each[0].run.name)
        self._by_generation = grouped(results, lambda each: each[0].values.get("generation"))

    def card(self, title: str, leaderboards: Iterable[Leaderboard], entries: Iterable[LeaderboardEntry] = ()) -> Json:
        return {
            "title": title,
            "leaderboards": sorted({self.leaderboards[each] for each in leaderboards}),
            "entries": sorted({self.entries[each] for each in entries}),
        }

    def entry(self, entry: LeaderboardEntry) -> Json:
        secrets = grouped(entry.keys, lambda key: key[0])
        keys = [
            f"{_key_name(name)}, key_index {_spans(index for _, index in own)}" for name, own in sorted(secrets.items())
        ]
        return {
            "name": entry.name,
            "method": entry.method_name,
            "detector": entry.values.get("detector"),
            "control": not entry.competes,
            "runs": sorted({self.run_numbers[result.run.name] for result in entry.sources}),
            "counts": sample_sizes([entry]),
            "keys": "; ".join(keys),
            "texts": entry.values.get("generation"),
        }

    def table(self, table: Table) -> Json:
        forms = {"all": table, "main": table.brief()} if table.leaderboards else {}
        return self.card(table.title, table.leaderboards, table.all_entries) | {
            "header": table.header,
            "details": table.details,
            "rows": [list(map(_cell, row)) for row in table.rows],
            "behind": [[self.entries[entry] for entry in own] for own in table.entries],
            "note": f"{table.note} {legend(table)}".strip(),
            "latex": {name: parts(form) for name, form in forms.items()},
        }

    def chart(self, chart: Chart) -> Json:
        series = [
            {name: value for name, value in vars(each).items() if value is not None}
            | {"entries": [self.entries[e] for e in each.entries], "style": plotly_style(*each.style)}
            | ({"band": vars(each.band)} if each.band else {})
            for each in chart.series
        ]
        about: Json = {
            "section": chart.section,
            "x": chart.x,
            "y": chart.y,
            "note": " ".join(chart.notes),
            "series": series,
        }
        about["ticks"] = chart.ticks
        if chart.reference:
            about |= {
                "budgets": chart.budgets,
                "reference": chart.reference,
                "logX": chart.log_x,
                "range": chart.x_range,
            }
        return self.card(chart.title, chart.leaderboards, (e for each in chart.series for e in each.entries)) | about

    def matrices(self) -> Json:
        found = grouped(
            ((m, run) for run in self.runs for m in run.matrices), lambda p: digest([p[0].title, p[0].values])
        )
        shown, cells = [], 0
        for own in found.values():
            matrix, behind = own[0][0], [each for _, run in own for each in self._by_run.get(run.name, ())]
            cells += np.size(matrix.values)
            if cells <= MOST_CELLS:
                values = [[float(f"{value:.3g}") for value in row] for row in matrix.values]
                card = self.card(matrix.title, (each[2] for each in behind), (each[1] for each in behind))
                shown.append(card | {"section": matrix.kind, "values": values, "names": matrix.names})
        scale = colour_limit([own[0][0] for own in found.values()])
        return {"matrices": shown, "colourLimit": scale, "matricesLeftOut": len(found) - len(shown)}

    def generations(self) -> Json:
        labels = ("watermark", "strength", "lookahead", "model", "data", "length", "decoding", "mode", "seed")
        fields = ("id", "prompt", "pieces", "marks", "commit_step", "verdict")
        shown, left_out, tokens = [], 0, 0
        for name, own in self._by_generation.items():
            result = own[0][0]
            lines = [line for line in result.samples if "pieces" in line]
            tokens += sum(len(line["commit_step"]) + len(line["prompt"]) // 10 for line in lines)
            if lines and tokens > MOST_TOKENS:
                left_out += 1
            elif lines:
                title = ", ".join(f"{key}={result.values[key]}" for key in labels if result.values.get(key) is not None)
                card = self.card(title, (each[2] for each in own), (each[1] for each in own))
                shown.append(card | {"name": name, "samples": [{key: e.get(key) for key in fields} for e in lines]})
        return {"generations": shown, "generationsLeftOut": left_out}


def _cell(cell: Cell) -> list[Any]:
    """Its fields, less the trailing ones that are not set."""
    fields = list(cell)
    while len(fields) > 1 and fields[-1] is Cell._field_defaults[Cell._fields[len(fields) - 1]]:
        fields.pop()
    return fields


def _commit(run: Run) -> str:
    provenance = run.results["provenance"]
    if not provenance.get("commit"):
        return f"none; tracemark {provenance.get('versions', {}).get('tracemark', 'of unknown version')}"
    return provenance["commit"] + (", with uncommitted changes" if provenance.get("dirty") else "")


def _key_name(fingerprint: str | None) -> str:
    return f"{fingerprint} (the public benchmark key)" if fingerprint == public_key().fingerprint else str(fingerprint)


def _spans(numbers: Iterable[int]) -> str:
    """Such as `0 to 3, 7`."""
    stretches = grouped(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]).values()
    ends = ((own[0][1], own[-1][1]) for own in stretches)
    return ", ".join(f"{first} to {last}" if first < last else str(first) for first, last in ends)
