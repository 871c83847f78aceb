"""What the first run's rows show, in sentences. Every verdict is a paired test of the rows' own scores."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from tracemark.evaluators.experiments.views.labels import attack_name
from tracemark.evaluators.results.rows import Row
from tracemark.evaluators.results.tables import grouped, with_interval
from tracemark.evaluators.stats.auc import auc
from tracemark.evaluators.stats.comparison import LEVEL, ComparedMethod, Difference, lead
from tracemark.evaluators.stats.intervals import Estimate
from tracemark.evaluators.stats.rate_difference import Outcomes
from tracemark.evaluators.stats.score_metrics import thresholds

TPR = "tpr_at_1pct"
ANALYTIC_THRESHOLD = thresholds(None, "exact")["1pct"]
PAIRS = {
    "cca": "two checkpoints of one fine-tuning run of {model}",
    "ira": "two fine-tuning runs of {model}",
    "quantised": "a fine-tuned {model} and its quantised copy",
}
SCORERS = {
    ("ddm", "gta"): 'DDM + GTA, the method of "Every Step Counts",',
    ("summaries", "kernel"): "kernel, tracemark's own classifier,",
}
NOT_MATCHED = "Their strengths were not tuned to equal perplexity; run experiment=watermark_frontier for that."
EDITS = {"delete": "deleted", "substitute": "replaced"}


def conclusions(rows: Sequence[Row]) -> list[str]:
    """Paragraphs, in Markdown's shape: a list's items are lines that start with a hyphen."""
    halves = grouped(rows, lambda row: row.values["experiment"])
    said = [_attribution(halves["attribution"])]
    if watermarked := [row for row in halves["watermark"] if row.values["watermark"] != "none"]:
        said.append(_watermarks(watermarked))
    if notices := dict.fromkeys(_notice(row) for row in rows if row.values.get("notice")):
        said.append("\n- ".join(["Read these figures with care:", *notices]))
    return [*said, "Brackets are 95% confidence intervals."]


def _notice(row: Row) -> str:
    """An attribution row's names its model already."""
    if row.values["experiment"] == "attribution":
        return f"{row.values['notice']}."
    return f"{_watermark_name(row)}: {row.values['notice']}."


def _attribution(rows: list[Row]) -> str:
    rivals = [row for row in rows if row.values["control"] != "self"]
    baseline = next(row for row in rivals if row.values["attribution"] == "bag_of_tokens")
    first = rivals[0].values
    names = first["candidates"].split(", ")
    candidates = ", ".join(names)
    if len(names) == 2 and first["scenario"] in PAIRS:
        candidates = PAIRS[first["scenario"]].format(model=first["model"])
    answers = first["n_positive"] + first["n_negative"] if len(names) == 2 else first["n_positive"]
    opening = (
        f"Attribution: which model wrote an answer? The candidates are {candidates}. Each scorer learns from "
        f"{first['n_reference']} answers of each, and is tested on {answers} others in all. An AUC of 0.5 is "
        "chance, and 1 is perfect. A trajectory is the model's confidence at each position and step of decoding."
    )
    lines = [_auc_sentence("The text-only baseline, which reads only the answer's tokens,", baseline)]
    for row in (row for row in rivals if row is not baseline):
        lines.append(_auc_sentence(_scorer_name(row), row) + _against_baseline(row, baseline))
    return "\n- ".join([opening, *lines])


def _scorer_name(row: Row) -> str:
    feature, scorer = row.values["feature"], row.values["attribution"]
    return SCORERS.get((feature, scorer), f"{scorer} on the feature {feature}" if feature else scorer)


def _auc_sentence(name: str, row: Row) -> str:
    if row.values["auc"] is None:
        return f"{name} has no AUC" + (f" ({note})." if (note := row.values.get("note")) else ".")
    reading = " from trajectories" if row.values.get("access") in ("history", "confidence") else ""
    return f"{name} has an AUC of {with_interval(row.values, 'auc', 2)}{reading}."


def _against_baseline(row: Row, baseline: Row) -> str:
    if not (row.scores and baseline.scores) or None in (row.values["auc"], baseline.values["auc"]):
        return ""
    own, theirs = auc(row.scores), auc(baseline.scores)
    assert own and theirs
    difference = lead(ComparedMethod(own), ComparedMethod(theirs))
    if difference.p_value >= LEVEL:
        return f" There is no significant difference from the baseline: {_shown(difference)}."
    side = "above" if difference.value > 0 else "below"
    return f" That is {side} the baseline by {_size(difference)}, which is statistically significant."


def _watermarks(rows: list[Row]) -> str:
    by_name = grouped(rows, _watermark_name)
    main = {name: _main_rows(own) for name, own in by_name.items()}
    first = next(iter(main.values()))[0].values
    keys = "one key" if first.get("n_keys", 1) == 1 else f"{first['n_keys']} keys"
    opening = (
        f"Watermarks: is the text still detected after an edit? {first['model']} answered {first['n_positive']} "
        f"prompts with each watermark, under {keys}. The true-positive rate (TPR) is the share of watermarked texts "
        "that are detected, at a false-positive rate of 1%. Higher perplexity means less fluent text."
    )
    lines = [" ".join(_of_watermark(name, own, by_name[name])) for name, own in main.items()]
    if len(main) == 2:
        lines += _comparison(*(own[-1] for own in main.values()))
    return "\n- ".join([opening, *lines])


