"""Process-wide choices. They suit a process that we start, and are not a library's to make in its caller's."""

import ctypes
import gc
import io
import logging
import platform
import sys

from tracemark.bench.execution.progress import delay, log
from tracemark.evaluators.runtime.library_logs import quieten_libraries


def prepare_process() -> None:
    gc.set_threshold(100_000)  # at the default, collections take a good part of the time to import torch
    quieten_libraries()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks α must not end a finished job
        sys.stdout.reconfigure(errors="replace")
    delay.set(0)
    logging.raiseExceptions = False  # on a full disk, each line of the log would print a traceback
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
