"""Digests that are the same in every process, and the randomness derived from them."""

import hashlib
import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

WORTH_NOTING = 1 << 27  # bytes


def digest(value: Any) -> str:
    """128 bits of the SHA-256 of a JSON value. The order of a mapping's keys does not count."""
    return json_digest(canonical_json(value))


def canonical_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def json_digest(text: str) -> str:
    """`digest`, of a value that is already in `canonical_json`."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def text_digest(text: str) -> str:
    """Blind to spacing, which other programs change. It starts with a letter, so no spreadsheet reads a number."""
    return "t" + digest(text.split())[:20]


def generator(*parts: str | int) -> np.random.Generator:
    """A random stream that depends on `parts` alone."""
    return np.random.Generator(np.random.PCG64(int(digest(parts), 16)))


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, read once unless the file changes: by each process, or if it is large by all."""
    real = path.resolve()
    if real.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", real.name):
        return real.name  # the hub's cache names large files by this same digest
    status = real.stat()
    stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return _noted_digest(real, stamp) if status.st_size >= WORTH_NOTING else _read_digest(real, stamp)


def _noted_digest(path: Path, stamp: tuple[int, ...]) -> str:
    """Through the user's cache folder. Of several processes that start together, one reads the file."""
    note = user_cache_path("tracemark") / "digests" / digest(str(path))
    with suppress(OSError), FileLock(note.with_suffix(".lock")):
        then, _, found = (note.read_text(errors="replace") if note.exists() else "").partition(" ")
        if then == digest(stamp) and re.fullmatch("[0-9a-f]{64}", found):
            return found
        note.write_text(f"{digest(stamp)} {_read_digest(path, stamp)}")
    return _read_digest(path, stamp)


@cache
def _read_digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
