"""The stage store: each costly result lies under a hash of all that decides it."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.process_group import ProcessGroup
from tracemark.bench.execution.progress import log
from tracemark.bench.files import PARTIAL, check_format, reading, remove, write_json, write_text
from tracemark.bench.hashing import digest
from tracemark.bench.plugins.digests import stage_forms
from tracemark.bench.store.batch_files import PATTERN, read_batch, write_batch
from tracemark.bench.store.batch_files import Arrays as Arrays
from tracemark.bench.store.claims import Lease, leased
from tracemark.bench.store.collection import Batches as Batches
from tracemark.bench.store.collection import Compute, collect_across
from tracemark.bench.store.collection import Pending as Pending
from tracemark.bench.store.index import Index

FORMAT_VERSION = 1
LOCK, DESCRIPTION = ".lock", "stage.json"
PATIENCE = 2  # seconds before a wait is announced, for a lock that is held only to read or write a file


class Stage:
    """One folder of the store."""

    def __init__(self, store: "Store", kind: str, identity: Mapping[str, Any]) -> None:
        self.kind, self.group, self.dry = kind, store.group, store.dry
        self.keeps = store.keeps
        self.identity, *former = stage_forms(identity)
        self.path = store.root / kind / digest(self.identity)
        self.served: list[tuple[str, ...]] = []  # the keys of each batch that `collect` took rows from
        self.stand_ins: list[tuple[Stage, Callable[[Arrays], Arrays]]] = []
        """Other stages whose rows can be made into this one's, and how."""
        if self.keeps and any(each != self.identity for each in former):
            with reading(self.path):
                self.path = self._adopted([digest(each) for each in former])

    def _adopted(self, former: list[str]) -> Path:
        """Earlier releases hashed a user's files otherwise. A note leads to their stage, even after an edit."""
        if self.exists:
            return self.path
        note = self.path.with_suffix(".adopted")
        noted = note.read_text(encoding="utf-8", errors="replace").split() if note.exists() else []
        for name in filter(str.isalnum, [*noted, *former]):
            if (self.path.with_name(name) / DESCRIPTION).exists():
                if name not in noted and self.group.leads and not self.dry:
                    write_text(note, name)
                return self.path.with_name(name)
        return self.path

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

    def collect(self, keys: Sequence[str], compute: Compute) -> Arrays:
        """Arrays with one row per key, in order; only the missing rows are computed.

        `compute` takes the indices of the missing keys and yields (indices, arrays) batch by batch.
        It must claim each batch first, as `Workspace.in_batches` does.
        Each of several processes yields its share. A batch is stored as it arrives, so a kill loses at most one.
        """
        return collect_across([self] * len(keys), keys, compute) if keys else {}

    @property
    def exists(self) -> bool:
        return (self.path / DESCRIPTION).exists()

    def stored(self, wanted: Collection[str]) -> Iterator[tuple[list[str], Arrays]]:
        """The batches that hold wanted keys. The folder is listed only if some are left once the index's are read."""
        if not self.dry:
            with self._lock():
                pass
        index, gone = Index(self.path), []
        for name in sorted({file for _, file in index.holders(wanted)}):
            keys, arrays = read_batch(self.path / name, wanted, not self.dry)
            gone += [name] * (not keys)
            yield keys, arrays
        added, known = {}, index.files() if wanted else set()
        for file in sorted(file for file in (self.path.glob(PATTERN) if wanted else ()) if file.name not in known):
            added[file.name], arrays = read_batch(file, wanted, not self.dry)
            yield added[file.name], arrays
        if (added or gone) and not self.dry:
            with self._lock():
                index.change(added, gone)

    def claim(self, keys: Sequence[str]) -> tuple[set[str], Lease]:
        """Those of the keys that nobody has stored or is computing, and the lease that keeps others from them."""
        with self._lock():
            stored = {key for key, file in Index(self.path).holders(keys) if (self.path / file).exists()}
            free, lease = set(keys) - stored - leased(self.path), Lease(self.path)
            lease.hold(*free)
        return free, lease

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


class Store:
    """A folder of stages, shared between runs: TRACEMARK_STORE, or outputs/store."""

    keeps = True

    def __init__(self, root: Path | str | None = None, group: ProcessGroup | None = None, dry: bool = False) -> None:
        self.group, self.dry = group or ProcessGroup(), dry
        self.root = Path(root or os.environ.get("TRACEMARK_STORE") or "outputs/store").expanduser().resolve()
        self.used: dict[str, str] = {}  # each stage's hash and kind
        self.variants: dict[str, str] = {}  # each checkpoint's place in the store, and its name
        self._lease: Lease | None = None

    @contextmanager
    def leased(self) -> Iterator[None]:
        """Within this, no stage that is asked for can be pruned: a job returns to its checkpoints."""
        self._lease = Lease(self.root) if self.group.leads else None
        try:
            yield
        finally:
            if self._lease:
                self._lease.end()
            self._lease = None

    def stage(self, kind: str, identity: Mapping[str, Any]) -> Stage:
        stage = Stage(self, kind, identity)
        self.used[stage.path.name] = kind
        if self._lease:
            self._lease.hold(stage.path.name)
        return stage


class Unstored(Store):
    """For a caller that wants nothing written: every stage is computed, and forgotten."""

    keeps = False
