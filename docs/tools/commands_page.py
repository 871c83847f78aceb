"""reference/commands.md: every command, with the flags that its parser takes."""

import argparse
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from unittest import mock

from hydra._internal.utils import get_args_parser

from docs.tools.markdown import code, page, prose, table
from tracemark.cli import COMMANDS, USAGE
from tracemark.commands.output import Parser

OPENING = "An OVERRIDE is `GROUP=OPTION` or `KEY=VALUE`, from the [configuration](config.md)."
HYDRA_APPS = ("run", "download")
"""These have Hydra's parser, and a usage text of their own."""
NOT_SHOWN = ("help", "version", "experimental_rerun", "shell_completion")


def commands_page() -> str:
    summaries = dict(re.findall(r"(?m)^  (\w+) .*?  +(.*)", USAGE))
    rows = [[f"[`{name}`](#tracemark-{name})", prose(summaries.get(name, ""))] for name in COMMANDS]
    parts = [OPENING, table(["Command", "Is for"], rows)]
    for name in COMMANDS:
        parts += [f"## `tracemark {name}`", *(_hydra_app(name) if name in HYDRA_APPS else _command(name))]
    return page("Commands", "the parsers in tracemark/commands/", parts)


def _hydra_app(name: str) -> Iterator[str]:
    usage, _, about = import_module(f"tracemark.commands.{name}").USAGE.partition("\n\n")
    yield f"```text\n{usage.removeprefix('usage: ')}\n```"
    yield prose(about.strip())
    if name == "run":
        yield _flags([action for action in get_args_parser()._actions if action.option_strings])


def _command(name: str) -> Iterator[str]:
    parser = _parser(name)
    arguments = [_spelling(action) for action in parser._actions if not action.option_strings]
    flags = ["[FLAG...]"] if any(action.option_strings for action in parser._actions[1:]) else []
    yield f"```text\n{' '.join([parser.prog, *arguments, *flags])}\n```"
    yield prose(parser.description or "")
    yield _flags(parser._actions)
    yield parser.epilog or ""


def _parser(name: str) -> Parser:
    """The one that answers `--help`."""
    with mock.patch.object(Parser, "print_help", autospec=True) as print_help, suppress(SystemExit):
        import_module(f"tracemark.commands.{name}").main(["--help"])
    return print_help.call_args.args[0]


def _flags(actions: list[argparse.Action]) -> str:
    rows = [[code(_spelling(action)), prose(_help(action))] for action in actions if action.dest not in NOT_SHOWN]
    return table(["Argument", "Is"], rows)


def _spelling(action: argparse.Action) -> str:
    value = str(action.metavar or action.dest.upper())
    forms: dict[object, str] = {0: "", "?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}
    return f"{', '.join(action.option_strings)} {forms.get(action.nargs, value)}".strip()


def _help(action: argparse.Action) -> str:
    parts = [(action.help or "").partition("\n")[0] % vars(action)]
    if action.choices and "|" not in parts[0]:  # Hydra lists its own
        parts.append("one of " + ", ".join(map(code, action.choices)))
        if action.default is not None:
            parts.append(f"default: {code(action.default)}")
    return "; ".join(filter(None, parts))
