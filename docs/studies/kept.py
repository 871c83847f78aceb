"""The studies' kept rows, and the figures that they give."""

import json
import math
from collections.abc import Sequence
from dataclasses import astuple
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from tracemark.evaluators.stats.intervals import Estimate, clopper_pearson

HERE = Path(__file__).parent
Row = dict[str, Any]


@cache
def rows_of(study: str) -> list[Row]:
    """Each with its job's commit and overrides, which its own fields beat."""
    rows = []
    for run in json.loads((HERE / f"{study}.json").read_bytes()):
        given = (each.partition("=") for each in run["overrides"])
        settings = {key: yaml.safe_load(value) for key, _, value in given}
        rows += [settings | {"commit": run["commit"]} | row for row in run["rows"]]
    return rows


def matching(rows: list[Row], name: str, **wanted: Any) -> list[Row]:
    """Those with the field `name` and the wanted values, where None means absent."""
    return [row for row in rows if name in row and all(row.get(key) == value for key, value in wanted.items())]


def over_replicates(rows: list[Row], name: str) -> Estimate:
    """One figure from the rows of several seeds, each with its own keys and random draw of prompts.

    Every text has its own key, so TPRs are pooled as counts. Any other figure is the mean, of logarithms
    for a ratio, with the distances to the bounds added in quadrature.
    """
    replicates = list({row["seed"]: row for row in rows}.values())
    if len({(row["seed"], row[name]) for row in rows}) > len(replicates):
        raise ValueError(f"{name} has several values for one seed")
    if name.startswith("tpr"):
        texts = sum(row["n_positive"] for row in replicates)
        return clopper_pearson(sum(round(row[name] * row["n_positive"]) for row in replicates) / texts, texts)
    figures = [[row[name + end] for end in ("", "_lo", "_hi")] for row in replicates]
    if name.endswith("_ratio"):
        return Estimate(*map(math.exp, astuple(_mean([Estimate(*map(math.log, each)) for each in figures]))))
    return _mean([Estimate(*each) for each in figures])


def _mean(parts: Sequence[Estimate]) -> Estimate:
    value = sum(part.value for part in parts) / len(parts)
    down = math.hypot(*(part.down for part in parts)) / len(parts)
    up = math.hypot(*(part.up for part in parts)) / len(parts)
    return Estimate(value, value - down, value + up)
