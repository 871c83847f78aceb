"""What the subcommands share: their argument errors and their two forms of output."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.errors import TracemarkError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TracemarkError(f"{message}. See `{self.prog} --help`")


def rate(text: str) -> float:
    value = float(text)
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a fraction between 0 and 1")
    return value


def emit(
    lines: Iterable[Mapping[str, Any]],
    header: Sequence[str],
    cells: Callable[[Mapping[str, Any]], Sequence[Any]],
) -> None:
    """JSON lines, each as soon as it is known; a table on a terminal."""
    if not sys.stdout.isatty():
        for line in lines:
            print(json.dumps(line, allow_nan=False))
        return
    table = Table(box=box.SIMPLE_HEAD)
    for heading in header:
        table.add_column(Text(heading), overflow="fold")
    for line in lines:
        table.add_row(*(Text(_shown(cell)) for cell in cells(line)))
    Console().print(table)


def _shown(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.5g}" if isinstance(value, float) else "".join(c if c.isprintable() else "?" for c in str(value))
