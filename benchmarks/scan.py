"""What `detector=scan` finds of a watermarked run of tokens in human text; a simulation, and not a test.

Run `python -m benchmarks.scan` with TRACEMARK_DATA set. The human text is C4's, in ModernBERT's tokens. No model
writes the run: each token is the one that the rule prefers of two, drawn by C4's token frequencies. Each text has a key
of its own.
"""

import numpy as np
from scipy import stats

import tracemark
from benchmarks.false_positives import rows
from tracemark.bench.watermarks.clocks import Clocks
from tracemark.bench.watermarks.gumbel import PositionNoise
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.runtime.process import prepare_process

PRESETS = ("unigram", "kgw", "dgmark", "tango", "gumbel", "racemark")  # one for each keyed rule
TEXTS, TOKENS, PLANTED, CANDIDATES, FPR = 200, 2000, 200, 2, 0.001


def planted_run(rule, key, candidates):
    """Left to right, since a token's colour may depend on those before it."""
    places = np.arange(len(candidates))
    if isinstance(rule, PositionNoise):
        return candidates[places, rule.draws(key, places[:, None], candidates).argmax(1)]
    if isinstance(rule, Clocks):
        uniforms = rule.uniforms(key, np.arange(1), candidates.ravel()).reshape(candidates.shape)
        return candidates[places, uniforms.argmin(1)]
    run = candidates[:, 0].copy()
    for place in places:
        for token in candidates[place]:
            run[place] = token
            if rule.cells(key, run[: place + 1]).green[-1]:
                break
    return run


def share(flags):
    low, high = stats.binomtest(int(sum(flags)), len(flags)).proportion_ci(method="wilson")
    return f"{np.mean(flags):.2f} [{low:.2f}, {high:.2f}]"


def overlap(found, true):
    shared = max(min(found[1], true[1]) - max(found[0], true[0]), 0)
    return shared / (found[1] - found[0] + true[1] - true[0] - shared)


def table_row(preset, codec, human):
    settings = {"rule": {"pair_weight": 0}} if preset == "racemark" else {}  # its run is planted by token clocks alone
    watermark, random = tracemark.load_watermark(preset, "any", **settings), np.random.default_rng(0)
    default, scan = (watermark.detector(name, codec) for name in ("default", "scan"))
    flags, overlaps = [], []
    for index in range(TEXTS):
        key, host = Key(f"key {index}"), human[index * TOKENS : (index + 1) * TOKENS]
        run = planted_run(watermark.rule, key, random.choice(human, (PLANTED, CANDIDATES)))
        start = random.integers(TOKENS - PLANTED)
        text = np.r_[host[:start], run, host[start + PLANTED :]]
        found = [default.test(key, run), default.test(key, text), scan.test(key, text), scan.test(key, host)]
        flags.append([each.p_value <= FPR for each in found])
        if flags[-1][2]:
            overlaps.append(overlap(found[2].span, (start, start + PLANTED)))
    alone, whole, scanned, false = np.transpose(flags)
    low, high = stats.t.interval(0.95, len(overlaps) - 1, np.mean(overlaps), stats.sem(overlaps))
    mean = f"{np.mean(overlaps):.2f} [{low:.2f}, {high:.2f}], n = {len(overlaps)}"
    return f"| `{preset}` | {share(alone)} | {share(whole)} | {share(scanned)} | {mean} | {false.sum()} |"


def main():
    prepare_process()
    codec = tracemark.load_model("modernbert").codec
    human = np.concatenate(codec.encode_all([row["text"][:4000] for row in rows("c4-realnewslike")[:1500]]))
    assert len(human) >= TEXTS * TOKENS
    for preset in PRESETS:
        print(table_row(preset, codec, human), flush=True)


if __name__ == "__main__":
    main()
