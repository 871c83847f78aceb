"""A leaderboard's labels in words, for titles, sentences and menus."""

import re

from tracemark.bench.attacks.base import with_amount
from tracemark.evaluators.report.load.rows import Values
from tracemark.evaluators.results.curves import PERPLEXITY, budget_words
from tracemark.evaluators.results.wording import lengths_in_words, value_word

SUBJECTS = {
    "watermark": "Watermarks",
    "strengths": "Each strength of the watermarks",
    "tasks": "Task accuracy",
    "forged": "Forged texts",
    "generate": "Generated texts",
    "calibration": "False positives",  # its name in early runs
    "train": "Fine-tuning",
}
EDITS = {"delete": "deletion", "insert": "insertion", "substitute": "substitution"}
UNITS = {None: "", "words": " of words", "ids": " of token ids"}
DETAILS = {
    "negatives": "{} negatives",
    "pooled": "{} responses pooled",
    "outsider": "{} left out",
    "n_seen": "{} texts seen",
}


def title(labels: Values) -> str:
    """Such as `Watermarks after 30% deletion: llada on c4, 64 tokens in blocks of 16, temperature 0.5`."""
    kind = labels["experiment"]
    subject = " ".join(filter(None, [SUBJECTS.get(kind, kind.replace("_", " ").capitalize()), situation(labels)]))
    return f"{subject}: {details}" if (details := setting(labels)) else subject


def situation(labels: Values) -> str:
    """What sets a comparison apart from the others of its study: its attack and budget, or its scenario and access."""
    said = []
    if "attack" in labels:
        said.append(_attack(labels["attack"], labels.get("amount")))
    if "budget" in labels:
        said.append(f"within {budget_words(labels.get('budget_on', PERPLEXITY), labels['budget'])}")
    if "scenario" in labels:
        said.append(f"in the {label_word('scenario', labels['scenario'])} scenario")
    if "access" in labels:
        said.append(f"with {labels['access']} access")
    return ", ".join(said)


def setting(labels: Values) -> str:
    """How the texts were made and tested. Uncached decoding and separate calibration data go without saying."""
    said = [" on ".join(filter(None, [labels.get("model"), labels.get("task") or labels.get("data")]))]
    if "length" in labels:
        said.append(label_word("length", labels["length"]))
    if "temperature" in labels:
        said.append(f"temperature {labels['temperature']:g}" if labels["temperature"] else "greedy decoding")
    if labels.get("mode", "exact") != "exact":
        said.append(labels["mode"])
    if labels.get("protocol") == "paper":
        said.append("thresholds from the test data")
    said += [form.format(label_word(name, labels[name])) for name, form in DETAILS.items() if name in labels]
    return ", ".join(filter(None, said))


def label_word(name: str, value: object) -> str:
    """One label's value, as a menu shows it."""
    text = f"{value:g}" if isinstance(value, float) else value_word(name, value)
    if name == "scenario" and text in ("cma", "ira", "cca"):
        return text.upper()
    return lengths_in_words(text) if name == "length" else text


def detector_words(name: str) -> str:
    """Such as `z detector`, or `exact test`."""
    shown = value_word("detector", name)
    return shown if shown.endswith(" test") else f"{shown} detector"


def _attack(name: str, amount: float | None) -> str:
    if name == "none":
        return "with no attack"
    if edit := re.fullmatch(rf"({'|'.join(EDITS)})(?:_(words|ids))?", name):
        share = "" if amount is None else f"{amount * 100:g}% "
        return f"after {share}{EDITS[edit[1]]}{UNITS[edit[2]]}"
    return f"after the {with_amount(name, amount)} attack"
