"""Labelled texts or scores that were made elsewhere."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tracemark.bench.data.base import SplitPart
from tracemark.bench.data.file import PromptFile
from tracemark.bench.data.formats.lines import fold
from tracemark.bench.data.numeric_fields import NumericFields, numbers, numeric_fields, spelt
from tracemark.bench.data.padding import without_padding
from tracemark.bench.data.reader import Record, read_records, text_field
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import text_digest

LABELS = {"1": True, "true": True, "0": False, "false": False}
FOLDERS = {"marked": "1", "unmarked": "0"}
FIELDS = (
    "id",
    "label",
    "score",
    "prompt",
    "method",
    "split",
    "key_index",
    "key index",
    "attack",
    "attack_id",
    "digest",
)


@dataclass(frozen=True)
class LabelledText:
    """A text or its score, and whether it is watermarked."""

    place: str
    id: str | int
    marked: bool  # the names of these fields enter the fingerprints of stored runs
    text: str
    score: float
    """NaN where it has none."""
    prompt: str
    method: str
    part: SplitPart
    key_index: int | None
    attack: str
    """What was done to the text before it came, or `none`."""
    attack_id: str
    """Names that attack's settings, if it was one of ours."""
    rewritten: bool
    """It is a line of a run's attacked.jsonl, and has another text now."""
    # A file's fingerprint is of its lines' `repr`, which stored runs fix. So later fields stay out of that.
    message: str = field(default="", repr=False)
    """As the file spells it."""
    fields: Mapping[str, float] = field(default_factory=dict, repr=False)
    """Its other numbers."""


def read_labelled(data: PromptFile, column: str, messages: bool = False) -> tuple[list[LabelledText], NumericFields]:
    """`column` holds the texts. Each fault is refused with its line. Without `messages`, that field is like any."""
    records = list(read_records(data.path, column, data.encoding, data.format, others=("score", "label")))
    if not any(fold(column) in record.fields or "score" in record.fields for record in records):
        raise TracemarkError(
            f"{records[0].place}: expected a '{column}' or 'score' field, found {', '.join(records[0].fields)}. "
            "Name the texts' field with data.column"
        )
    scores, root = _scores(records), Path(data.path).expanduser()
    lines = [_line(record, score, _folders(record, root)) for record, score in zip(records, scores, strict=True)]
    unnamed = [line for line in lines if not line.method]
    if 0 < len(unnamed) < len(lines):
        raise TracemarkError(f"{unnamed[0].place}: 'method' is missing, though other lines have one. Fill it in")
    places: dict[tuple[Any, ...], str] = {}
    for line in lines:
        name = line.method, line.attack, line.attack_id, line.marked, str(line.id)
        if name in places:
            raise TracemarkError(
                f"{line.place}: the id {line.id!r} is also at {places[name]}. Make ids unique within a method and label"
            )
        places[name] = line.place
    others = numeric_fields(records, {*FIELDS, fold(column), *(["message"] if messages else [])})
    return [replace(line, fields=own) for line, own in zip(lines, others.by_record, strict=True)], others


def _line(record: Record, score: float, folders: list[str]) -> LabelledText:
    def text_of(name: str) -> str:
        value = record.fields.get(name)
        if isinstance(value, int | float):
            return "" if math.isnan(value) else str(value)
        return text_field(record.fields, name, record.place).strip()

    def whole(name: str) -> str:
        return re.sub(r"(?<=\d)[.,]0*$", "", fold(text_of(name)))

    label = whole("label") or next((FOLDERS[name] for name in folders if name in FOLDERS), "")
    if not label:
        raise TracemarkError(
            f"{record.place}: 'label' is missing. Give 1 for a watermarked text and 0 for an unwatermarked one, or "
            "give a folder that holds marked/ and unmarked/"
        )
    if label not in LABELS:
        raise TracemarkError(
            f"{record.place}: the label {label!r:.40} is neither 1 (watermarked) nor 0 (unwatermarked)"
        )
    split = fold(text_of("split")) or ("calibration" if "calibration" in folders else "test")
    if split not in ("calibration", "test"):
        raise TracemarkError(f"{record.place}: the split {split!r:.40} is neither calibration nor test")
    key = whole("key_index") or whole("key index")
    if not re.fullmatch("[0-9]{0,18}", key):
        raise TracemarkError(f"{record.place}: the key_index {key!r:.40} is not a whole number from 0")
    method = text_of("method")
    if fold(method) in ("none", "unmarked"):
        raise TracemarkError(
            f"{record.place}: '{method}' cannot name a method. "
            "Give each method its own unwatermarked lines, with label 0"
        )
    return LabelledText(
        place=record.place,
        id=record.id,
        marked=LABELS[label],
        text=without_padding(record.text),
        score=score,
        prompt=text_field(record.fields, "prompt", record.place),
        method=method,
        part="calibration" if split == "calibration" else "test",
        key_index=int(key) if key else None,
        attack=text_of("attack") or "none",
        attack_id=text_of("attack_id"),
        rewritten=bool(record.text and text_of("attack_id"))
        and text_of("digest") not in ("", text_digest(record.text)),
        message=spelt(record.fields.get("message")),
    )


def _folders(record: Record, root: Path) -> list[str]:
    """The names between the given folder and the record, its file's first."""
    file = Path(re.sub(r", (line|item|row) \d+$", "", record.place))
    names = file.relative_to(root).parts if file.is_relative_to(root) else ()
    return [fold(name).partition(".")[0] for name in reversed(names)]


def _scores(records: Sequence[Record]) -> list[float]:
    texts, scores = [spelt(record.fields.get("score")) for record in records], []
    for record, text, score in zip(records, texts, numbers(texts), strict=True):
        if score is None:
            raise TracemarkError(
                f"{record.place}: the score {text!r:.40} is not a plain number. Write it as 1234.5, or leave it empty"
            )
        if math.isinf(score):
            raise TracemarkError(
                f"{record.place}: the score is infinite. Replace it with a finite number beyond all the other scores"
            )
        scores.append(score)
    return scores
