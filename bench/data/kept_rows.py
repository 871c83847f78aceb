"""The rows that were read from a publisher, kept in the user's cache so that no later job needs a network."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock

from tracemark.bench.downloads import PATIENCE, ask_hub, in_time, offline, refused
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log
from tracemark.bench.files import reading, write_text
from tracemark.bench.hashing import digest

Rows = list[tuple[Any, ...]]
_used = ContextVar[dict[Path, str] | None]("the files of rows that have been asked for", default=None)


@contextmanager
def noting_files() -> Iterator[dict[Path, str]]:
    """Yield the files that are read within this, each with the name of its rows."""
    used: dict[Path, str] = {}
    token = _used.set(used)
    try:
        yield used
    finally:
        _used.reset(token)


@dataclass(frozen=True)
class Published:
    """One split of a data set. All of a set's rows come from the commit at which it was first read."""

    repo: str
    """A hub id, or the address of a JSON Lines file at a fixed commit."""
    config: str | None
    split: str
    fields: tuple[str, ...]
    arguments: tuple[str, ...]
    """Those of a `tracemark download` that fetches it."""

    def rows(self, first: int | None = None) -> Rows:
        """All, or the `first` so many."""
        rows = self._kept(first)
        if rows is None:
            rows = self._download(first)
        if (used := _used.get()) is not None:
            used[self._file(self._commit() or "")] = self._name
        return rows

    @property
    def _is_address(self) -> bool:
        return "://" in self.repo

    @property
    def _name(self) -> str:
        if self._is_address:
            return self.repo.rpartition("/")[2]
        return f"{self.repo} ({', '.join(filter(None, [self.config, self.split]))})"

    @property
    def _folder(self) -> Path:
        from huggingface_hub import constants

        name = "files" if self._is_address else self.repo.replace("/", "--")
        return Path(constants.HF_ASSETS_CACHE).expanduser() / "tracemark" / name

    def _commit(self) -> str | None:
        if self._is_address:
            return digest(self.repo)
        note = self._folder / "commit"
        with reading(note):
            noted = note.read_text(errors="replace") if note.exists() else ""
        return noted if re.fullmatch("[0-9a-f]{40}", noted) else None

    def _file(self, commit: str) -> Path:
        return self._folder / commit / f"{self.config or 'default'}-{self.split}-{digest(self.fields)[:8]}.json"

    def _kept(self, first: int | None) -> Rows | None:
        commit = self._commit()
        if not (commit and (file := self._file(commit)).exists()):
            return None
        with reading(file):
            status = file.stat()
            rows, whole = _read(file, status.st_mtime_ns, status.st_size)
        return rows[:first] if whole or (first and len(rows) >= first) else None

    def _download(self, first: int | None) -> Rows:
        """Of several jobs that start together, one downloads. The others wait, and then read its file."""
        head = self._ask()  # before the lock, or jobs without a network would time out in turn
        with self._locked():
            if (rows := self._kept(first)) is not None:
                return rows
            commit = self._commit() or head
            log.info("Downloading %s", self._name)
            rows = self._stream(commit, first)
            write_text(self._file(commit), json.dumps({"whole": len(rows) != first, "rows": rows}))
            if not self._is_address:
                write_text(self._folder / "commit", commit)
        return rows

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as held:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(self._folder / "lock"))
            except OSError as error:
                raise TracemarkError(
                    f"cannot keep {self._name} in {self._folder}: {error.strerror}. Set HF_HOME to another folder"
                ) from error
            yield

    def _ask(self) -> str:
        """Its newest commit."""
        from huggingface_hub import get_session

        if not self._is_address:
            return str(ask_hub(self.repo, None, "dataset", self.arguments).sha)
        try:
            in_time(lambda: get_session().head(self.repo, timeout=PATIENCE))
        except Exception as error:  # those of the client and of its HTTP library share no base class
            cause = f"{self._name} is not downloaded, and {self.repo.split('/')[2]} cannot be reached"
            raise offline(cause, error, self.arguments) from error
        return digest(self.repo)

    def _stream(self, commit: str, first: int | None) -> Rows:
        try:
            return [tuple(row[field] for field in self.fields) for row in islice(self._records(commit), first)]
        except Exception as error:  # `datasets` passes on the errors of whatever lies beneath it
            raise refused(self.repo, commit, "dataset", error) from error

    def _records(self, commit: str) -> Iterable[dict[str, Any]]:
        """Streamed, so that no other split of the set is fetched."""
        from datasets import load_dataset
        from huggingface_hub import get_session

        if not self._is_address:
            return load_dataset(self.repo, self.config, split=self.split, revision=commit, streaming=True)
        body = get_session().get(self.repo, timeout=PATIENCE).raise_for_status().content
        return (json.loads(line) for line in body.splitlines() if line.strip())


@lru_cache(maxsize=16)
def _read(file: Path, *stamp: int) -> tuple[Rows, bool]:
    """Its rows, and whether they are the whole split. A damaged file has none, and so is fetched again."""
    with suppress(ValueError, KeyError, TypeError):
        kept = json.loads(file.read_bytes())
        return list(map(tuple, kept["rows"])), bool(kept["whole"])
    return [], False
