"""The `tracemark` command. Each subcommand is a module of `tracemark.commands`, imported only when it is called."""

import os
import sys
from importlib import import_module

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.signals import RESUMES, Terminated, terminable
from tracemark.evaluators.runtime.process import prepare_process

COMMANDS = ("attribute", "check", "detect", "device", "download", "leaderboard", "report", "run", "store", "table")
USAGE = """\
usage: tracemark COMMAND ...

  run [-m] [OVERRIDE...]                     run an experiment, or with -m a sweep
  download [-m] [OVERRIDE...]                fetch what that run needs, so that it runs offline
  detect FILE [--run DIR] [OVERRIDE...]      test texts for a watermark
  attribute FILE --reference NAME=FILE...    name the model that produced each trajectory
  report DIR...                              leaderboards, charts and tables from runs
  table DIR... [--across attack]             a table for a paper, in LaTeX
  check [OVERRIDE...]                        test a method of your own
  device [DEVICE]                            check and time a GPU before a long study
  store [list | prune ...]                   list or delete the results that runs reuse
  leaderboard --entity NAME                  save leaderboard views in a W&B project

An OVERRIDE is a setting, written KEY=VALUE. `tracemark COMMAND --help` says more.
"""


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or arguments[0] in ("-h", "--help"):
        print(USAGE, end="")
        return 0
    try:
        if arguments[0] not in COMMANDS:
            raise TracemarkError(f"no command '{arguments[0]}'. Choose from {', '.join(COMMANDS)}")
        prepare_process()
        from tracemark.bench.execution.progress import own_notices
        from tracemark.commands.output import flushed

        with terminable(), flushed(), own_notices():
            _screen(arguments[1:])
            import_module(f"tracemark.commands.{arguments[0]}").main(arguments[1:])
    except TracemarkError as error:
        print(f"tracemark: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"tracemark: interrupted. {RESUMES}", file=sys.stderr)
        return 130
    except Terminated as stop:
        print(f"tracemark: {stop}. {RESUMES}", file=sys.stderr)
        return 143
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _screen(arguments: list[str]) -> None:
    """Before a parser can repeat a flag that it does not know, such as --key=SECRET."""
    from tracemark.evaluators.config.overrides import refuse_secret
    from tracemark.evaluators.config.unused_keys import check_environment

    check_environment()
    for flag in (each for each in arguments if each.startswith("-")):
        refuse_secret(flag)
