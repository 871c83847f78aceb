"""Checks and converts the arguments of the public calls."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracemark.bench.data.formats.sources import suffix_format
from tracemark.bench.data.formats.token_ids import within_limit
from tracemark.bench.data.reader import Record, read_records, text_field
from tracemark.bench.errors import TracemarkError
from tracemark.bench.store.stages import NoStore, Store

if TYPE_CHECKING:
    from tracemark.bench.workspace import Workspace

File = str | os.PathLike[str]


def option(group: str, name: Any) -> str:
    """The override that chooses a group's option."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)):
        hint = ". Give a folder or hub id as path=, after its family's name" if group == "model" else ""
        raise TracemarkError(f"{name!r:.60} is not the name of an option in conf/{group}{hint}")
    return f"{group}='{name}'" if name[0].isdigit() else f"{group}={name}"


def is_one_text(texts: Any) -> bool:
    """A string, or an answer from `generate`."""
    return isinstance(texts, str) or (hasattr(texts, "token_ids") and hasattr(texts, "text"))


def as_ids(value: Any) -> list[int] | None:
    """One text's token ids, from a sequence, an array or a tensor of integers. None for anything else."""
    if getattr(value, "ndim", None) == 1:
        value = value.tolist()
    if not isinstance(value, list | tuple | range) or not value:
        return None
    if not all(isinstance(each, Integral) and not isinstance(each, bool) for each in value):
        return None
    return [int(each) for each in value]


def records(texts: Any, what: str, token_ids: bool = False) -> Iterator[Record]:
    """Texts or answers, one or many; or a mapping from ids to texts. An id defaults to the place, from 0.

    With `token_ids`, a text may be given as those.
    """
    if is_one_text(texts) or (token_ids and as_ids(texts)):
        texts = [texts]
    if isinstance(texts, Mapping) and isinstance(texts.get(what), str) and "id" in texts:
        raise TracemarkError(f"this mapping is one record, and each of its fields would be a {what}. Give its '{what}'")
    if isinstance(texts, Mapping) and "input_ids" in texts:
        raise TracemarkError(
            f"this mapping is a tokenizer's output, and each of its fields would be a {what}. Give one"
        )
    is_table = hasattr(texts, "columns")
    if not isinstance(texts, Iterable) or isinstance(texts, bytes) or is_table or getattr(texts, "ndim", None) == 0:
        raise TracemarkError(f"expected a {what} or a list of them, not {type(texts).__name__}")
    for name, item in texts.items() if isinstance(texts, Mapping) else enumerate(texts):
        place = f"{what} {name}"
        if is_one_text(item):
            fields = {what: str(item) if isinstance(item, str) else item.text}
            yield Record(name, text_field(fields, what, place), fields, place)
        elif token_ids and _is_empty_sequence(item):
            yield Record(name, "", {}, place, [])
        elif token_ids and (ids := as_ids(item)):
            yield Record(name, "", {}, place, within_limit(ids, place))
        else:
            wanted = "a string or token ids" if token_ids else "a string"
            raise TracemarkError(f"{place} must be {wanted}, found {item!r:.40}")


def _is_empty_sequence(value: Any) -> bool:
    return (isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1) and len(value) == 0


@dataclass(frozen=True)
class TextReader:
    """How `detect` reads texts that are given as a file."""

    column: str | None
    encoding: str | None
    format: str | None
    calibration_column: str | None = None
    calibration_format: str | None = None

    def records(self, texts: Any) -> Iterator[Record]:
        if not isinstance(texts, os.PathLike):
            return records(texts, "text", token_ids=True)
        return read_records(os.fspath(texts), self.column or "text", self.encoding, self.format, token_ids=True)

    def calibration_records(self, texts: Any) -> Iterator[Record] | None:
        """Their file is read as the texts' own is, as far as its format allows."""
        if not isinstance(texts, str | os.PathLike):
            if self.calibration_column or self.calibration_format:
                raise TracemarkError(
                    "a calibration column or format is for a calibration file. Give one, or leave them out"
                )
            return None if texts is None else self.records(texts)
        file = Path(texts)
        by_suffix = suffix_format(file)
        format = self.calibration_format or (self.format if by_suffix in (None, "text") else None)
        kind = format or by_suffix
        column = self.calibration_column or (None if kind in ("text", "lines") else self.column)
        return TextReader(column, None if kind == "parquet" else self.encoding, format).records(file)


def refuse_replacing_data(out: Path, inputs: Iterable[Path] = ()) -> None:
    """A page or table may take the place of an earlier one, but not of an input, a run's file or other data."""
    holds_data = suffix_format(out) not in (None, "text") or out.suffix.lower() in (".gz", ".npz", ".yaml")
    if out.is_file() and (holds_data or any(each.exists() and out.samefile(each) for each in inputs)):
        raise TracemarkError(f"{out} holds data, which this output would replace. Give it another name")


def fraction(name: str, value: Any) -> float:
    if not isinstance(value, float | int) or not 0 < value < 1:
        raise TracemarkError(f"{name}={value!r:.40} is not a fraction between 0 and 1")
    return float(value)


def workspace(store: File | None, device: Any, batch_size: Any = "auto") -> "Workspace":
    from tracemark.bench.workspace import Workspace

    if store is not None and not (isinstance(store, str | os.PathLike) and os.fspath(store)):
        raise TracemarkError(f"store={store!r:.40} is not the path of a folder")
    return Workspace(NoStore() if store is None else Store(os.fspath(store)), device, batch_size)
