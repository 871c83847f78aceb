"""A dry run's lines on the terminal: one job's, and a sweep's, in which a stage that jobs share counts once."""

import json
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig
from rich.text import Text

from tracemark.evaluators.results.tables import console, print_table
from tracemark.evaluators.results.wording import lengths_in_words, value_word
from tracemark.evaluators.runtime.folders import PLAN

GIGABYTE = 10**9
Lines = list[dict[str, Any]]


def once(lines: Iterable[dict[str, Any]]) -> Lines:
    return list({line["key"]: line for line in lines}.values())


def totals(lines: Lines) -> dict[str, Any]:
    """Memory is the peak, and the rest are sums. They leave out the `unknown` stages."""
    sums = {
        name: sum(line[name] or 0 for line in lines) for name in ("seconds", "device_seconds", "passes", "disk_bytes")
    }
    peaks = {name: max((line[name] or 0 for line in lines), default=0) for name in ("device_bytes", "host_bytes")}
    counts = {"stages": len(lines), "stored": sum(not line["missing"] for line in lines)}
    return counts | {"unknown": sum(line["seconds"] is None for line in lines)} | sums | peaks


def print_plan(lines: Lines) -> None:
    names = ("stage", "of", "state", "items", "missing")
    worded: Lines = [line | {"of": lengths_in_words(line["of"])} for line in lines]
    rows = [
        [*(value_word(name, e[name]) for name in names), _time(e["seconds"]), _size(e["device_bytes"])] for e in worded
    ]
    print_table(
        ["stage", "for", "state", "items", "not stored", "estimated time", "device memory"], rows, summary(lines)
    )


def summary(lines: Lines) -> str:
    own, basis = totals(lines), "; or ".join(dict.fromkeys(line["basis"] for line in lines))
    text = (
        f"{own['stored']} of {own['stages']} stages are stored. The rest would take about {_time(own['seconds'])}: "
        f"{own['device_seconds'] / 3600:.3g} device-hours, {own['passes']:,.0f} forward passes, at most "
        f"{_size(own['device_bytes'])} on a device and {_size(own['host_bytes'])} on a host, and "
        f"{_size(own['disk_bytes'])} of disk. "
    )
    if own["unknown"]:
        text += f"That leaves out {own['unknown']} stages of unknown cost. "
    if basis:
        text += f"This is an estimate, for {basis}. "
    return text + "Nothing was run."


class SweepTotal(Callback):
    """Prints the sum of a sweep's dry runs, wherever they ran."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        self.earlier = self._plans(config)

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        files = [file for file, written in self._plans(config).items() if self.earlier.get(file) != written]
        if lines := once(line for file in files for line in json.loads(file.read_bytes())):
            console().print(Text(f"\nThe sweep's {len(files)} jobs, with shared stages counted once: {summary(lines)}"))

    def _plans(self, config: DictConfig) -> dict[Path, int]:
        return {file: file.stat().st_mtime_ns for file in Path(config.hydra.sweep.dir).rglob(PLAN)}


def _time(seconds: float | None) -> str:
    return "–" if seconds is None else str(timedelta(seconds=round(seconds)))


def _size(size: float | None) -> str:
    return "–" if not size else f"{size / GIGABYTE:.1f} GB"
