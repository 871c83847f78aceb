"""A stage's folder on disk: its lock, its description, and its batches of rows."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.process_group import ProcessGroup
from tracemark.bench.execution.progress import log
from tracemark.bench.files import PARTIAL, check_format, reading, remove, write_json
from tracemark.bench.store.batch_files import PATTERN, Arrays, read_batch, write_batch
from tracemark.bench.store.claims import Claim, claimed
from tracemark.bench.store.index import Index

FORMAT_VERSION = 1
LOCK, DESCRIPTION = ".lock", "stage.json"
PATIENCE = 2  # seconds before a wait is announced, for a lock that is held only to read or write a file


@dataclass(eq=False)
class StageFolder:
    path: Path
    kind: str
    identity: Any
    group: ProcessGroup
    dry: bool
    keeps: bool
    served: list[tuple[str, ...]] = field(default_factory=list)
    """The keys of each batch that a request took rows from."""
    substitutes: list[tuple["StageFolder", Callable[[Arrays], Arrays]]] = field(default_factory=list)
    """Other stages whose rows can be made into this one's, and how."""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the stage for the whole group. Other jobs wait, and the system frees the lock of a killed holder."""
        if self.dry or not self.keeps or not self.group.leads:
            yield
            return
        with self._lock():
            for leftover in self.path.glob(f"{PARTIAL}*"):
                remove(leftover)
            yield

    @property
    def exists(self) -> bool:
        return (self.path / DESCRIPTION).exists()

    def stored(self, wanted: Collection[str]) -> Iterator[tuple[list[str], Arrays]]:
        """The batches that hold wanted keys. The folder is listed only if some are left once the index's are read."""
        if not self.dry:
            with self._lock():  # which checks the format, and notes the use
                pass
        index, gone = Index(self.path), []
        for name in sorted({file for _, file in index.holders(wanted)}):
            keys, arrays = read_batch(self.path / name, wanted, not self.dry)
            if not keys:
                gone.append(name)
            yield keys, arrays
        added = {}
        if wanted:
            known = index.files()
            for file in sorted(file for file in self.path.glob(PATTERN) if file.name not in known):
                added[file.name], arrays = read_batch(file, wanted, not self.dry)
                yield added[file.name], arrays
        if (added or gone) and not self.dry:
            with self._lock():
                index.change(added, gone)

    def claim(self, keys: Sequence[str]) -> tuple[set[str], Claim]:
        """Those of the keys that nobody has stored or is computing, and the claim that keeps others from them."""
        with self._lock():
            stored = {key for key, file in Index(self.path).holders(keys) if (self.path / file).exists()}
            free, claim = set(keys) - stored - claimed(self.path), Claim(self.path)
            claim.hold(*free)
        return free, claim

    def put(self, keys: list[str], arrays: Arrays) -> None:
        with self._lock():  # so that any partial file which a lock's holder sees is a dead job's
            Index(self.path).change({write_batch(self.path, keys, arrays): keys})

    @contextmanager
    def _lock(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / LOCK)
            try:
                lock.acquire(timeout=0 if self.kind == "train" else PATIENCE)
            except Timeout:
                log.info("Waiting for another job that holds %s", self.path)
                lock.acquire()
        except OSError as error:
            raise TracemarkError(
                f"cannot use {self.path}: {error.strerror}. Point TRACEMARK_STORE at a writable folder"
            ) from error
        try:
            with reading(self.path / DESCRIPTION):
                self._describe()
            yield
        finally:
            lock.release()

    def _describe(self) -> None:
        file = self.path / DESCRIPTION
        try:
            check_format(json.loads(file.read_bytes())["format_version"], FORMAT_VERSION, file)
            with suppress(OSError):  # in a shared store the file may be someone else's
                file.touch()  # its time is the stage's last use
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            write_json(file, {"format_version": FORMAT_VERSION, "kind": self.kind, "identity": self.identity})
