"""The notes under a table, and the advice that only its author gets, on the terminal."""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping

from tracemark.bench.execution.progress import log
from tracemark.evaluators.report.load.rows import Values
from tracemark.evaluators.report.load.stored_notes import advice_in, is_unbounded_at, note_on
from tracemark.evaluators.report.rank.entries import TOO_COSTLY, TOO_WEAK, UNCORRECTED, LeaderboardEntry
from tracemark.evaluators.report.rank.leaderboards import Leaderboard
from tracemark.evaluators.report.render.notes import Note, listed
from tracemark.evaluators.results.catalogue import OF_MESSAGES
from tracemark.evaluators.results.tables import PUBLIC_KEY, unscored, with_interval
from tracemark.evaluators.stats.score_metrics import CALIBRATED, RATES
from tracemark.evaluators.stats.thresholds import negatives_to_bound

Shown = Mapping[Leaderboard, Collection[str]]
"""The metrics that a table shows of each leaderboard."""
OF_SCORES = r"^auc|^accuracy|pr_at_"
ONE_KEY = "Only one key was used, so the intervals and tests do not allow for the variation between keys."
DEPENDENT = "Seeds that share their texts or a trained model with another seed are left out."
CHOSEN_STRENGTH = (
    "From release 0.2 or earlier: one strength was chosen on calibration prompts, so its quality may miss the budget. "
    "It is not ranked together with curves."
)
UNREACHED = {
    TOO_COSTLY: "A TPR is “not reached” if even the weakest strength is over the budget, or repeats itself.",
    TOO_WEAK[0]: "Even the strongest strength that was tried is under the budget, so the TPR is a lower bound (≥).",
    TOO_WEAK[1]: "Answers repeat themselves before the budget is used up, so the TPR is a lower bound (≥).",
}
NO_COST = (
    "The weakest strength is distortion-free, so the curve takes its cost to be zero. "
    "Its measured cost differs from that only by chance."
)
KL_BASES = {
    "forced order": "The KL divergence leaves out the cost of the unmasking order that the watermark forces.",
    "token": "The KL divergence is that of each unmasked token, and leaves out any change in which one is unmasked.",
    "reported": "The KL divergence is as the watermark itself reports it.",
}
FURTHER_KEYS = (
    "To measure an FPR of 0.1%, each negative was scored under several keys. That FPR is an average over those keys."
)
UNBOUNDED = (
    "Too few negatives set the threshold for {:g}% FPR, so the true TPR there could be as low as 0. "
    "Ruling that out needs {} independent negatives."
)
ENOUGH_KEYS = 16


def in_full(title: str) -> str:
    """A metric's title, where there is room to say what its percentage is."""
    return re.sub(r"^TPR at [\d.]+%", r"\g<0> FPR", title)


def star(entry: LeaderboardEntry) -> str:
    return "*" if entry.standing.get("significant") else ""


def control_name(control: LeaderboardEntry) -> str:
    if "(" in control.name:
        return f"the control “{control.name}”"
    order = control.values.get("decoding")
    return f"the {control.name} answers" + (f" (unmasking order: {order})" if order else "")


def on_entropy(leaderboard: Leaderboard) -> list[str]:
    """It is the unwatermarked sampler's, so one figure serves all the rows."""
    measured = (entry.values for entry in leaderboard.entries if entry.values.get("entropy") is not None)
    if values := next(measured, None):
        return [f"The unwatermarked sampler's entropy is {with_interval(values, 'entropy')} nats a token."]
    return []


def references(shown: Shown) -> list[str]:
    """What the stars and the ratios are measured against, where the table has any, and where lower is better."""
    starred = [each for each, metrics in shown.items() if each.metric in metrics]
    baselines = [*dict.fromkeys(each.baseline.name for each in starred if each.baseline)]
    controls = [each.control for each, metrics in shown.items() if each.control and "ppl_ratio" in metrics]
    said = []
    if baselines:
        said.append(
            f"* means a statistically significant difference from the baseline ({listed(baselines)}), "
            "at the 5% level with Holm's correction."
        )
    for leaderboard, metrics in shown.items():
        catalogue, chosen = leaderboard.catalogue, (leaderboard.metric, *leaderboard.added)
        lower = (name for name in metrics if catalogue.sign(name) < 0 and name in chosen)
        said += [f"For {catalogue.titles[name]}, lower is better." for name in lower]
    names = dict.fromkeys(control_name(control) for control in controls if not control.text_only)
    return list(dict.fromkeys(said)) + [f"The perplexity ratio is relative to {name}." for name in names]


