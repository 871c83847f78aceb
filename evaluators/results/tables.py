"""Rows as CSV, as Markdown and on the terminal, and the titles of their metrics."""

import re
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tracemark.bench.files import atomic
from tracemark.evaluators.stats.score_metrics import CALIBRATED

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Rows = Sequence[Mapping[str, Any]]
LABELS = (
    "budget",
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
    "top_k",
}
HEADLINES = {
    "task_accuracy": "task accuracy",
    "task_accuracy_change": "change",
    "auc": "AUC",
    "accuracy": "accuracy",
    "tpr_at_5pct": "TPR at 5%",
    "tpr_at_1pct": "TPR at 1%",
    "fpr_at_1pct": "FPR reached",
    "accepted": "accepted at z > 4",
    "genuine_accepted": "genuine at z > 4",
    "accepted_at_1pct": "accepted at 1%",
    "ppl_ratio": "perplexity ratio",
    "val/ppl_ratio": "val perplexity ratio",
    "val/bigram_change": "val change in bigrams",
    "ppl": "perplexity",
    "distinct_bigrams": "distinct bigrams",
    "meaning_kept": "meaning kept",
    "recovery": "rule recovered (AUC)",
    "worst_key_fpr": "worst key's FPR",
    "tokens_per_second": "tokens/s",
    "speedup": "× plain loop",
    "time_over_base": "time × its base",
    "share_of_floor": "share of floor",
    "peak_mb": "peak MB",
    "train_loss": "train loss",
    "val/loss": "val loss",
}
KEPT_WHEN_NARROW = ("task_accuracy", "auc", "tpr_at_5pct", "accepted", "ppl", "speedup")  # results.csv has them all
DIGITS = {"ppl": 1, "tokens_per_second": 1, "speedup": 2, "peak_mb": 0, "commit_steps": 1, "tokens_per_step": 2}
DIGITS |= {"ppl_ratio": 2, "tokens_for_90": 0}
LABEL_WIDTH, METRIC_WIDTH = 28, 17
TITLES = HEADLINES | {"tpr_at_10pct": "TPR at 10%", "tpr_at_0p1pct": "TPR at 0.1%", "tpr_at_0p01pct": "TPR at 0.01%"}
TITLES |= {CALIBRATED + name: f"{title}, calibrated" for name, title in TITLES.items() if "pr_at_" in name}
PUBLIC_KEY = "Measured under the public benchmark key."


def with_calibrated(row: Mapping[str, Any]) -> dict[str, Any]:
    """Where a row's own thresholds come from calibration data, its rates are the calibrated ones."""
    if row.get("threshold_source") != "calibration":
        return dict(row)
    rates = (name for name in row if name.startswith(("tpr_at", "fpr_at", "unbounded")))
    return {**row, **{CALIBRATED + name: row[name] for name in rates}}


def comparable(rows: Rows, metric: str) -> str:
    """The name under which these rows hold that metric at one kind of threshold: a nominal FPR is no measured one."""
    sources = {row.get("threshold_source") for row in rows if row.get(metric) is not None}
    return CALIBRATED + metric if metric.startswith("tpr_at") and sources >= {"exact", "calibration"} else metric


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
        frame = pd.DataFrame([{name: inert(value) for name, value in row.items()} for row in rows], dtype=object)
        frame.to_csv(scratch, index=False)


def with_interval(row: Mapping[str, Any], name: str, digits: int | None = None) -> str:
    if row.get(name) is None:
        return "–"
    digits = digits or DIGITS.get(name.removeprefix("val/").removeprefix(CALIBRATED), 3)
    value = f"{row[name]:.{digits}f}"
    low, high = row.get(f"{name}_lo"), row.get(f"{name}_hi")
    upper = "∞" if high is None else f"{high:.{digits}f}"
    return value if low is None else f"{value} [{low:.{digits}f}, {upper}]"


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


def print_rows(rows: Rows) -> None:
    """One table per experiment. Labels that all its rows share go into the title."""
    screen = console()
    for experiment, own in grouped(rows, lambda row: row["experiment"]).items():
        present = [name for name in LABELS if any(row.get(name) is not None for row in own)]
        levels = {name: {row.get(name) for row in own} for name in present}
        for name in levels.keys() - ABSENCE_MATTERS:
            levels[name].discard(None)
        varying = [name for name in present if len(levels[name]) > 1]
        metrics = [name for name in HEADLINES if any(row.get(name) is not None for row in own)]
        title = ", ".join(f"{name}={levels[name].pop()}" for name in present if name not in varying)
        screen.print(Text(f"\n{experiment}: {title}", style="bold"))
        labels = [["" if row.get(name) is None else str(row[name]) for name in varying] for row in own]
        notices = list(dict.fromkeys(row["notice"] for row in own if row.get("notice")))
        table = _table(own, varying, labels, metrics, notices, " ")
        if screen.measure(table, options=screen.options.update_width(999)).maximum > screen.width:
            room = max(1, (screen.width - LABEL_WIDTH) // METRIC_WIDTH)
            kept = sorted(metrics, key=lambda name: name not in KEPT_WHEN_NARROW)[:room]
            joined = [[" ".join(filter(None, each))] for each in labels]
            table = _table(own, [""], joined, [name for name in metrics if name in kept], notices, "\n")
        screen.print(table)
        for number, notice in enumerate(notices, 1):
            screen.print(Text(f"!{number} {notice}", style="yellow"))
        for note in dict.fromkeys(row["note"] for row in own if row.get("note")):
            screen.print(Text(f"Note: {note}"))
        for fate in dict.fromkeys(filter(None, map(unscored, own))):
            screen.print(Text(f"Unscored: {fate}"))
        for why in dict.fromkeys(row["unbounded"] for row in own if row.get("unbounded")):
            screen.print(Text(f"Unbounded: {why}"))
    if any(row["experiment"] != "speed" for row in rows):
        screen.print(Text("\nBrackets are 95% intervals; – is what the sample cannot support.", style="dim"))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], closing: str) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in header:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console().print(table, Text(f"\n{closing}"))


def _table(
    rows: Rows, headings: list[str], labels: list[list[str]], metrics: list[str], notices: list[str], gap: str
) -> Table:
    """A row's count is followed by the number of its notice. `gap` goes between a value and its interval."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for heading in ("n", *(HEADLINES[name] for name in metrics)):
        table.add_column(heading, no_wrap=True)
    for row, own in zip(rows, labels, strict=True):
        cells = (with_interval(row, name).replace(" ", gap, 1) for name in metrics)
        flag = f"{gap}!{notices.index(row['notice']) + 1}" if row.get("notice") else ""
        table.add_row(*map(Text, (*own, counts(row) + flag, *cells)))
    return table
