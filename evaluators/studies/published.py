"""Figures as the papers print them. They appear only under the papers' names."""

import csv
from functools import cache
from importlib.resources import files


@cache
def published(table: str, key: tuple[str, ...]) -> dict[tuple[str, ...], dict[str, str]]:
    lines = (files("evaluators.studies") / f"{table}.csv").read_text(encoding="utf-8").splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return {tuple(row[name] for name in key): row for row in rows}
