"""The names that a metric may not take, since a row or a report already uses them."""

import re
from collections.abc import Container

from tracemark.evaluators.results.catalogue import TITLES, WHEN_THEY_APPLY
from tracemark.evaluators.results.tables import LABELS

TAKEN = {
    *(*LABELS, *TITLES, *WHEN_THEY_APPLY),
    # A row's other labels and figures.
    *("experiment", "seed", "prompts", "generation", "judge", "task", "note", "notice", "arm", "tokens", "val"),
    *("message", "message_bits", "bigram_drop", "forger_strength", "threshold_source", "unscored_negatives"),
    *("unbounded", "tpr", "fpr", "tnr", "fnr", "bigram_change", "tokens_kept", "tokens_for_90", "match_rate"),
    *("kl_outside_cut", "kl_basis", "kl_null_because"),
    *("budget_on", "curve", "repeats", "detector_choice", "strength_below", "strength_above", "starts_at_no_cost"),
    # What a report, `load_results` and W&B put beside them.
    *("run", "row", "runs", "rank", "board", "method", "baseline", "lead", "p_value", "p_holm", "significant"),
    *("ranked_by", "separated_from_best", "lead_separated", "sd_over_seeds", "public_key", "uncorrected"),
    *("secondary", "control_entry", "nominal_rank", "worst_key", "over_baseline", "over_control", "beats_control"),
    *("behind_best", "config", "cost"),
}
COUNTED = {
    *("texts", "dropped", "positive", "negative", "unscored", "unscored_negative", "keys", "retokenised_alike"),
    *("problems", "too_long", "fewer_shots", "seen", "seeds", "dependent_seeds", "strengths"),
}
"""Rows have `n_NAME` for these, as they would for a metric of that name."""
OUR_STARTS = ("n_", "unmarked_", "calibrated_", "nominal_", "tpr_at_", "fpr_at_", "worst_key_", "paper_", "seeds_")
OUR_ENDS = ("_lo", "_hi", "_at_1pct")


def objection(name: str) -> str | None:
    """Why a metric cannot have this name, if it cannot."""
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        return "a metric's name starts with a letter, and holds only letters, digits, _ and -"
    if name in TAKEN:
        return f"rows and reports already have {name}, where it applies"
    if name in COUNTED:
        return f"rows already have its count, n_{name}"
    if start := next(filter(name.startswith, OUR_STARTS), None):
        return f"names that start with {start} are kept for a row's own fields"
    if end := next(filter(name.endswith, OUR_ENDS), None):
        return f"names that end in {end} are kept for a row's own fields"
    return None


def free_name(field: str, used: Container[str]) -> str:
    """For a file's field, its own name or the nearest that is free."""
    name = re.sub(r"\W+", "_", field, flags=re.ASCII).strip("_") or "field"
    if name.endswith(OUR_ENDS):
        name += "_value"
    while objection(name) or name in used:
        name = f"file_{name}" + "_value" * f"file_{name}".endswith(OUR_ENDS)
    return name