def footnotes(
    shown: Shown,
    only: Container[LeaderboardEntry] | None = None,
    intervals: bool = True,
    headings: Mapping[Leaderboard, str] | None = None,
) -> list[Note]:
    """About the figures that a table shows. Each comes once, and names its entries unless it holds for all.

    Given each leaderboard's column heading, a note that holds for only some of an entry's columns names them.
    A note is not repeated where a longer one says the same.
    """
    about: dict[str, dict[str, dict[str, LeaderboardEntry]]] = {}  # by note, entry's name and column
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
                about.setdefault(text, {}).setdefault(entry.name, {})[heading] = entry
    for text in [text for text in about if any(other.startswith(text) and other != text for other in about)]:
        if not everyone.intersection(about[text]):
            del about[text]
    notes = []
    for text, own in about.items():
        whose = {_in_columns(name, held, columns[name]): list(held.values()) for name, held in own.items()}
        notes.append(Note(text, whose, names_them=not everyone <= set(whose)))
    return notes


def _in_columns(name: str, held: Collection[str], columns: set[str]) -> str:
    return name if set(held) == columns else f"{name}, under {' and '.join(held)}"


def advise(entries: Iterable[LeaderboardEntry]) -> None:
    """Tells the user, on the terminal, what would make these entries' figures better."""
    messages = []
    for entry in entries:
        if 0 < (entry.values.get("n_keys") or 0) < ENOUGH_KEYS:
            messages.append(
                f"Few keys cannot show whether a difference holds under other keys. Run with keys={ENOUGH_KEYS}"
            )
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
            yield f"Some texts could not be scored: {fate}."
        if intervals and entry.competes:
            yield from _unbounded(values, metrics)
        if "kl" in metrics and values.get("kl_basis") in KL_BASES:
            yield KL_BASES[values["kl_basis"]]
        if values.get("starts_at_no_cost"):
            yield NO_COST
        if values.get("keys_at_0p1pct") and any(name.endswith("at_0p1pct") for name in metrics):
            yield FURTHER_KEYS
        if values.get("budget") is not None and not result.is_on_curve:
            yield CHOSEN_STRENGTH
        if result.public_key:
            yield PUBLIC_KEY
    if entry.is_on_curve and entry.values["choice"] in UNREACHED:
        yield UNREACHED[entry.values["choice"]]
    for each in entry.first.uncorrected:
        yield f"{UNCORRECTED.strip()} This run predates the correction '{each.name}': {each.says}"
    for metric in metrics:
        if (seeds := len(entry.having(metric))) < len(entry.results):
            yield f"Only {seeds} of {len(entry.results)} seeds measured {entry.catalogue.titles[metric]}."
    if (bits := entry.values.get("message_bits")) and any(name in metrics for name in OF_MESSAGES):
        yield f"The watermark carries a message of {bits} bits."
    if entry.dependent:
        yield DEPENDENT
    if entry.values.get("n_keys") == 1:
        yield ONE_KEY


def kl_notes(entries: Iterable[LeaderboardEntry]) -> list[Note]:
    """For a chart, where a KL divergence is not that of the whole step."""
    about: dict[str, dict[str, list[LeaderboardEntry]]] = {}
    for entry in entries:
        for result in (each for own in entry.results for each in own.strengths or [own]):
            if text := KL_BASES.get(result.values.get("kl_basis", "")):
                about.setdefault(text, {}).setdefault(entry.method_name, []).append(entry)
    return [Note(text, own, names_them=True) for text, own in about.items()]


def _unbounded(values: Values, metrics: Collection[str]) -> Iterator[str]:
    for metric in (name for name in metrics if name.removeprefix(CALIBRATED).startswith("tpr_at_")):
        why = values.get(f"{CALIBRATED}unbounded" if metric.startswith(CALIBRATED) else "unbounded")
        level = RATES[metric.rpartition("_at_")[2]]
        if is_unbounded_at(why or "", level):
            yield UNBOUNDED.format(level * 100, negatives_to_bound(level))
