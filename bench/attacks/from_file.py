"""An attacker outside this program, whose rewrites come in a file."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from tracemark.bench.attacks.base import Attack, Means
from tracemark.bench.data.padding import without_padding
from tracemark.bench.data.reader import read_records, text_field
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.hashing import digest, text_digest


class AttackFromFile(Attack):
    """Takes an outside attacker's rewrites from a file.

    Each record holds a rewrite, and its `original` or the `digest` that attacked.jsonl gave that.
    """

    kind = "file"
    path: str
    """The file of rewrites."""
    column: str = "text"
    """The field that holds a rewrite: a name or a dotted path."""
    encoding: str | None = None
    """As `data.encoding`."""
    format: str | None = None
    """As `data.format`."""

    @property
    def label(self) -> str:
        return f"file({Path(self.path).name})"

    def identity(self) -> dict[str, Any]:
        return {"kind": self.kind, "version": self.version, "fingerprint": self._fingerprint}

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        if lacking := [text for text in texts if text.strip() and text_digest(text) not in self._rewrites]:
            raise TracemarkError(
                f"{self.path} has no rewrite of {len(lacking)} of {len(texts)} texts, such as {lacking[0][:40]!r}. "
                "Keep every line of attacked.jsonl, the unwatermarked ones too, and repeat the settings of the run "
                "that wrote it"
            )
        return [self._rewrites.get(text_digest(text), text) for text in texts]

    @cached_property
    def _fingerprint(self) -> str:
        return digest(self._rewrites)

    @cached_property
    def _rewrites(self) -> dict[str, str]:
        found: dict[str, str] = {}
        repeats = []
        for record in read_records(self.path, self.column, self.encoding, self.format):
            name = text_field(record.fields, "digest", record.place).strip()
            if not name and "original" not in record.fields:
                raise TracemarkError(
                    f"{record.place}: nothing says which text this rewrites. Keep the 'digest' field of "
                    "attacked.jsonl, or give the text as 'original'"
                )
            name = name or text_digest(text_field(record.fields, "original", record.place))
            rewrite = without_padding(record.text)
            if found.setdefault(name, rewrite) != rewrite:
                repeats.append(record.place)
        if repeats:
            notice(
                f"{len(repeats)} lines rewrite a text again (first at {repeats[0]}). "
                "Only the first rewrite of each text is used"
            )
        if all(name == text_digest(text) for name, text in found.items()):
            raise TracemarkError(f"{self.path} changes no text. Name the field of the rewrites with attack.column")
        return found
