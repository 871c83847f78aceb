"""Time and size of the report of many runs, and how soon its page responds; not a test.

Run `python -m benchmarks.report RUNS ATTACKS`, with Chromium on the PATH. The runs are invented: 10 marks under
that many attacks, with as many seeds as it takes. Each has 3 detectors, 300+300 scores and 300 texts of 256 tokens.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from itertools import count, islice, product
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from tracemark.evaluators.results.files import write_results
from tracemark.evaluators.results.rows import Outcome, Row, RowKey
from tracemark.evaluators.stats.score_metrics import evaluate
from tracemark.evaluators.stats.scores import Scores

TEXTS, TOKENS, MARKS = 300, 256, 10
REDRAW = "(state) => { const start = performance.now(); amend(state); drawPage(); return performance.now() - start; }"


def invent(folder, seed, attack, mark):
    draw, labels = np.random.default_rng([seed, attack, mark]), np.arange(2 * TEXTS) < TEXTS
    shared = {"experiment": "watermark", "watermark": f"mark{mark}", "attack": "delete", "amount": attack / 100}
    shared |= {"generation": f"{mark}-{seed}", "ppl": 20.0 + mark, "ppl_lo": 18.0, "ppl_hi": 35.0, "seed": seed}
    key, rows = RowKey({"attack.rate": attack / 100}, {"kind": mark}, {"seed": seed, "key": "k", "keys": 16}), []
    for detector in ("exact", "window", "z"):
        values = draw.normal(size=2 * TEXTS) + labels * (1 + mark / 3)
        scores = Scores([*range(TEXTS)] * 2, labels, values, np.arange(2 * TEXTS) % TEXTS % 16)
        rows.append(Row(shared | {"detector": detector} | evaluate(scores, None, "exact"), scores, key))
    line = {"generation": shared["generation"], "prompt": "word " * 30, "text": f"s{seed:03} " * TOKENS}
    shown = {"pieces": ["word "] * TOKENS, "marks": [1] * TOKENS, "commit_step": [*range(TOKENS)]}
    samples = [line | {"id": number} | (shown if number < 8 else {}) for number in range(TEXTS)]
    write_results(folder, Outcome(rows, samples), [], {}, {})


def main(runs, attacks, folder):
    jobs = ((seed, *rest) for seed in count() for rest in product(range(attacks), range(MARKS)))
    for number, job in enumerate(islice(jobs, runs)):
        invent(folder / str(number), *job)
    for flags in (["--no-figures"], []):
        start = time.perf_counter()
        subprocess.run(["tracemark", "report", folder, *flags], check=True, capture_output=True)
        print(f"report {' '.join(flags)}: {time.perf_counter() - start:.1f} s")
    file = folder / "report/report.html"
    print(f"{file.stat().st_size / 1e6:.1f} MB; {len([*folder.glob('report/charts/*.pdf')])} charts")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(file.as_uri())
        print(f"opens in {time.perf_counter() - start:.1f} s")
        states = [{"view": "tables"}, {"method": "mark3"}, {"view": "charts"}, {"view": "samples"}]
        print(f"slowest redraw: {max(page.evaluate(REDRAW, state) for state in states):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]), int(sys.argv[2]), Path(scratch))
