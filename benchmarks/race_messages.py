"""`python -m benchmarks.race_messages RUN`: how often racemark's message is recovered, by bits and length.

RUN is the folder of a finished run with racemark's texts, made with 64 subkeys and no message. TRACEMARK_KEY is its
key. Nothing is decoded: a text of subkey k is the text that carries the message k, or with under 6 bits, k's top bits.

Without RUN, it times the detectors on distinct random tokens, which is their worst case.
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from tracemark.bench.attacks.base import Means
from tracemark.bench.attacks.edits import Edit
from tracemark.bench.hashing import generator
from tracemark.bench.watermarks.clocks import SUBKEYS, Clocks
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.race import private_choices
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.config.stored import WatermarkedRun
from tracemark.evaluators.results.files import read_results
from tracemark.evaluators.runtime.process import prepare_process
from tracemark.evaluators.stats.intervals import rate

BITS, LENGTHS, FPR = (4, 8, 12, 16), (32, 64, 128), 0.01
DELETION = Edit(operation="delete", unit="token", rate=0.3)


def rule_of(run):
    """The run's own, or in a study of several watermarks, the preset's."""
    own = run.config.watermark
    if not (own and own.name == "racemark"):
        own = RunConfig.compose(["model=tiny", "watermark=racemark"]).watermark
    if (own.rule.subkeys, own.message_bits) != (SUBKEYS, 0):
        sys.exit(f"The run must have {SUBKEYS} subkeys and no message")
    return own.rule


def texts_by_condition(folder):
    """The lines of samples.jsonl, by their rows' temperature and strength."""
    rows = [row for row in read_results(folder)["rows"] if row.get("watermark") == "racemark"]
    conditions = {
        row["generation"]: (row["temperature"], row.get("strength") or 0) for row in rows if row.get("generation")
    }
    found = defaultdict(dict)
    for line in map(json.loads, (folder / "samples.jsonl").read_text(encoding="utf-8").splitlines()):
        if line["generation"] in conditions:
            found[conditions[line["generation"]]][line["id"]] = line
    if not found:
        sys.exit(f"{folder} has no texts of racemark")
    return {condition: list(lines.values()) for condition, lines in sorted(found.items())}


def outcomes(rule, codec, keys, subkeys, texts):
    """[2, texts]: whether the message is read right, and whether `exact` detects the text."""
    detector, found = rule.detectors(codec)[0].over_keys, []
    for key, subkey, ids in zip(keys, subkeys, codec.encode_all(texts), strict=True):
        read = detector.test(key, ids)
        found.append((read.message == subkey // rule.subkeys, read.p_value <= FPR) if read else (False, False))
    return np.array(found).T


def share(hits):
    found = rate(hits)
    return f"{found.value:.2f} [{found.low:.2f}, {found.high:.2f}]"


def main(folder):
    run = WatermarkedRun.read(folder)
    rule, codec, seed, key = rule_of(run), run.config.model.codec, run.config.general.seed, run.key()
    run.require(run.config.watermark, key, codec)
    means = Means(None, codec, seed, ())
    for (temperature, strength), lines in texts_by_condition(folder).items():
        keys = [key.at(line["key_index"]) for line in lines]
        subkeys = [private_choices(generator("steering", seed, str(line["id"])), SUBKEYS)[1] for line in lines]
        print(f"\nTemperature {temperature}, strength {strength}, {len(lines)} texts. Exact recovery; in parentheses,")
        print(f"the share that is also detected at p ≤ {FPR}, and the count detected with a wrong message.\n")
        print(f"| Tokens | Deleted | {' | '.join(f'{bits} bits' for bits in BITS)} |\n|---|---|{'---|' * len(BITS)}")
        for length in LENGTHS:
            clean = [codec.decode(line["token_ids"][:length]) for line in lines]
            for deleted, texts in ((0, clean), (DELETION.rate, DELETION.apply(clean, means))):
                cells = []
                for bits in BITS:
                    carrier = Clocks(common=rule.common, pair_weight=rule.pair_weight, message_bits=bits)
                    right, detected = outcomes(carrier, codec, keys, subkeys, texts)
                    cells.append(f"{share(right)} ({(right & detected).mean():.2f}; {(detected & ~right).sum()})")
                print(f"| {length} | {deleted:.0%} | {' | '.join(cells)} |", flush=True)


def timings():
    key, random = Key("timing"), np.random.default_rng(0)
    for bits, index in ((16, 0), (12, 1)):
        rule = Clocks(common=0, message_bits=bits)
        detector, winners = rule.detectors()[index], rule.uniforms(key, np.arange(1), np.arange(50_000))[0] < 0.2
        for tokens in (128, 256, 1024):
            seconds = []
            for _ in range(3):
                ids, start = random.choice(np.flatnonzero(winners), tokens, replace=False), time.process_time()
                detector.test(key, ids)
                seconds.append(time.process_time() - start)
            print(f"{detector.name}, {bits} bits, {tokens} tokens: {np.median(seconds):.2f} CPU seconds", flush=True)


if __name__ == "__main__":
    prepare_process()
    if sys.argv[1:]:
        main(Path(sys.argv[1]))
    else:
        timings()
