"""What the subcommands share: their argument errors and their two forms of output."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, NoReturn

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tracemark.bench.errors import TracemarkError

TABLE_ROWS = 1000  # a longer table is printed in parts, so that memory does not grow with it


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
    cells: Callable[[Mapping[str, Any]], Iterable[Any]] = lambda line: line.values(),
) -> None:
    """JSON lines, each as soon as it is known; a table on a terminal."""
    if not sys.stdout.isatty():
        for line in lines:
            with _writing():
                print(json.dumps(line, allow_nan=False), flush=True)
        return
    rest = iter(lines)
    while part := list(islice(rest, TABLE_ROWS)):
        table = Table(box=box.SIMPLE_HEAD)
        for heading in header:
            table.add_column(Text(heading), overflow="fold")
        for line in part:
            table.add_row(*(Text(_shown(cell)) for cell in cells(line)))
        Console().print(table)


@contextmanager
def flushed() -> Iterator[None]:
    """What a command printed is written before it ends, so that a full disk is reported as its error."""
    try:
        yield
    finally:
        if not sys.stdout.closed:
            with _writing():
                sys.stdout.flush()


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        with suppress(OSError):  # or Python would try the same write again as it exits
            sys.stdout.close()
        raise TracemarkError(
            f"cannot write the output: {error.strerror or error}. Free some space, or send it elsewhere"
        ) from error


def _shown(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.5g}"
    return "".join(char if char.isprintable() else "?" for char in str(value))
