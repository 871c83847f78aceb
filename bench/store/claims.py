"""What running processes hold: a job's stages, or a batch's keys. The system frees the claim of a killed one."""

import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tracemark.bench.errors import TracemarkError

FOLDER = ".jobs"


class Claim:
    """A list of names beside a lock, in a store's folder or in a stage's."""

    def __init__(self, place: Path) -> None:
        self.file = place / FOLDER / f"{uuid.uuid4().hex}.stages"
        self.lock = FileLock(self.file.with_suffix(".lock"), thread_local=False)

    def hold(self, *names: str) -> None:
        """Claim a stage before taking its lock, under which a pruner reads the claims; and keys under that lock."""
        try:
            if not self.lock.is_locked:
                self.file.parent.mkdir(parents=True, exist_ok=True)
                with suppress(OSError):  # whoever may write to a shared store may claim from it
                    self.file.parent.chmod(self.file.parents[1].stat().st_mode)
                self.lock.acquire()
            with self.file.open("a", encoding="utf-8") as file:
                file.writelines(f"{name}\n" for name in names)
        except OSError as error:
            raise TracemarkError(
                f"cannot use {self.file.parents[1]}: {error.strerror}. Point TRACEMARK_STORE at a writable folder"
            ) from error

    def end(self) -> None:
        self.lock.release()
        _discard(self.file)


def claimed(place: Path) -> set[str]:
    """The names that living processes hold."""
    names = set()
    for file in (place / FOLDER).glob("*.stages"):
        try:
            with FileLock(file.with_suffix(".lock"), timeout=0):
                _discard(file)
        except (Timeout, PermissionError):  # another user's job may be alive too
            with suppress(FileNotFoundError):
                names |= set(file.read_text(encoding="utf-8").splitlines())
    return names


def _discard(file: Path) -> None:
    for each in (file, file.with_suffix(".lock")):
        with suppress(OSError):
            each.unlink()
