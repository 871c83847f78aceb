"""The report as one HTML file, with its data, its scripts and Plotly inside."""

import json
from collections.abc import Iterable, Sequence
from importlib.resources import files

import numpy as np

from tracemark.bench.hashing import digest
from tracemark.bench.watermarks.keys import public_key
from tracemark.evaluators.figures.assets import TOKEN_KEY, asset
from tracemark.evaluators.figures.styles import plotly_style
from tracemark.evaluators.report.load.runs import Run
from tracemark.evaluators.report.rank.entries import LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.rank.titles import label_word
from tracemark.evaluators.report.render.chart_data import SHIFTED, Chart
from tracemark.evaluators.report.render.charts import method_numbers
from tracemark.evaluators.report.render.conclusions import conclusions
from tracemark.evaluators.report.render.figures import colour_limit, figure_stem
from tracemark.evaluators.report.render.glossary import TERMS, entry_terms, leaderboard_terms
from tracemark.evaluators.report.render.latex import PREAMBLE
from tracemark.evaluators.report.render.notes import MOST_NAMED, sizes
from tracemark.evaluators.report.render.page_index import Json, PageIndex
from tracemark.evaluators.report.render.page_samples import generations
from tracemark.evaluators.report.render.page_tables import page_tables
from tracemark.evaluators.report.render.table import Table
from tracemark.evaluators.results.rows import Matrix
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.results.wording import label_title

SCRIPTS = ("elements", "state", "markers", "filters", "tables", "exports", "charts", "samples", "views")
MOST_CELLS = 500_000  # of all heat maps; the runs' folders have the rest
ON_CONFUSION = (
    "Each response is attributed to the candidate with the highest score, which is right for a share of {:.3f}."
)
ON_ACCURACY = " A table's accuracy can differ, because it uses the threshold that was most accurate on {}."


def page(
    runs: Sequence[Run], leaderboards: Sequence[Leaderboard], tables: dict[str, list[Table]], charts: Sequence[Chart]
) -> str:
    from plotly.offline import get_plotlyjs

    def own(name: str) -> str:
        return (files("tracemark.evaluators.report.render") / "assets" / name).read_text(encoding="utf-8")

    index = PageIndex(runs, leaderboards)
    numbers, concluded = method_numbers(list(index.entries)), conclusions(leaderboards).items()
    data = {
        "runs": [{"name": run.name, "command": run.command, "commit": _commit(run)} for run in runs],
        "leaderboards": [_leaderboard(each, index) for each in leaderboards],
        "labels": {name: label_title(name) for each in leaderboards for name in each.labels},
        "entries": [_entry(each, index) for each in index.entries],
        "methods": [[name, plotly_style(number, 0)] for name, number in sorted(numbers.items())],
        "summary": [index.card(each.title, [each], each.entries) | said._asdict() for each, said in concluded],
        **page_tables(tables, index),
        "charts": [_chart(number, chart, index) for number, chart in enumerate(charts, 1)],
        **_matrices(index),
        **generations(index),
        "terms": TERMS,
        "meanings": index.meanings,
        "mostNamed": MOST_NAMED,
        "preamble": PREAMBLE,
    }
    embedded = json.dumps(data, allow_nan=False, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    code = '"use strict";\n' + "\n".join(own(f"{name}.js") for name in SCRIPTS)
    return (
        f"{own('page.html')}<style>{own('page.css')}{asset('tokens.css')}</style>\n"
        f'<template id="colours">{TOKEN_KEY}</template>\n'
        f'<script id="data" type="application/json">{embedded}</script>\n'
        f"<script>{get_plotlyjs()}</script>\n<script>{code}</script>\n"
    )


def _leaderboard(leaderboard: Leaderboard, index: PageIndex) -> Json:
    labels = {name: label_word(name, value) for name, value in leaderboard.labels.items()}
    return {"title": leaderboard.title, "labels": labels, "terms": index.terms(leaderboard_terms(leaderboard))}


def _entry(entry: LeaderboardEntry, index: PageIndex) -> Json:
    secrets = sorted(grouped(entry.keys, lambda key: key[0]).items())
    keys = [f"{_key_name(name)}, key_index {_spans(number for _, number in own)}" for name, own in secrets]
    texts = entry.first.strengths or [entry.first]
    at_budget = (each for each in texts if each.values.get("strength") == entry.first.values.get("strength_below"))
    return {
        "name": entry.name,
        "method": entry.method_name,
        "detector": label_word("detector", entry.values.get("detector")),
        "control": not entry.competes,
        "secondary": entry.secondary,
        "ranked": "rank" in entry.standing,
        "runs": sorted({index.run_numbers[result.run.name] for result in entry.sources}),
        "sizes": sizes(entry),
        "keys": "; ".join(keys),
        "texts": next(at_budget, texts[0]).values.get("generation"),
        "terms": index.terms(entry_terms(entry)),
    }


def _chart(number: int, chart: Chart, index: PageIndex) -> Json:
    series = [
        {name: value for name, value in vars(each).items() if value is not None}
        | {"entries": [index.entries[entry] for entry in each.entries], "style": plotly_style(*each.style)}
        | ({"band": vars(each.band)} if each.band else {})
        for each in chart.series
    ]
    about: Json = {"section": chart.section, "heading": chart.heading, "x": chart.x_label, "y": chart.y_label}
    about |= {"series": series, "notes": list(map(index.note, chart.notes)), "file": figure_stem(number, chart)}
    about |= {"budgets": chart.budgets, "unwatermarked": chart.unwatermarked, "logX": chart.log_x}
    if chart.places:
        about |= {"ticks": chart.named_places, "room": chart.room, "shifted": SHIFTED}
    else:
        about["range"] = chart.x_range
    if chart.section == "roc":
        about["chance"] = chart.chance
    return index.card(chart.title, chart.leaderboards, (e for each in chart.series for e in each.entries)) | about


def _matrices(index: PageIndex) -> Json:
    every = ((matrix, run) for run in index.runs for matrix in run.matrices)
    found, shown, cells = grouped(every, lambda pair: digest([pair[0].title, pair[0].values])), [], 0
    for own in found.values():
        matrix = own[0][0]
        cells += np.size(matrix.values)
        if cells <= MOST_CELLS:
            shown.append(_matrix(matrix, [run for _, run in own], index))
    scale = colour_limit([own[0][0] for own in found.values()])
    return {"matrices": shown, "colourLimit": scale, "matricesLeftOut": len(found) - len(shown)}


def _matrix(matrix: Matrix, runs: Sequence[Run], index: PageIndex) -> Json:
    """A confusion matrix is of the one method that its title names."""
    behind, note = [each for run in runs for each in index.by_run.get(run.name, ())], ""
    if matrix.kind == "confusion":
        named = (each for each in behind if matrix.title.startswith(f"{each.entry.method_name},"))
        behind = [each for each in named if each.entry.values.get("control") != "self"] or behind
        note = ON_CONFUSION.format(np.diagonal(matrix.values).mean())
        if len(matrix.names) == 2:
            is_papers = any(each.entry.values.get("protocol") == "paper" for each in behind)
            note += ON_ACCURACY.format("the test responses" if is_papers else "the calibration prompts")
    card = index.card(matrix.title, (each.leaderboard for each in behind), (each.entry for each in behind))
    values = [[float(f"{value:.3g}") for value in row] for row in matrix.values]
    return card | {"section": matrix.kind, "values": values, "names": matrix.names, "note": note}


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
