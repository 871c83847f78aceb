"""What tells a study's rows apart, under the names that the files of published figures use."""

import re
from collections.abc import Iterable, Sequence

from tracemark.bench.watermarks.parity import WINDOW
from tracemark.evaluators.experiments.watermark.tables import Values, attack, method, sampling

Labels = dict[str, str]


def labels_of(row: Values) -> Labels:
    """A control has no attack or detector."""
    tokens, block, *_ = re.findall(r"\d+", row["length"])
    detector = row.get("detector", "")
    window = re.fullmatch(r"window(\d*)", detector)
    return {
        "model": row["model"],
        "data": row["data"],
        "sampling": sampling(row),
        "order": row["decoding"],
        "mode": "" if row["mode"] == "exact" else row["mode"],
        "tokens": tokens,
        "block": block,
        "attack": attack(row) if row["watermark"] != "none" else "",
        "window": window[1] or str(WINDOW) if window else "",
        "method": method(row),
        "detector": "window" if window else detector,
    }


def varying(labels: Sequence[Labels]) -> list[str]:
    return [name for name in labels[0] if len({each[name] for each in labels} - {""}) > 1]


def described(labels: Labels, names: Iterable[str]) -> str:
    said = (
        labels[name] if name in ("method", "sampling") else f"{name} {labels[name]}" for name in names if labels[name]
    )
    return ", ".join("unmarked" if each == "none" else each for each in said)


def shared(labels: Sequence[Labels], but: Iterable[str]) -> str:
    """A title, of the labels that nothing else shows."""
    found = {name: max(each[name] for each in labels) for name in labels[0] if name not in but}
    return described(found, (name for name in found if found[name] != "none"))
