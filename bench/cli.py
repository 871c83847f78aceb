"""The `tracemark` command. Its subcommands are entry points, so `bench` imports no evaluator."""

import ctypes
import gc
import io
import logging
import os
import platform
import sys
import warnings
from importlib.metadata import entry_points

from bench.errors import TracemarkError
from bench.progress import log

USAGE = """\
usage: tracemark COMMAND ...

  run [-m] [OVERRIDE...]                     run an experiment, or with -m a sweep
  detect FILE [--run DIR] [OVERRIDE...]      test texts for a watermark
  attribute FILE --reference NAME=FILE...    name the model behind each trajectory
  report DIR...                              leaderboards, charts and tables from runs
  check [OVERRIDE...]                        test a method of your own
  store [list | prune ...]                   show or delete stored stages
  leaderboard --entity NAME                  save leaderboard views in a W&B project

`tracemark COMMAND --help` says more.
"""
QUIET = {
    "TRANSFORMERS_VERBOSITY": "error",
    "DATASETS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "WANDB_SILENT": "true",
    "WANDB_ERROR_REPORTING": "false",
}


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    commands = {point.name: point for point in entry_points(group="tracemark.commands")}
    if not arguments or arguments[0] in ("-h", "--help"):
        print(USAGE, end="")
        return 0
    try:
        if arguments[0] not in commands:
            raise TracemarkError(f"no command '{arguments[0]}'. Choose from {', '.join(sorted(commands))}")
        prepare_process()
        commands[arguments[0]].load()(arguments[1:])
    except TracemarkError as error:
        print(f"tracemark: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("tracemark: interrupted. Finished work is stored; the same command resumes", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def prepare_process() -> None:
    """Process-wide choices, which suit a command but are not a library's to make."""
    gc.set_threshold(100_000)  # at the default, collections take a good part of the time to import torch
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks α must not end a finished job
        sys.stdout.reconfigure(errors="replace")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    if not log.handlers:
        log.addHandler(logging.StreamHandler(_Stderr()))
        log.setLevel(logging.INFO)
    if platform.libc_ver()[0] == "glibc":
        # Each step frees and takes again the same large buffers. Kept on the heap, they are
        # not unmapped and faulted in anew every time.
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 1 << 27)


class _Stderr:
    """Whatever sys.stderr is when a message is written."""

    def write(self, text: str) -> int:
        return sys.stderr.write(text)
