"""Rows as CSV, as Markdown and on the terminal."""

import re
import textwrap
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tracemark.bench.files import atomic
from tracemark.evaluators.results.catalogue import (
    HEADLINES,
    RATES_OF_SCORES,
    Catalogue,
    Declared,
    number_format,
    present,
)
from tracemark.evaluators.results.wording import label_title, value_word
from tracemark.evaluators.stats.score_metrics import CALIBRATED

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Rows = Sequence[Mapping[str, Any]]
LABELS = (
    "budget",
    "budget_on",
    "model",
    "data",
    "timed",
    "length",
    "scenario",
    "protocol",
    "drift",
    "confidence_digits",
    "confidence_noise",
    "feature",
    "attribution",
    "access",
    "control",
    "effects",
    "pooled",
    "outsider",
    "source",
    "watermark",
    "strength",
    "message_bits",
    "choice",
    "within",
    "chosen_for",
    "lookahead",
    "decoding",
    "sampler",
    "temperature",
    "top_k",
    "mode",
    "attack",
    "amount",
    "forger",
    "n_seen",
    "detector",
    "negatives",
    "step",
)
ABSENCE_MATTERS = {
    "drift",
    "confidence_digits",
    "confidence_noise",
    "feature",
    "control",
    "pooled",
    "outsider",
    "strength",
    "message_bits",
    "top_k",
}
KEPT_WHEN_NARROW = ("task_accuracy", "auc", "tpr_at_5pct", "accepted", "ppl", "speedup")  # results.csv has them all
LABEL_WIDTH, METRIC_WIDTH, TITLE_WIDTH = 28, 17, 21
PUBLIC_KEY = "Measured under the public benchmark key."
ON_INTERVALS = "Brackets are 95% intervals. A dash means that a figure does not apply, or has too few samples."
ON_RATES = (
    "n counts positives + negatives. TPR at 1% is the true-positive rate at a threshold that is set for a "
    "false-positive rate (FPR) of 1%."
)


def with_calibrated(row: Mapping[str, Any]) -> dict[str, Any]:
    """Where a row's own thresholds come from calibration data, its rates are the calibrated ones."""
    if row.get("threshold_source") != "calibration":
        return dict(row)
    rates = (name for name in row if name.startswith(("tpr_at", "fpr_at", "unbounded")))
    return {**row, **{CALIBRATED + name: row[name] for name in rates}}


def comparable(rows: Rows, metric: str) -> str:
    """The name under which these rows hold that metric at one kind of threshold: a nominal FPR is no measured one."""
    sources = {row.get("threshold_source") for row in rows if row.get(metric) is not None}
    mixed = sources >= {"exact", "calibration"}
    return CALIBRATED + metric if mixed and CALIBRATED + metric in RATES_OF_SCORES else metric


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def write_csv(path: Path, rows: Rows) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import pandas as pd

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    with atomic(path) as scratch:
        frame = pd.DataFrame([{inert(name): inert(value) for name, value in row.items()} for row in rows], dtype=object)
        frame.to_csv(scratch, index=False)


def with_interval(row: Mapping[str, Any], name: str, digits: int | None = None, like: str | None = None) -> str:
    """`like` is the metric whose digits it takes, as a difference takes those of the metric that it is in."""
    if row.get(name) is None:
        return "–"
    value, low, high = row[name], row.get(f"{name}_lo"), row.get(f"{name}_hi")
    form = f".{digits}f" if digits else number_format(like or name, value, low, high)
    upper = "∞" if high is None else f"{high:{form}}"
    return f"{value:{form}}" if low is None else f"{value:{form}} [{low:{form}}, {upper}]"


def counts(row: Mapping[str, Any]) -> str:
    if "n_problems" in row:
        return str(row["n_problems"])
    if "n_positive" in row:
        return f"{row['n_positive']}+{row['n_negative']}"
    return str(row.get("n_texts", row.get("n_examples", "")))


def unscored(row: Mapping[str, Any]) -> str | None:
    """What became of its unscored test texts, if it has any."""
    if "n_unscored_negative" not in row:
        return None
    negatives = row["n_unscored_negative"]
    positives = row["n_unscored"] - negatives
    fate = "count as false positives" if row["unscored_negatives"] == "flagged" else "are left out"
    said = []
    if positives:
        said.append(f"{positives} of {row['n_positive']} positives, which count as missed")
    if negatives:
        said.append(f"{negatives} of {row['n_negative']} negatives, which {fate}")
    return "; ".join(said) or None


