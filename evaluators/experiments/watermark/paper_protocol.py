"""LFBB's published figures beside ours, with each way in which the settings differ."""

import math
from collections.abc import Mapping
from typing import Any

from tracemark.bench.execution.progress import log
from tracemark.bench.files import write_text
from tracemark.evaluators.experiments.views.labels import method_name
from tracemark.evaluators.results.published import LFBB, as_printed
from tracemark.evaluators.results.tables import Rows, grouped, markdown, with_calibrated, with_interval
from tracemark.evaluators.results.wording import label_title
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.stats.score_metrics import CALIBRATED

Values = Mapping[str, Any]
TEMPERATURE = 0.5
PROTOCOL = {
    "model": "llada",
    "data": "waterbench",
    "length": "t256_b32",
    "decoding": "confidence",
    "temperature": TEMPERATURE,
    "top_k": None,
    "mode": "exact",
    "judge": "Qwen/Qwen3-8B",
}
COLUMNS = {
    "tpr_at_1pct": "TPR at 1%",
    "tpr_at_0p1pct": "TPR at 0.1%",
    "log_ppl": "Log perplexity",
    "rating": "Rating",
    "loops": "Loops",
}
ALWAYS_DIFFERENT = (
    "Even under its protocol, the prompts are another sample of WaterBench, and the negatives differ. "
    "Our perplexity pools all tokens and uses no chat template, where the paper's is a mean over templated answers. "
    "Ratings and loops are by our own definitions."
)


def beside_the_paper(rows: Rows, job: Job, perplexity_model: str | None) -> None:
    """tables/published.md, from the rows of unattacked texts at each strength."""
    clean = [row for row in rows if row.get("budget") is None and row.get("attack") == "none"]
    at_its_temperature = [row for row in clean if row["temperature"] == TEMPERATURE]
    ours = [same[0] for same in grouped(at_its_temperature or clean, lambda row: row["generation"]).values()]
    if not ours:
        return
    caption, published = as_printed(LFBB)
    pairs = [(row, next((line for line in published if _is_same_method(row, line)), {})) for row in ours]
    pairs += [({}, line) for line in published if all(line is not theirs for _, theirs in pairs)]
    header = ["Method", *(f"{title}, {whose}" for title in COLUMNS.values() for whose in ("ours", "the paper's"))]
    differences = _differences(ours, perplexity_model)
    verdict = f"Not comparable with the paper's: our {differences}." if differences else "Our rows follow its protocol."
    above = [f"The paper's table: {caption}", verdict, ALWAYS_DIFFERENT]
    table = markdown("Measured, beside the paper's", above, header, [_cells(*pair) for pair in pairs])
    write_text(job.file("tables/published.md"), table)
    if not differences:
        log.info("%s", table)


def _is_same_method(row: Values, line: Values) -> bool:
    """Its dgMARK is greedy and unkeyed, and `bands` lacks its predictor, so neither has a counterpart here."""
    if (row["watermark"], row["temperature"], row["decoding"]) != (line["method"], TEMPERATURE, "confidence"):
        return False
    return not line["delta"] or row["strength"] == float(line["delta"]) * TEMPERATURE


def _differences(rows: Rows, perplexity_model: str | None) -> str:
    """An order that a method forces is part of that method, and not of the protocol."""
    found = {name: dict.fromkeys({**row, "judge": perplexity_model}.get(name) for row in rows) for name in PROTOCOL}
    if PROTOCOL["decoding"] in found["decoding"]:
        del found["decoding"]
    others = {name: [str(each) for each in values if each != PROTOCOL[name]] for name, values in found.items()}
    return "; ".join(f"{label_title(name)} is {', '.join(values)}" for name, values in others.items() if values)


def _cells(row: Values, theirs: Values) -> list[str]:
    """The paper's thresholds are empirical, so our rates are the calibrated ones."""
    name = method_name(row) if row else theirs["method"]
    if theirs.get("delta"):
        name += f" (δ = {theirs['delta']})"
    logs = {f"log_{key}": math.log(row[key]) for key in ("ppl", "ppl_lo", "ppl_hi") if row.get(key)}
    figures, cells = with_calibrated(row) | logs, [name]
    for metric in COLUMNS:
        own = CALIBRATED + metric if metric.startswith("tpr") else metric
        cells += [with_interval(figures, own, 3) if row else "not run", theirs.get(metric, "")]
    return cells
