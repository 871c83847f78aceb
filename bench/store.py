"""The stage store: each costly result lies under a hash of all that decides it."""

import json
import os
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from bench.errors import TracemarkError
from bench.files import PARTIAL, check_format, remove, write_arrays, write_json
from bench.hashing import digest
from bench.progress import log

FORMAT_VERSION = 1
Arrays = dict[str, np.ndarray]
Batches = Iterable[tuple[Sequence[int], Arrays]]
UNREADABLE = (zipfile.BadZipFile, EOFError, KeyError, ValueError, NotImplementedError, OSError)


class Stage:
    """One folder of the store."""

    def __init__(self, root: Path, kind: str, identity: Mapping[str, Any]) -> None:
        self.kind = kind
        self.identity = dict(identity)
        self.path = root / kind / digest(self.identity)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the stage. Other jobs wait, and the system frees the lock of a killed holder."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock")
            try:
                lock.acquire(timeout=0)
            except Timeout:
                log.info("Waiting for another job that holds %s", self.path)
                lock.acquire()
        except OSError as error:
            raise TracemarkError(
                f"cannot use {self.path}: {error.strerror}. Point TRACEMARK_STORE at a writable folder"
            ) from error
        try:
            self._describe()
            for leftover in self.path.glob(f"{PARTIAL}*"):
                remove(leftover)
            yield
        finally:
            lock.release()

    def collect(self, keys: Sequence[str], compute: Callable[[list[int]], Batches]) -> Arrays:
        """Arrays with one row per key, in order; only the missing rows are computed.

        `compute` takes the indices of the missing keys and yields (indices, arrays) batch by batch.
        Each batch is stored as it arrives, so a killed run loses at most one.
        """
        wanted: dict[str, list[int]] = defaultdict(list)
        for index, key in enumerate(keys):
            wanted[key].append(index)
        result: Arrays = {}

        def take(found: Sequence[str], arrays: Arrays) -> None:
            for row, key in enumerate(found):
                for index in wanted.pop(key, ()):
                    for name, array in arrays.items():
                        if name not in result:
                            result[name] = np.zeros((len(keys), *array.shape[1:]), array.dtype)
                        if array.itemsize > result[name].itemsize:  # texts, longer than any so far
                            result[name] = result[name].astype(array.dtype)
                        result[name][index] = array[row]

        with self.locked():
            for file in sorted(self.path.glob("batch-*.npz")):
                take(*self._read(file, wanted))
            if wanted:
                for indices, arrays in compute(sorted(places[0] for places in wanted.values())):
                    found = [keys[index] for index in indices]
                    write_arrays(self.path / f"batch-{digest(found)}.npz", {"key": found, **arrays})
                    take(found, arrays)
        if wanted:
            raise RuntimeError(f"the {self.kind} stage left {len(wanted)} items uncomputed")
        return result

    def _read(self, file: Path, wanted: Mapping[str, Any]) -> tuple[list[str], Arrays]:
        with file.open("rb") as handle:
            try:  # every member of a zip has a checksum, so damage raises
                stored = np.load(handle, allow_pickle=False)
                found = stored["key"].tolist()
                if not any(key in wanted for key in found):
                    return [], {}
                return found, {name: stored[name] for name in stored.files if name != "key"}
            except UNREADABLE:
                log.warning("%s is damaged; its batch will be redone", file)
        file.unlink()
        return [], {}

    def _describe(self) -> None:
        file = self.path / "stage.json"
        try:
            check_format(json.loads(file.read_bytes())["format_version"], FORMAT_VERSION, file)
        except (FileNotFoundError, ValueError, KeyError):
            write_json(file, {"format_version": FORMAT_VERSION, "kind": self.kind, "identity": self.identity})


class Store:
    """A folder of stages, shared between runs: TRACEMARK_STORE, or outputs/store."""

    def __init__(self, root: Path | str | None = None) -> None:
        self.root = Path(root or os.environ.get("TRACEMARK_STORE") or "outputs/store").expanduser().resolve()
        self.used: dict[str, str] = {}

    def stage(self, kind: str, identity: Mapping[str, Any]) -> Stage:
        stage = Stage(self.root, kind, identity)
        self.used[stage.path.name] = kind
        return stage
