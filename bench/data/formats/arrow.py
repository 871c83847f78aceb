"""Parquet files, and the folders that `datasets` saves."""

import shutil
import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from tracemark.bench.data.formats.lines import Rows
from tracemark.bench.errors import TracemarkError, first_line

BATCH = 16  # rows, each of which may hold a million characters


def parquet_rows(binary: Any, name: str) -> Rows:
    from pyarrow import ArrowException, parquet

    if not binary.seekable():  # a pipe; Parquet is read from its end
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(binary, copy)
            yield from parquet_rows(copy, name)
        return
    try:
        file = parquet.ParquetFile(binary, buffer_size=1 << 20, pre_buffer=False)
        yield from _numbered(file.iter_batches(BATCH), name)
    except (ArrowException, UnicodeError) as error:
        raise TracemarkError(f"{name} is not a readable Parquet file: {first_line(error)}") from error


def is_saved_dataset(folder: Path) -> bool:
    layouts = ("dataset_dict.json",), ("dataset_info.json", "state.json")
    return any(all((folder / name).is_file() for name in names) for names in layouts)


def saved_rows(folder: Path) -> Rows:
    """Of `save_to_disk`: every split, in its order."""
    from datasets import load_from_disk
    from pyarrow import ArrowException

    try:
        saved = load_from_disk(str(folder.absolute()))
        splits = saved if isinstance(saved, dict) else {"": saved}
        for split, dataset in splits.items():
            yield from _numbered(dataset.data.to_reader(BATCH), str(folder / split))
    except (ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise TracemarkError(f"{folder} is not a whole saved data set ({first_line(error)}). Save it again") from error


def _numbered(batches: Iterable[Any], name: str) -> Rows:
    rows = chain.from_iterable(batch.to_pylist() for batch in batches)
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))
