"""Labelled texts or scores that were made elsewhere."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracemark.bench.data.base import SplitPart
from tracemark.bench.data.file import PromptFile
from tracemark.bench.data.formats.lines import fold
from tracemark.bench.data.padding import without_padding
from tracemark.bench.data.reader import Record, read_records, text_field
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import text_digest

LABELS = {"1": True, "true": True, "0": False, "false": False}
FOLDERS = {"marked": "1", "unmarked": "0"}
NO_SCORE = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none")
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?")
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class LabelledText:
    """A text or its score, and whether it is watermarked."""

    place: str
    id: str | int
    marked: bool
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


def read_labelled(data: PromptFile, column: str) -> list[LabelledText]:
    """`column` holds the texts. Each fault is refused with its line."""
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
    return lines


def _line(record: Record, score: float, folders: list[str]) -> LabelledText:
    def field(name: str) -> str:
        value = record.fields.get(name)
        if isinstance(value, int | float):
            return "" if math.isnan(value) else str(value)
        return text_field(record.fields, name, record.place).strip()

    def whole(name: str) -> str:
        return re.sub(r"(?<=\d)[.,]0*$", "", fold(field(name)))

    label = whole("label") or next((FOLDERS[name] for name in folders if name in FOLDERS), "")
    if not label:
        raise TracemarkError(
            f"{record.place}: 'label' is missing. Give 1 for a marked text and 0 for an unmarked one, "
            "or give a folder that holds marked/ and unmarked/"
        )
    if label not in LABELS:
        raise TracemarkError(f"{record.place}: the label {label!r:.40} is neither 1 (marked) nor 0 (unmarked)")
    split = fold(field("split")) or ("calibration" if "calibration" in folders else "test")
    if split not in ("calibration", "test"):
        raise TracemarkError(f"{record.place}: the split {split!r:.40} is neither calibration nor test")
    key = whole("key_index") or whole("key index")
    if not re.fullmatch("[0-9]{0,18}", key):
        raise TracemarkError(f"{record.place}: the key_index {key!r:.40} is not a whole number from 0")
    method = field("method")
    if fold(method) in ("none", "unmarked"):
        raise TracemarkError(f"{record.place}: '{method}' is no method. Give each method its own lines of label 0")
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
        attack=field("attack") or "none",
        attack_id=field("attack_id"),
        rewritten=bool(record.text and field("attack_id")) and field("digest") not in ("", text_digest(record.text)),
    )


def _folders(record: Record, root: Path) -> list[str]:
    """The names between the given folder and the record, its file's first."""
    file = Path(re.sub(r", (line|item|row) \d+$", "", record.place))
    names = file.relative_to(root).parts if file.is_relative_to(root) else ()
    return [fold(name).partition(".")[0] for name in reversed(names)]


def _scores(records: Sequence[Record]) -> list[float]:
    """A comma is a decimal one if some score shows that it must be, and none has a point."""
    given = [record.fields.get("score") for record in records]
    spelt = ["" if value is None else fold(str(value)).replace("\u2212", "-") for value in given]
    commas = any(DECIMAL_COMMA.fullmatch(text) and not MAY_BE_THOUSANDS.fullmatch(text) for text in spelt)
    commas &= not any("." in text for text in spelt)
    scores = []
    for record, text in zip(records, spelt, strict=True):
        try:
            scores.append(math.nan if text in NO_SCORE else float(text.replace(",", ".") if commas else text))
        except ValueError:
            raise TracemarkError(
                f"{record.place}: the score {text!r:.40} is not a plain number. Write it as 1234.5, or leave it empty"
            ) from None
        if math.isinf(scores[-1]):
            raise TracemarkError(f"{record.place}: the score is infinite. Put a number beyond all others in its place")
    return scores
