"""A stage's rows on disk: one .npz file for each batch, with the rows' keys."""

import io
import zipfile
import zlib
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from tracemark.bench.execution.progress import log
from tracemark.bench.files import reading, write_arrays
from tracemark.bench.hashing import digest

PATTERN = "batch-*.npz"
UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError)
Arrays = dict[str, np.ndarray]


def write_batch(folder: Path, keys: list[str], arrays: Arrays) -> str:
    """Returns the file's name."""
    write_arrays(file := folder / f"batch-{digest(keys)}.npz", {"key": keys, **arrays})
    return file.name


def read_batch(file: Path, wanted: Container[str], tidy: bool) -> tuple[list[str], Arrays]:
    """Its keys, and its arrays if any key is wanted. A damaged or vanished file has no keys; `tidy` removes it."""
    with suppress(*UNREADABLE), file.open("rb") as handle:
        return _batch(handle, wanted)
    with reading(file):  # zipfile takes a failed read for damage, so only bytes in hand can show that
        try:
            return _batch(io.BytesIO(file.read_bytes()), wanted)
        except FileNotFoundError:
            return [], {}
        except UNREADABLE as error:
            if getattr(error, "errno", None):
                raise
    log.warning("%s is damaged; its batch will be redone", file)
    if tidy:
        file.unlink(missing_ok=True)
    return [], {}


def _batch(handle: IO[bytes], wanted: Container[str]) -> tuple[list[str], Arrays]:
    stored = np.load(handle, allow_pickle=False)  # every member of a zip has a checksum, so damage raises
    found = stored["key"].tolist()
    if not any(key in wanted for key in found):
        return found, {}
    return found, {name: stored[name] for name in stored.files if name != "key"}
