"""Atomic writes: a file or folder is either whole or absent."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tracemark.bench.errors import TracemarkError

PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, and move what is written there to `path`."""
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        for file in scratch.rglob("*") if scratch.is_dir() else [scratch]:
            if file.is_file():
                with file.open("rb+") as handle:
                    os.fsync(handle.fileno())
        scratch.replace(path)
    except OSError as error:
        raise TracemarkError(
            f"cannot write {path}: {error.strerror or error}. Free some space or choose another folder; "
            "finished work is kept"
        ) from error
    finally:
        remove(scratch)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """A stored file that cannot be read now is not thereby damaged, and is never redone."""
    try:
        yield
    except OSError as error:
        raise TracemarkError(
            f"cannot read {error.filename or path}: {error.strerror or error}. Nothing was deleted; "
            "run again once it can be read"
        ) from error


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def write_jsonl(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, allow_nan=False) + "\n" for record in records)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic(path) as scratch:
        np.savez(scratch, **arrays)


def check_format(found: Any, supported: int, path: Path) -> None:
    """Refuse a file that a later release wrote, rather than misread or overwrite it."""
    if not isinstance(found, int) or found > supported:
        raise TracemarkError(
            f"{path} has format version {found}, and this tracemark reads up to {supported}. Upgrade tracemark"
        )