def _watermark_name(row: Row) -> str:
    name = row.values["watermark"]
    return {"dgmark": "dgMARK", "none": "unwatermarked"}.get(name, name)


def _main_rows(rows: list[Row]) -> list[Row]:
    """Of the job's own detector, one for each attack. The row without an attack comes first."""
    own = [row for row in rows if row.values["detector"] == rows[0].values["detector"]]
    chosen = []
    for attacked in grouped(own, lambda row: attack_name(row.values)).values():
        chosen.append(next((row for row in attacked if row.values[TPR] is not None), attacked[0]))
    return sorted(chosen, key=_is_edited)


def _is_edited(row: Row) -> bool:
    return bool(row.values["attack"] != "none")


def _when(row: Row) -> str:
    if not _is_edited(row):
        return "as written"
    if done := EDITS.get(row.values["attack"]):
        return f"after {row.values['amount'] * 100:g}% of the tokens are {done}"
    return f"after the attack '{attack_name(row.values)}'"


def _of_watermark(name: str, main: list[Row], every_detector: list[Row]) -> list[str]:
    written = main[0].values
    if written.get("strength") is not None:
        name += f" at strength {written['strength']:g}"
    if any(row.values[TPR] is None for row in main):
        aucs = (f"{with_interval(row.values, 'auc', 2)} {_when(row)}" for row in main)
        said = [f"{name} has no TPR, since too few texts could be tested. Its AUC is {', and '.join(aucs)}."]
    else:
        said = [f"{name} is detected in {', and in '.join(map(_detected, main))}."]
        if _has_analytic_threshold(main[0]):
            said.append(_false_positives(main[0]))
    windows = [row for row in every_detector if row.values["detector"] == "window" and _is_edited(row)]
    if windows and written["detector"] != "window" and windows[0].values["auc"] is not None:
        figure = with_interval(windows[0].values, "auc", 2)
        said.append(
            "The dgMARK paper offers a second detector for edited text, which scores short windows. "
            f"After the edit, that tells watermarked from unwatermarked texts with an AUC of {figure}."
        )
    return [*said, *_quality(written)]


def _quality(values: dict[str, Any]) -> list[str]:
    if values.get("ppl_ratio") is None:
        return ["Its cost in perplexity was not measured."]
    said = [f"Its perplexity is {with_interval(values, 'ppl_ratio', 2)} times that of unwatermarked text."]
    if (values.get("bigram_change_hi") or 0) < 0:
        change = with_interval(values, "bigram_change", 2)
        said.append(
            f"It repeats itself more, which lowers perplexity: its share of distinct bigrams moves by {change}."
        )
    return said


def _detected(row: Row) -> str:
    texts = row.values["n_positive"]
    return f"{round(row.values[TPR] * texts)} of {texts} texts {_when(row)} (TPR {with_interval(row.values, TPR, 2)})"


def _has_analytic_threshold(row: Row) -> bool:
    return bool(row.scores) and row.values[TPR] is not None and row.values["threshold_source"] == "exact"


def _false_positives(row: Row) -> str:
    assert row.scores
    scores = row.scores.counted
    flagged = scores.flagged(ANALYTIC_THRESHOLD)[~scores.labels]
    return f"Its detector flags {flagged.sum()} of {len(flagged)} unwatermarked texts."


def _comparison(first: Row, second: Row) -> list[str]:
    if not (_has_analytic_threshold(first) and _has_analytic_threshold(second)):
        return []
    difference = lead(_detections(first), _detections(second))
    names, when = [_watermark_name(first), _watermark_name(second)], _when(first).capitalize()
    if difference.p_value >= LEVEL:
        said = f"{when}, there is no significant difference between the TPRs of {' and '.join(names)}"
        said += f": {_shown(difference)}."
    else:
        higher, lower = names if difference.value > 0 else names[::-1]
        said = f"{when}, the TPR of {higher} is above that of {lower} by {_size(difference)}"
        said += ", which is statistically significant."
    return [f"{said} {NOT_MATCHED}"]


def _detections(row: Row) -> ComparedMethod:
    """Which prompts' texts were detected, and each key's part in the error."""
    scores = row.scores
    assert scores
    flagged = scores.flagged(ANALYTIC_THRESHOLD)
    places = [place for place, watermarked in enumerate(scores.labels) if watermarked]
    hits = {str(scores.ids[place]): float(flagged[place]) for place in places}
    outcomes = Outcomes(hits, Estimate(*(row.values[TPR + end] for end in ("", "_lo", "_hi"))))
    by_key: dict[Hashable, float] = defaultdict(float)
    if scores.keys is not None:
        influences = outcomes.influences
        for place in places:
            by_key[int(scores.keys[place])] += influences[str(scores.ids[place])]
    return ComparedMethod(outcomes, dict(by_key))


def _shown(difference: Difference) -> str:
    return f"{difference.value:+.2f} [{difference.low:+.2f}, {difference.high:+.2f}]"


def _size(difference: Difference) -> str:
    """Without its sign, which the sentence gives."""
    low, high = sorted((abs(difference.low), abs(difference.high)))
    return f"{abs(difference.value):.2f} [{low:.2f}, {high:.2f}]"
