"""Figures as the papers print them. They appear only under the papers' names."""

import csv
from functools import cache
from importlib.resources import files

TABLES = {"every_step_table1": "attribution", "dgmark_table1": "watermark", "dgmark_table2": "tasks"}


@cache
def as_printed(table: str) -> tuple[str, list[dict[str, str]]]:
    """Its caption and its rows."""
    caption, *lines = (files("evaluators.results") / f"{table}.csv").read_text(encoding="utf-8").splitlines()
    return caption.removeprefix("# "), list(csv.DictReader(lines))


def published(table: str, key: tuple[str, ...]) -> dict[tuple[str, ...], dict[str, str]]:
    return {tuple(row[name] for name in key): row for row in as_printed(table)[1]}
