"""Errors for downloads that failed. On a machine without a network, the error names the command to run."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.execution.deadline import Overdue, within

PATIENCE = 10  # seconds. The client's own calls wait for as long as a firewall drops their packets
_arguments = ContextVar[Sequence[str] | None]("those of the download that this call needs", default=None)


class Unavailable(TracemarkError):
    """A model or data set that is not in the cache, and could not be fetched."""


class Offline(Unavailable):
    """The cause is that nothing answered."""

    def __init__(self, cause: str, command: str) -> None:
        super().__init__(cause, command)  # so that it comes back whole from another process
        self.cause, self.command = cause, command

    def __str__(self) -> str:
        return f"{self.cause}. On a machine that has a network and shares this one's HF_HOME, run: {self.command}"


def download_command(arguments: Sequence[str]) -> str:
    return shlex.join(["tracemark", "download", *arguments])


@contextmanager
def fetched_by(arguments: Sequence[str]) -> Iterator[None]:
    """Within this, an `Offline` names `tracemark download` with these arguments. The outermost use counts."""
    if _arguments.get() is not None:
        yield
        return
    token = _arguments.set(arguments)
    try:
        yield
    except Offline as error:  # a sweep's job in another process knows only its own overrides
        error.command = download_command(arguments)
        raise
    finally:
        _arguments.reset(token)


def offline(cause: str, error: BaseException, arguments: Sequence[str]) -> Offline:
    """`arguments` fetch this one thing. They serve outside a job, where no overrides are known."""
    from huggingface_hub.errors import OfflineModeIsEnabled

    reason = "HF_HUB_OFFLINE is set" if isinstance(error, OfflineModeIsEnabled) else first_line(error)
    known = _arguments.get()
    return Offline(f"{cause} ({reason})", download_command(arguments if known is None else known))


def in_time(request: Callable[[], Any]) -> Any:
    """A request's own timeout leaves out the look-up of a host, and starts again for each of its addresses."""
    try:
        return within(PATIENCE, request)
    except Overdue as error:
        raise TimeoutError(str(error)) from None


def ask_hub(repo: str, revision: str | None, kind: str, arguments: Sequence[str]) -> Any:
    """The hub's record of a `model` or `dataset`. Every download starts here, so that a missing network shows soon."""
    from huggingface_hub import HfApi
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    try:
        return in_time(partial(HfApi().repo_info, repo, revision=revision, repo_type=kind, timeout=PATIENCE))
    except (HfHubHTTPError, HFValidationError) as error:
        raise refused(repo, revision, kind, error) from error
    except Exception as error:  # those of the client and of its HTTP library share no base class
        state = "is neither a folder nor downloaded" if kind == "model" else "is not downloaded"
        raise offline(f"{repo} {state}, and the hub cannot be reached", error, arguments) from error


def refused(repo: str, revision: str | None, kind: str, error: BaseException) -> Unavailable:
    """The hub answered, but not with the files."""
    from huggingface_hub import constants, errors

    is_model = kind == "model"
    if isinstance(error, errors.GatedRepoError):
        page = f"{constants.ENDPOINT}/{'' if is_model else 'datasets/'}{repo}"
        return Unavailable(f"{repo} is gated. Ask for access at {page}, then run `hf auth login` or set HF_TOKEN")
    if isinstance(error, errors.RevisionNotFoundError):
        return Unavailable(f"{repo} has no revision {revision}. Name one of its branches, tags or commits")
    if not is_model:
        return Unavailable(f"cannot load {repo}: {first_line(error)}. Set TRACEMARK_DATA to a local copy")
    if isinstance(error, errors.RepositoryNotFoundError):
        return Unavailable(
            f"{repo} is not a folder, and the hub has no such model. "
            "Check the name; for a private one, run `hf auth login` or set HF_TOKEN"
        )
    return Unavailable(
        f"{repo} is not a folder, and the hub did not supply it ({first_line(error)}). "
        "Check the name, or download the model and give its folder. Studies run on small models with scale=cpu"
    )
