"""The notes under a table, and the advice that only its author gets, on the terminal."""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping

from tracemark.bench.execution.progress import log
from tracemark.evaluators.report.load.rows import Values
from tracemark.evaluators.report.load.stored_notes import advice_in, note_on, unbounded_at
from tracemark.evaluators.report.rank.entries import TOO_COSTLY, TOO_WEAK, UNCORRECTED, LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.results.catalogue import OF_MESSAGES
from tracemark.evaluators.results.tables import PUBLIC_KEY, counts, unscored
from tracemark.evaluators.stats.score_metrics import CALIBRATED

Shown = Mapping[Leaderboard, Collection[str]]
"""The metrics that a table shows of each leaderboard."""
OF_SCORES = r"^auc|^accuracy|pr_at_"
ONE_KEY = "One key: intervals and comparisons do not allow for the variation between keys."
DEPENDENT = "Seeds that share their texts or a trained model with another are left out."
CHOSEN_STRENGTH = (
    "From release 0.2 or earlier: one strength was chosen on calibration prompts, so its quality may miss the budget. "
    "It is not ranked with curves."
)
UNREACHED = {
    TOO_COSTLY: "Budget not reached: even the weakest strength costs more, or its answers repeat themselves.",
    TOO_WEAK[0]: "Budget not reached: the strongest strength tried costs less, so its TPR is a lower bound (≥).",
    TOO_WEAK[1]: "Budget not reached: stronger answers repeat themselves, so the TPR is a lower bound (≥).",
}
KL_BASES = {
    "forced order": "KL leaves out the cost of the order that the watermark forces.",
    "token": "KL is of each unmasked token, and leaves out any change in which position is unmasked.",
    "reported": "KL is as the watermark itself reports it.",
}
FURTHER_KEYS = "At 0.1%, each negative is scored under several keys: that FPR is these texts', averaged over the keys."
ENOUGH_KEYS, MOST_NAMED = 16, 6


def listed(names: Iterable[str]) -> str:
    every = list(names)
    if len(every) > MOST_NAMED:
        every[MOST_NAMED:] = [f"and {len(every) - MOST_NAMED} more"]
    return "; ".join(every)


def star(entry: LeaderboardEntry) -> str:
    return "*" if entry.standing.get("significant") else ""


def sample_sizes(entries: Iterable[LeaderboardEntry]) -> str:
    """Of the methods that have figures, or else of the controls."""
    every = [entry for entry in entries if counts(entry.values)]
    own = [entry.values for entry in every if entry.competes] or [entry.values for entry in every]
    if not own:
        return ""

    def span(name: str, unit: str) -> str:
        if not (found := [values[name] for values in own if values.get(name)]):
            return ""
        least, most = min(found), max(found)
        amount = f"{least} to {most}" if least < most else most
        return f"{amount} {unit}s" if most > 1 else f"{amount} {unit}"

    if "n_problems" in own[0]:
        sizes = [span("n_problems", "problem")]
    else:
        sizes = [span("n_positive", "positive"), span("n_negative", "negative")]
    if not any(sizes):
        sizes = [span("n_texts", "text"), span("n_examples", "example")]
    return f"Each figure rests on {', '.join(filter(None, [*sizes, span('n_keys', 'key'), span('n_seeds', 'seed')]))}."


def control_name(control: LeaderboardEntry) -> str:
    order = control.values.get("decoding")
    return control.name if "(" in control.name or not order else f"{control.name} (order={order})"


def references(shown: Shown) -> list[str]:
    """What the stars and the ratios are measured against, where the table has any, and where lower is better."""
    starred = [leaderboard for leaderboard, metrics in shown.items() if leaderboard.metric in metrics]
    baselines = [*dict.fromkeys(leaderboard.baseline.name for leaderboard in starred if leaderboard.baseline)]
    controls = [
        leaderboard.control for leaderboard, metrics in shown.items() if leaderboard.control and "ppl_ratio" in metrics
    ]
    said = []
    if baselines:
        whose = f"the baseline's entry in that column ({listed(baselines)})" if baselines[1:] else baselines[0]
        said.append(f"* marks a difference from {whose} at the 5% level, with Holm's correction.")
    for leaderboard, metrics in shown.items():
        lower = (
            name
            for name in metrics
            if leaderboard.catalogue.sign(name) < 0 and name in (leaderboard.metric, *leaderboard.added)
        )
        said += [f"For {leaderboard.catalogue.titles[name]}, lower is better." for name in lower]
    names = dict.fromkeys(control_name(control) for control in controls if not control.text_only)
    return list(dict.fromkeys(said)) + [f"The perplexity ratio is to {name}." for name in names]


