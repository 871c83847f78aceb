"""A stored row's notes, parted into what a table must say and what the user should do.

Runs of every release hold these phrases, so none is ever taken off the lists.
"""

import re
from collections.abc import Collection

ADVICE = {
    ". Give other lines split=calibration": "Thresholds were read from test lines. Give other lines split=calibration",
    ". Score attacked.jsonl, and bring it back": "Texts were attacked and not scored. Score attacked.jsonl, "
    "and bring it back with experiment=corpus",
    "; raise data.limit": "A control had too few prompts. Raise data.limit",
    "; attack.unit=id scores the edited ids, as dgMARK's paper does": "Edited texts were tokenised afresh. "
    "To score the edited ids, as dgMARK's paper does, run with attack.unit=id",
}
"""By the phrase in a note, the same as a message of its own."""
AT_A_THRESHOLD = r"pr_at_|^accuracy"
ABOUT = {
    "its thresholds are read from its test lines": AT_A_THRESHOLD,
    "its rates are left out": AT_A_THRESHOLD,
    "its perplexity is from another": "ppl",
}
"""By its first words, a clause that concerns only the metrics which match a pattern."""


def advice_in(note: str) -> list[str]:
    return [message for phrase, message in ADVICE.items() if phrase in note]


def note_on(note: str, metrics: Collection[str]) -> str:
    """What it says of those metrics, without its advice."""
    for phrase in ADVICE:
        note = note.replace(phrase, "")
    clauses = note.split("; ")
    for start, pattern in ABOUT.items():
        if not any(re.search(pattern, name) for name in metrics):
            clauses = [clause for clause in clauses if not clause.startswith(start)]
    return "; ".join(clauses)


def is_unbounded_at(why: str, level: float) -> bool:
    """Whether a row's `unbounded` names that false-positive rate."""
    return f" {level * 100:g}% FPR (" in why
