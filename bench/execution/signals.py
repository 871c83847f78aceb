"""Stopping on request. Each handler here lasts for one block, since the process may be a user's."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

RESUMES = "Finished work is stored; the same command resumes"
STOPS = (signal.SIGINT, signal.SIGTERM)


class Terminated(SystemExit):
    """To SIGTERM what KeyboardInterrupt is to Ctrl-C. If nothing catches it, the process exits with 143."""

    def __init__(self, *_: object) -> None:
        super().__init__(128 + signal.SIGTERM)

    def __str__(self) -> str:
        return "stopped by SIGTERM"


@contextmanager
def terminable() -> Iterator[None]:
    """SIGTERM unwinds this block, unless the process has its own plans for that signal."""
    ours = _hears_signals() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


class PostponedSignals:
    """Holds Ctrl-C and SIGTERM back until `deliver`, or the end of the block. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self.asked = 0
        handlers = {number: signal.getsignal(number) for number in STOPS if _hears_signals()}
        self._handlers: dict[int, Any] = {number: each for number, each in handlers.items() if each is not None}

    def __enter__(self) -> Self:
        self.listen()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._restore()
        if isinstance(error, SystemExit) and isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None  # Lightning turns it into an exit with 1
        if self.asked and not isinstance(error, KeyboardInterrupt | Terminated):
            signal.raise_signal(self.asked)

    def listen(self) -> None:
        for number in self._handlers:
            signal.signal(number, self._note)

    def deliver(self, number: int) -> None:
        """To the handler that was there before. If that one returns, the work goes on."""
        self.asked = 0
        self._restore()
        signal.raise_signal(number)
        self.listen()

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self.asked == signal.SIGINT:
            self.deliver(number)
        else:
            self.asked = self.asked or number

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)


def _terminate(number: int, frame: FrameType | None) -> None:
    if not isinstance(sys.exception(), Terminated | KeyboardInterrupt):  # a repeat must not cut the tidying short
        raise Terminated


def _hears_signals() -> bool:
    return threading.current_thread() is threading.main_thread()
