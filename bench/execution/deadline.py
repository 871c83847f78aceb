"""A time limit for a library call that has none, or that holds signals back while it waits."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


class Overdue(Exception):
    """The call is left behind. It may still be running, but it does not keep the process alive."""


def within(seconds: float, call: Callable[[], T]) -> T:
    """The call runs on another thread, so this one obeys Ctrl-C and SIGTERM meanwhile."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()  # an executor's threads would be joined at exit
    if not wait([outcome], seconds).done:
        raise Overdue(f"no answer in {seconds:g} s")
    return outcome.result()
