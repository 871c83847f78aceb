"""How `tracemark detect` grows with its input; not a test.

Run `python -m benchmarks.detect [PRESET...] [detector=NAME]`.
Times are CPU seconds of the whole command once it is imported and composed: reading, tokenising, testing and printing.
Ordinary text is drawn by Zipf's law from 30,000 tokens, and looping text repeats six of them.
"""

import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

import numpy as np

import tracemark
from tracemark.api.arguments import TextReader
from tracemark.api.detection import detect_each
from tracemark.bench.execution.progress import log
from tracemark.bench.models.tiny import Tiny, write_tokenizer
from tracemark.bench.watermarks.scan import SCAN, can_scan
from tracemark.bench.watermarks.tails import pattern_tail
from tracemark.commands.output import emit
from tracemark.evaluators.runtime.process import prepare_process

PRESETS = ("pattern_mark", "dgmark_unkeyed", "kgw", "unigram", "tango", "gumbel", "racemark")  # one for each rule
LONGEST, VOCABULARY, ROUNDS = 990_000, 30_000, 3


def text(kind, characters, seed=0):
    if kind == "looping":
        return (" the box is in a day" * (characters // 20 + 1))[:characters]
    weights = 1 / np.arange(1, VOCABULARY + 1)
    words = np.random.default_rng(seed).choice(VOCABULARY, characters // 3, p=weights / weights.sum())
    return "".join(f" w{word}" for word in words)[:characters]


def seconds(file, watermark, model, detector):
    pattern_tail.cache_clear()
    started = time.process_time()
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        found = detect_each(file, watermark, model, detector, 0.001, None, None, TextReader(None, None, None), None)
        emit(map(asdict, found), [])
    return time.process_time() - started


def write(file, records):
    lines = (json.dumps({"text": record}) for record in records)
    file.write_text(f"[{','.join(lines)}]" if file.suffix == ".json" else "\n".join(lines))
    return file


def extra_megabytes(*arguments):
    """The peak over what a copy of this process starts with."""

    def child(queue):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        seconds(*arguments)
        queue.put((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000)

    context = multiprocessing.get_context("fork")
    process = context.Process(target=child, args=(queue := context.SimpleQueue(),))
    process.start()
    process.join()
    assert process.exitcode == 0
    return queue.get()


def memory(folder, model):
    watermark = tracemark.load_watermark("dgmark", "a key")
    for name, characters, count in (("t.jsonl", LONGEST, 2), ("t.jsonl", 1000, 1000), ("t.json", 1000, 1000)):
        record, peaks = text("ordinary", characters), []
        for times in (1, 10):
            peaks.append(extra_megabytes(write(folder / name, [record] * count * times), watermark, model, None))
        print(f"{name}, {count} and {10 * count} texts of {characters}: {peaks[0]:.0f} and {peaks[1]:.0f} MB")


def times(folder, model):
    files = {
        kind: [write(folder / f"{kind}{size}.jsonl", [text(kind, size)]) for size in (LONGEST // 10, LONGEST)]
        for kind in ("ordinary", "looping")
    }
    asked = [each.removeprefix("detector=") for each in sys.argv[1:] if each.startswith("detector=")]
    for preset in [each for each in sys.argv[1:] if "=" not in each] or PRESETS:
        watermark = tracemark.load_watermark(preset, "a key")
        first = SCAN if can_scan(watermark.detectors("default", model.codec)) else "default"
        for detector in watermark.detectors(first, model.codec):
            if asked and detector.name not in asked:
                continue
            cells = []
            for kind, pair in files.items():
                # Ten short runs take turns with a long one, so that both meet the same load on the machine.
                turns = [pair[0]] * 10 + [pair[1]]
                spent = np.array(
                    [[seconds(file, watermark, model, detector.name) for file in turns] for _ in range(ROUNDS)]
                )
                short, long = np.median(spent[:, :-1].mean(1)), np.median(spent[:, -1])
                cells.append(f"{kind} {short:.3f} s, {long:.2f} s, {long / short:.1f}×")
            print(f"{preset} {detector.name}: {'; '.join(cells)}", flush=True)


def main():
    prepare_process()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.json").write_bytes((Tiny(name="tiny").folder() / "config.json").read_bytes())
        write_tokenizer(folder, VOCABULARY + 300)
        model = tracemark.load_model("tiny", path=name)
        log.setLevel("ERROR")
        tracemark.detect(text("looping", 20_000), tracemark.load_watermark("dgmark", "a key"), model)  # for its imports
        if not sys.argv[1:]:
            memory(folder, model)
        times(folder, model)


if __name__ == "__main__":
    main()
