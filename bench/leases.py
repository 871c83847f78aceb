"""Which stages the running jobs use. Each job lists its own, beside a lock that the system frees if it is killed."""

import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bench.errors import TracemarkError

FOLDER = ".jobs"


class Lease:
    def __init__(self, root: Path) -> None:
        self.file = root / FOLDER / f"{uuid.uuid4().hex}.stages"
        self.lock = FileLock(self.file.with_suffix(".lock"), thread_local=False)

    def hold(self, stage: str) -> None:
        """Call it before taking the stage's own lock, under which a pruner reads the leases."""
        try:
            if not self.lock.is_locked:
                self.file.parent.mkdir(parents=True, exist_ok=True)
                with suppress(OSError):  # whoever may write to a shared store may lease from it
                    self.file.parent.chmod(self.file.parents[1].stat().st_mode)
                self.lock.acquire()
            with self.file.open("a", encoding="utf-8") as file:
                file.write(f"{stage}\n")
        except OSError as error:
            raise TracemarkError(
                f"cannot use {self.file.parents[1]}: {error.strerror}. Point TRACEMARK_STORE at a writable folder"
            ) from error

    def end(self) -> None:
        self.lock.release()
        _discard(self.file)


def leased(root: Path) -> set[str]:
    """The stages of the jobs that are alive."""
    stages = set()
    for file in (root / FOLDER).glob("*.stages"):
        try:
            with FileLock(file.with_suffix(".lock"), timeout=0):
                _discard(file)
        except (Timeout, PermissionError):  # another user's job may be alive too
            with suppress(FileNotFoundError):
                stages |= set(file.read_text(encoding="utf-8").split())
    return stages


def _discard(file: Path) -> None:
    for each in (file, file.with_suffix(".lock")):
        with suppress(OSError):
            each.unlink()
