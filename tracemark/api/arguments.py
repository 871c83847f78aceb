"""What the calls make of their arguments."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.data.formats.sources import suffix_format
from bench.data.reader import Record, read_records, text_field
from bench.errors import TracemarkError
from bench.progress import notice
from bench.store import Store, Unstored

if TYPE_CHECKING:
    from bench.workspace import Workspace

File = str | os.PathLike[str]


def option(group: str, name: Any) -> str:
    """The override that chooses a group's option."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)):
        hint = ". Give a folder or hub id as path=, after its family's name" * (group == "model")
        raise TracemarkError(f"{name!r:.60} is not the name of an option in conf/{group}{hint}")
    return f"{group}='{name}'" if name[0].isdigit() else f"{group}={name}"


def is_one(texts: Any) -> bool:
    return isinstance(texts, str) or (hasattr(texts, "token_ids") and hasattr(texts, "text"))


def records(texts: Any, what: str) -> Iterator[Record]:
    """Texts or answers, one or many; or a mapping from ids to texts. An id defaults to the place, from 0."""
    if is_one(texts):
        texts = [texts]
    if isinstance(texts, Mapping) and isinstance(texts.get(what), str) and "id" in texts:
        raise TracemarkError(f"this mapping is one record, and each of its fields would be a {what}. Give its '{what}'")
    if not isinstance(texts, Iterable) or isinstance(texts, bytes) or hasattr(texts, "columns"):
        raise TracemarkError(f"expected a {what} or a list of them, not {type(texts).__name__}")
    for name, item in texts.items() if isinstance(texts, Mapping) else enumerate(texts):
        if not is_one(item):
            raise TracemarkError(f"{what} {name} must be a string, found {item!r:.40}")
        fields = {what: str(item) if isinstance(item, str) else item.text}
        yield Record(name, text_field(fields, what, f"{what} {name}"), fields, f"{what} {name}")


@dataclass(frozen=True)
class Reading:
    """How to read texts that are given as a file."""

    column: str | None
    encoding: str | None
    format: str | None

    def records(self, texts: Any) -> Iterator[Record]:
        if not isinstance(texts, os.PathLike):
            return records(texts, "text")
        return read_records(os.fspath(texts), self.column or "text", self.encoding, self.format)

    def beside(self, texts: Any) -> Iterator[Record]:
        """Of a second file, which keeps a format that its own suffix names."""
        named = isinstance(texts, os.PathLike) and suffix_format(Path(texts)) not in (None, "text")
        return (replace(self, format=None) if named else self).records(texts)


def notice_ignored(call: str, keys: Iterable[str], read: Iterable[str], idle: Iterable[str] = ()) -> None:
    """Name each overridden key that is outside the keys and groups in `read`, or inside those in `idle`."""
    inside, outside = (tuple(f"{name}." for name in names) for names in (read, idle))
    for key in keys:
        if not f"{key}.".startswith(inside) or f"{key}.".startswith(outside):
            flag = key.removeprefix("data.")
            hint = f". Give --{flag}" * (call == "detect" and flag in Reading.__annotations__)
            notice(f"{call} ignores {key}{hint}")


def fraction(name: str, value: Any) -> float:
    if not isinstance(value, float | int) or not 0 < value < 1:
        raise TracemarkError(f"{name}={value!r:.40} is not a fraction between 0 and 1")
    return float(value)


def workspace(store: File | None, device: Any, batch_size: Any = "auto") -> "Workspace":
    from bench.workspace import Workspace

    if store is not None and not (isinstance(store, str | os.PathLike) and os.fspath(store)):
        raise TracemarkError(f"store={store!r:.40} is not the path of a folder")
    return Workspace(Unstored() if store is None else Store(os.fspath(store)), device, batch_size)