def plain(text: str) -> str:
    """For Markdown, with the characters that would become markup escaped."""
    return re.sub(r"[\\`*<>|&]|\](?=\()|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))


def markdown(
    title: str,
    paragraphs: Sequence[str],
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    bold: Container[tuple[int, int]] = (),
) -> str:
    """A titled table. `bold` holds cells, by row and column."""
    body = [
        [f"**{plain(text)}**" if (down, across) in bold else plain(text) for across, text in enumerate(row)]
        for down, row in enumerate(rows)
    ]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in (list(map(plain, header)), ["---"] * len(header), *body))
    return "\n\n".join([f"### {plain(title)}", *map(plain, paragraphs), lines]) + "\n"


def console() -> Console:
    screen = Console(highlight=False)
    return screen if screen.is_terminal else Console(highlight=False, width=240)


def print_rows(rows: Rows, declared: Declared | None = None) -> None:
    """One table per experiment. Labels that all its rows share go into the title."""
    screen, catalogue = console(), Catalogue(declared or {})
    for experiment, own in grouped(rows, lambda row: row["experiment"]).items():
        used = present(LABELS, own)
        levels = {name: {row.get(name) for row in own} for name in used}
        for name in levels.keys() - ABSENCE_MATTERS:
            levels[name].discard(None)
        varying = [name for name in used if len(levels[name]) > 1]
        shared = [f"{label_title(name)}: {value_word(name, *levels[name])}" for name in used if name not in varying]
        screen.print(Text(f"\nExperiment {experiment}" + (f" ({', '.join(shared)})" if shared else ""), style="bold"))
        notices = list(dict.fromkeys(row["notice"] for row in own if row.get("notice")))
        for table in _fitted(screen, own, varying, notices, catalogue):
            screen.print(table)
        for number, notice in enumerate(notices, 1):
            screen.print(Text(f"!{number} {notice}", style="yellow"))
        for note in dict.fromkeys(row["note"] for row in own if row.get("note")):
            screen.print(Text(f"Note: {note}"))
        for fate in dict.fromkeys(filter(None, map(unscored, own))):
            screen.print(Text(f"Unscored: {fate}"))
        for why in dict.fromkeys(row["unbounded"] for row in own if row.get("unbounded")):
            screen.print(Text(f"Too few negatives: {why}"))
    if any(row["experiment"] != "speed" for row in rows):
        screen.print(Text(f"\n{ON_INTERVALS}", style="dim"))
    if any("n_positive" in row for row in rows):
        screen.print(Text(ON_RATES, style="dim"))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], closing: str) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in header:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console().print(table, Text(f"\n{closing}"))


def _fitted(screen: Console, rows: Rows, varying: list[str], notices: list[str], catalogue: Catalogue) -> list[Table]:
    """A narrow screen loses some of our metrics. Those that the run added follow in tables of their own."""
    labels = [[value_word(name, row.get(name)) for name in varying] for row in rows]
    ours, added = present(HEADLINES, rows), catalogue.added_in(rows)

    def titled(names: Iterable[str]) -> dict[str, str]:
        return {name: catalogue.titles[name] for name in names}

    table = _table(rows, list(map(label_title, varying)), labels, titled(ours + added), notices, " ")
    if screen.measure(table, options=screen.options.update_width(999)).maximum <= screen.width:
        return [table]
    room = max(1, (screen.width - LABEL_WIDTH) // METRIC_WIDTH)
    kept = sorted(ours, key=lambda name: name not in KEPT_WHEN_NARROW)[:room]
    parts = [[name for name in ours if name in kept], *(added[at : at + room] for at in range(0, len(added), room))]
    joined = [[" ".join(filter(None, each))] for each in labels]
    return [_table(rows, [""], joined, titled(part), notices, "\n") for part in parts]


def _table(
    rows: Rows, headings: list[str], labels: list[list[str]], metrics: dict[str, str], notices: list[str], gap: str
) -> Table:
    """A row's count is followed by the number of its notice. `gap` goes between a value and its interval."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for heading in ("n", *metrics.values()):
        table.add_column(Text(textwrap.fill(heading, TITLE_WIDTH)), no_wrap=True)
    for row, own in zip(rows, labels, strict=True):
        cells = (with_interval(row, name).replace(" ", gap, 1) for name in metrics)
        flag = f"{gap}!{notices.index(row['notice']) + 1}" if row.get("notice") else ""
        table.add_row(*map(Text, (*own, counts(row) + flag, *cells)))
    return table
