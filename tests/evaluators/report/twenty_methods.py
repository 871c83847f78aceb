"""One invented run of 20 watermarks: their curves at two budgets, and an ablation of the temperature."""

import numpy as np

from tests.evaluators.report.invented import invented_curve, measured
from tracemark.evaluators.results.curves import CURVES, write_curves
from tracemark.evaluators.results.files import write_results
from tracemark.evaluators.results.rows import Outcome, Row, RowKey
from tracemark.evaluators.stats.score_metrics import evaluate
from tracemark.evaluators.stats.scores import Scores

NAMES = [f"w{number:02}" for number in range(1, 21)]
LABELS = {"model": "invented", "length": "t64_b16", "temperature": 0.5}
TEXTS = 64
LOOPING = "3 of 64 answers loop"
TYPOS = "Typos <b>a text</b>"


def detected(name, temperature=0.5):
    """Of its 64 texts, those that the one before it detects and two more. At temperature 1 the best detect all."""
    return min(int((10 + 2 * NAMES.index(name)) * 2 * temperature), TEXTS)


def with_bounds(name, value):
    return {name: value, f"{name}_lo": 0.95 * value, f"{name}_hi": 1.05 * value}


def rows_at(temperature):
    """w01 has three detectors that agree, and w02 has a notice. Each has a user's metric: its number and a half."""
    shared = LABELS | {"experiment": "watermark", "data": "ablated", "attack": "none", "temperature": temperature}
    shared |= with_bounds("entropy", 1.5 * temperature)
    conditions = {"data.name": "ablated", "decoding.temperature": temperature}
    for place, name in enumerate(NAMES):
        values = np.append(np.where(np.arange(TEXTS) < detected(name, temperature), 5, 1), np.linspace(0, 1.9, TEXTS))
        scores = Scores([*range(TEXTS)] * 2, np.arange(2 * TEXTS) < TEXTS, values)
        own = shared | {"watermark": name, "negatives": "unmarked", "notice": LOOPING if name == "w02" else None}
        own |= evaluate(scores, None, "exact") | with_bounds("ppl", 22 + place) | with_bounds("kl", 0.02 * (place + 1))
        own |= with_bounds("typos", place + 1.5) | {"n_typos": 2}
        typos = {"typos": measured([place + 1, place + 2], False, title=TYPOS)}
        for detector in ("exact", "z", "window") if name == "w01" else ("exact",):
            key = RowKey(conditions, {"kind": name}, {"key": "k"})
            yield Row(own | {"detector": detector}, scores, key, measured=typos)
    yield Row(shared | {"watermark": "none", "n_texts": TEXTS} | with_bounds("ppl", 20), key=RowKey(conditions))


def write_twenty_methods(folder):
    rows, curves = [*rows_at(0.5), *rows_at(1.0)], {}
    for place, name in enumerate(NAMES):
        found = invented_curve(name, 0.3 + 0.05 * place, (0.1, 0.25), cost=0.06 + 0.007 * (place * 7 % 20), **LABELS)
        rows, curves = rows + found[0], curves | found[1]
    write_results(folder, Outcome(rows), [], {}, {})
    write_curves(folder / CURVES, curves)
