"""`tracemark download`: fetch what `run` would need, on a machine that has a network."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from hydra._internal.utils import get_args_parser
from rich.filesize import decimal

from tracemark.bench.errors import TracemarkError
from tracemark.bench.models.checkpoint import File
from tracemark.commands.run import add_config_dir
from tracemark.evaluators.config.hydra_scope import own_hydra, running
from tracemark.evaluators.config.overrides import screened
from tracemark.evaluators.config.search_path import CONF
from tracemark.evaluators.results.tables import console, print_table
from tracemark.evaluators.runtime.app import is_sweep, refusals
from tracemark.evaluators.runtime.download import Downloads, Item
from tracemark.evaluators.runtime.preflight import composed_jobs

USAGE = """\
usage: tracemark download [-m] [--config-name NAME] [--config-dir DIR] [OVERRIDE...]

Fetch every model and data set that `tracemark run` would need for the same arguments, so that it then runs with no
network. Sizes are listed before any weights are fetched. With dry_run=true, no weights are.
"""
RUN_ONLY = ("cfg", "info", "resolve", "package", "shell_completion", "hydra_help", "experimental_rerun")


def main(arguments: list[str]) -> None:
    flags = get_args_parser().parse_intermixed_args(arguments)
    if flags.help:
        print(USAGE, end="")
        return
    if given := [name for name in RUN_ONLY if getattr(flags, name)]:
        raise TracemarkError(f"--{given[0].replace('_', '-')} is a flag of `tracemark run` alone. Leave it out")
    add_config_dir(flags)
    downloads = Downloads()
    lists_only = _add_jobs(downloads, flags)
    items = downloads.survey()
    if items or not downloads.failures:
        _print_list(items)
    if not lists_only:
        downloads.fetch()
    if downloads.failures:
        *earlier, last = downloads.failures
        for failure in earlier:
            print(f"tracemark: {failure}", file=sys.stderr)
        raise TracemarkError(last)
    print("No weights were fetched, since dry_run=true." if lists_only else "The run now needs no network.")


def _add_jobs(downloads: Downloads, flags: Namespace) -> bool:
    """Returns whether all of them are dry runs."""
    overrides, name, dry = screened(flags.overrides), flags.config_name or "config", True
    with refusals(), own_hydra(Path(__file__).parent / (flags.config_path or CONF)) as hydra:
        swept = flags.multirun or is_sweep(hydra, overrides, name)
        for whole, config in composed_jobs(hydra, overrides, name, swept):
            with running(whole), downloads.going_on():  # in a sweep, the other jobs would still run
                dry &= config.loggable.get("dry_run") is True
                downloads.add_job(config)
    return dry


def _print_list(items: list[Item]) -> None:
    if not items:
        print("Nothing has to be downloaded.")
        return
    rows = [[item.name, item.kind, *_sizes(item.files.values())] for item in items]
    whole, there, missing = _sizes([file for item in items for file in item.files.values()])
    summary = f"In all: {whole}. There already: {there}. To fetch: {missing}."
    print_table(["needed", "kind", "in all", "there already", "to fetch"], rows, summary)
    console().file.flush()


def _sizes(files: Iterable[File]) -> list[str]:
    """Of all the files, of those that are there, and of the rest."""
    files = list(files)
    return [_size(files), *(_size([file for file in files if file.is_there == there]) for there in (True, False))]


def _size(files: list[File]) -> str:
    known = sum(file.size or 0 for file in files)
    if all(file.size is not None for file in files):
        return decimal(known) if files else "nothing"
    return f"size unknown, over {decimal(known)}" if known else "size unknown"
