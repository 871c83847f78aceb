"""Progress and notices, both on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from tqdm.auto import tqdm

log = logging.getLogger("tracemark")
_shown = ContextVar("progress bars are shown", default=True)
_in_call = ContextVar("a public call is under way", default=False)
delay = ContextVar("seconds before a bar appears", default=1.0)  # so that a quick call prints nothing


@cache
def notice(message: str) -> None:
    """A warning that is given once in a call, however many of a study's conditions would give it."""
    log.warning("%s", message)


@contextmanager
def own_notices() -> Iterator[None]:
    """Decorates a public call, so that it gives its notices even if an earlier call gave the same."""
    if not _in_call.get():
        notice.cache_clear()
    token = _in_call.set(True)
    try:
        yield
    finally:
        _in_call.reset(token)


@contextmanager
def notices_hidden() -> Iterator[None]:
    def wanted(record: logging.LogRecord) -> bool:
        return record.funcName != notice.__name__

    log.addFilter(wanted)
    try:
        yield
    finally:
        log.removeFilter(wanted)
        notice.cache_clear()


@contextmanager
def warnings_hidden() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def bars_hidden() -> Iterator[None]:
    token = _shown.set(False)
    try:
        yield
    finally:
        _shown.reset(token)


def progress(label: str, total: int, done: int = 0, unit: str = "it", shown: bool = True) -> tqdm:
    """A bar with the time left, in a terminal or a notebook. A log file gets a line a minute, and one at the end."""
    options: dict[str, Any] = {
        "desc": label,
        "total": total,
        "initial": done,
        "unit": unit,
        "disable": not (shown and _shown.get()),
        "smoothing": 0,
        "delay": delay.get(),
    }
    counted = "{n:.0f}/{total} {unit}, {remaining} left{postfix}"
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        bar_format = "{desc}: {percentage:3.0f}%|{bar}| " + counted
        return tqdm(**options, mininterval=0.2, dynamic_ncols=True, bar_format=bar_format)
    return tqdm(**options, mininterval=60, maxinterval=60, file=_Lines(), position=0, bar_format="{desc}: " + counted)


class _Lines:
    """Turns a bar's redrawings into plain lines."""

    def __init__(self) -> None:
        self.last = ""

    def write(self, text: str) -> None:
        line = text.strip().replace(", 00:00 left", "")
        if line and line != self.last and "? left" not in line:  # nothing is done yet
            self.last = line
            print(line, file=sys.stderr, flush=True)
