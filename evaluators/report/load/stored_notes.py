"""A stored row's notes, parted into what a table must say and what the user should do.

Runs of every release hold these phrases, so none is ever taken off the lists.
"""

import re
from collections.abc import Collection

from tracemark.evaluators.stats.score_metrics import RATES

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
    "its perplexity is by another judge": "ppl",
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


def unbounded_at(why: str, metric: str) -> str | None:
    """The part of a row's `unbounded` that is about one TPR, such as `tpr_at_1pct`."""
    level = RATES[metric.rpartition("_at_")[2]]
    found = re.search(rf"(?<= ){re.escape(f'{level * 100:g}')}% FPR \([^)]*\)", why)
    return found[0] if found else None
