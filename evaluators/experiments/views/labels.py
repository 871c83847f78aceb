"""The labels that tell a study's rows apart, under the names that the files of published figures use."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

from tracemark.bench.attacks.base import with_amount
from tracemark.bench.watermarks.parity import WINDOW
from tracemark.evaluators.results.tables import Rows
from tracemark.evaluators.results.wording import value_word

Values = Mapping[str, Any]
Label = Literal[
    "model", "data", "task", "scenario", "protocol", "sampling", "temperature", "order", "mode", "tokens", "block",
    "steps", "attack", "window", "access", "method", "effects", "detector", "negatives",
]  # fmt: skip
LABELS: tuple[str, ...] = get_args(Label)
PHRASES = {
    "method": "{}",
    "sampling": "{}",
    "tokens": "{} tokens",
    "block": "blocks of {}",
    "negatives": "{} negatives",
}
Labels = dict[str, str]
"""A row lacks those that do not apply to it, as an unwatermarked control lacks an attack."""


def labels_of(row: Values, study: Rows = ()) -> Labels:
    """`study` holds the rows that it is shown among."""
    length = dict(re.findall(r"([tbs])(\d+)", row["length"]))
    found = {name: row.get(name) for name in LABELS} | {
        "data": None if row.get("task") else row["data"],
        "sampling": "greedy" if row["temperature"] == 0 else "sampled",
        "temperature": f"{row['temperature']:g}" if row["temperature"] else None,  # `sampling` tells greedy apart
        "order": row["decoding"],
        "tokens": length["t"],
        "block": length["b"],
        "steps": length.get("s", ""),
        "attack": attack_name(row) if "attack" in row and not is_unwatermarked(row) else None,
        "method": method_name(row) + softmax_note(row, study),
    }
    if window := re.fullmatch(r"window(\d*)", row.get("detector") or ""):
        found |= {"detector": "window", "window": window[1] or str(WINDOW)}
    return {name: value for name, value in found.items() if value is not None}


def is_unwatermarked(row: Values) -> bool:
    """Whether it is the control of a watermark or task study."""
    return "attribution" not in row and row["watermark"] == "none"


def method_name(row: Values) -> str:
    """An attribution method's feature and scorer, or a watermark's preset with its strength, lookahead and bits."""
    if "attribution" in row:
        name = " × ".join(filter(None, [row["feature"], row["attribution"]]))
        return f"{name}, model against itself" if row["control"] == "self" else name
    strength = "" if row["strength"] is None else f" strength={row['strength']:g}"
    lookahead = f" k={row['lookahead']}" if (row["lookahead"] or 1) > 1 else ""
    bits = f" bits={row['message_bits']}" if row.get("message_bits") else ""
    return f"{row['watermark']}{strength}{lookahead}{bits}"


def attack_name(row: Values) -> str:
    return with_amount(row["attack"], row["amount"])


def softmax_note(row: Values, study: Rows) -> str:
    """Follows the name of a method that samples from the whole softmax, where others of the study do not."""
    whole = row.get("temperature") and not row.get("top_k")
    return ", whole softmax" if whole and any(each.get("top_k") for each in study) else ""


def varying(labels: Sequence[Labels]) -> list[str]:
    return [name for name in LABELS if len({each[name] for each in labels if name in each}) > 1]


def worth_saying(labels: Labels) -> Labels:
    """Without the defaults: one token a step, and uncached decoding."""
    return {name: value for name, value in labels.items() if value and (name, value) != ("mode", "exact")}


def described(labels: Labels, names: Container[str]) -> str:
    """Those of the labels in words, such as `sampled, blocks of 8, dgmark`."""
    said = []
    for name, value in worth_saying(labels).items():
        if name == "method":
            value = re.sub(r"^none\b", "unwatermarked", value)
        if name in names:
            phrase = PHRASES.get(name, f"{name} {{}}").format(value_word(name, value))
            said.append("no attack" if (name, value) == ("attack", "none") else phrase)
    return ", ".join(said)


def title_of(labels: Sequence[Labels], shown: Iterable[str]) -> str:
    """The labels that all have in common, but for those that are `shown` elsewhere."""
    merged = {name: each[name] for name in LABELS for each in labels if name in each}
    common = set(merged) - {*shown, *varying(labels)}
    if "detector" not in common:
        common.discard("window")  # it is one detector's alone
    return described(merged, common)