def footnotes(
    shown: Shown,
    only: Container[LeaderboardEntry] | None = None,
    intervals: bool = True,
    headings: Mapping[Leaderboard, str] | None = None,
) -> list[str]:
    """About the figures that a table shows. Each comes once, with its entries unless it holds for all.

    Given each leaderboard's column heading, a note that holds for only some of an entry's columns names them.
    A note is not repeated where a longer one says the same.
    """
    about: dict[str, dict[str, list[str]]] = {}  # by note and entry, the columns that it holds for
    columns: dict[str, set[str]] = {}
    everyone = set[str]()
    for leaderboard, metrics in shown.items():
        heading = headings[leaderboard] if headings else ""
        for entry in leaderboard.entries:
            if only is not None and entry not in only:
                continue
            if entry.competes:
                everyone.add(entry.name)
            columns.setdefault(entry.name, set()).add(heading)
            for text in _notes_on(entry, metrics, intervals):
                about.setdefault(text, {}).setdefault(entry.name, []).append(heading)
    for text in [text for text in about if any(other.startswith(text) and other != text for other in about)]:
        if not everyone.intersection(about[text]):
            del about[text]
    notes = []
    for text, own in about.items():
        whose = [_in_columns(name, held, columns[name]) for name, held in own.items()]
        notes.append(text if everyone <= set(whose) else f"{text} (Of {listed(whose)}.)")
    return notes


def _in_columns(name: str, held: list[str], columns: set[str]) -> str:
    return name if set(held) == columns else f"{name}, under {' and '.join(dict.fromkeys(held))}"


def advise(entries: Iterable[LeaderboardEntry]) -> None:
    """Tells the user, on the terminal, what would make these entries' figures better."""
    messages = []
    for entry in entries:
        if 0 < (entry.values.get("n_keys") or 0) < ENOUGH_KEYS:
            messages.append(f"Few keys cannot show whether a lead holds under others. Run with keys={ENOUGH_KEYS}")
        for result in entry.results:
            messages += advice_in(result.values.get("note") or "")
    for message in dict.fromkeys(messages):
        log.warning("%s", message)


def _notes_on(entry: LeaderboardEntry, metrics: Collection[str], intervals: bool) -> Iterator[str]:
    """Those of all its seeds."""
    of_scores = any(re.search(OF_SCORES, name) for name in metrics)
    for result in entry.sources:
        values = result.values
        if note := note_on(values.get("note") or "", metrics):
            yield f"Note: {note}."
        if values.get("notice"):
            yield f"Notice: {values['notice']}."
        if of_scores and (fate := unscored(values)):
            yield f"Unscored: {fate}."
        if intervals and entry.competes and (rates := _unbounded(values, metrics)):
            yield f"Unbounded: TPR has no lower bound at {' or '.join(rates)}."
        if "kl" in metrics:
            yield from kl_notes([values])
        if values.get("keys_at_0p1pct") and any(name.endswith("at_0p1pct") for name in metrics):
            yield FURTHER_KEYS
        if values.get("budget") is not None and not result.is_on_curve:
            yield CHOSEN_STRENGTH
        if result.public_key:
            yield PUBLIC_KEY
    if entry.is_on_curve and entry.values["choice"] in UNREACHED:
        yield UNREACHED[entry.values["choice"]]
    for each in entry.first.uncorrected:
        yield f"{UNCORRECTED.strip()} Predates the correction '{each.name}': {each.says}"
    for metric in metrics:
        if (seeds := len(entry.having(metric))) < len(entry.results):
            yield f"Only {seeds} of {len(entry.results)} seeds measured {entry.catalogue.titles[metric]}."
    if (bits := entry.values.get("message_bits")) and any(name in metrics for name in OF_MESSAGES):
        yield f"It carries a message of {bits} bits."
    if entry.dependent:
        yield DEPENDENT
    if entry.values.get("n_keys") == 1:
        yield ONE_KEY


def kl_notes(rows: Iterable[Values]) -> list[str]:
    """Where a KL divergence is not that of the whole step."""
    return [KL_BASES[row["kl_basis"]] for row in rows if row.get("kl_basis") in KL_BASES]


def _unbounded(values: Values, metrics: Collection[str]) -> list[str]:
    found = []
    for metric in (name for name in metrics if name.removeprefix(CALIBRATED).startswith("tpr_at_")):
        why = values.get(f"{CALIBRATED}unbounded" if metric.startswith(CALIBRATED) else "unbounded")
        found.append(unbounded_at(why or "", metric))
    return list(dict.fromkeys(filter(None, found)))
