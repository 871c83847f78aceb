"""The words that a person reads for the names and values that rows and the store hold."""

import re
from typing import Any

PROSE_WIDTH = 100  # columns of a paragraph on the terminal
LABEL_TITLES = {
    "amount": "attack amount",
    "choice": "place on the curve",
    "chosen_for": "detector chosen for",
    "decoding": "unmasking order",
    "judge": "perplexity model",
    "n_seen": "texts seen",
    "outsider": "model left out",
    "pooled": "responses pooled",
    "threshold_source": "threshold",
    "top_k": "top-k",
}
VALUE_WORDS = {
    ("control", "self"): "model against itself",
    ("detector", "exact"): "exact test",
    ("mode", "exact"): "uncached",
    ("negatives", "unmarked"): "unwatermarked",
    ("stage", "judge"): "perplexity",
    ("threshold_source", "calibration"): "calibrated",
    ("threshold_source", "exact"): "analytic",
    ("threshold_source", "test_roc"): "from the test set",
    ("timed", "exact"): "uncached",
}


def label_title(name: str) -> str:
    return LABEL_TITLES.get(name, name.replace("_", " "))


def value_word(name: str, value: Any) -> str:
    """For the value of the field `name`. A value that is missing is shown as nothing."""
    text = "" if value is None else str(value)
    parts = text.split("/") if name == "detector" else [text]  # each half of the keys may have chosen its own
    return "/".join(VALUE_WORDS.get((name, part), part) for part in parts)


def lengths_in_words(text: str) -> str:
    """With each label such as `t64_b32` spelt out."""

    def spelt(parts: re.Match[str]) -> str:
        return f"{parts[1]} tokens in blocks of {parts[2]}" + (f" and {parts[3]} steps" if parts[3] else "")

    return re.sub(r"\bt(\d+)_b(\d+)(?:_s(\d+))?\b", spelt, text)
