"""How often forged texts pass racemark's detector, against the texts seen; not a test.

`python -m benchmarks.forgery simulated` needs C4, and runs each forger on simulated texts under each of 20 keys.
`python -m benchmarks.forgery decoded RUN` runs `reuse` on the texts of a `watermark_frontier` run, under its key.
"""

import json
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.simulated_racemark import BY_STRENGTH, UNWATERMARKED, Simulator
from tracemark.bench.attacks.forgers import GuessedGreenList, WindowShape
from tracemark.bench.attacks.reuse import Reuser, shared_runs
from tracemark.bench.attacks.sorting import Sorter
from tracemark.bench.hashing import generator
from tracemark.bench.watermarks.clocks import common_tokens
from tracemark.bench.watermarks.detectors import KEY_MARGIN
from tracemark.bench.watermarks.keys import Key, environment_key
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.stats.intervals import rate

SEEN, KEYS, TOKENS, SHARE, RATE = (1, 16, 200, 1000, 4000), 20, 128, 0.5, 0.01
LIST = WindowShape((0,), 1)
CONFIG = RunConfig.compose(["experiment=watermark", "model=modernbert", "data=c4", "watermark=racemark"])
CODEC, RULE = CONFIG.model.codec, CONFIG.watermark.rule
EXACT = CONFIG.watermark.detector("exact", CODEC)


def p_value(key, ids):
    """Of a forged text, which reaches the detector as text."""
    return EXACT.test(key, CODEC.encode(CODEC.spell(ids))).p_value


def accepted(p_values):
    cells = []
    for name, bar in (("exact", RATE), ("per_key", RATE / KEY_MARGIN)):
        found = rate(passed := np.array(p_values) <= bar)
        cells.append(f"{name} {passed.sum()}/{len(passed)} [{found.low:.2f}, {found.high:.2f}]")
    return "; ".join(cells)


def describe(texts, p_values):
    """What the simulation is matched on."""
    common = common_tokens(CODEC, RULE.common)
    tokens = [{token for token in ids if not common[token]} for ids in texts[:200]]
    overlap = np.mean([len(one & other) for one, other in combinations(tokens, 2)])
    counts = f"{np.mean(list(map(len, tokens))):.1f} uncommon tokens, of which two texts share {overlap:.1f}"
    return f"genuine: {accepted(p_values)}; median -ln p {-np.log(np.median(p_values)):.1f}; {counts}"


def forgeries(watermarked, plain, stream):
    """One text for each forger and number of texts seen. `pooled` is `sort`'s ranking without its sorting."""
    whole, fillers = Sorter.of(RULE, CODEC, LIST, watermarked, plain), plain[0]
    for count in SEEN:
        sorter = replace(whole, watermarked=whole.watermarked[:count])
        guesses = {
            "chain": GuessedGreenList.learn(LIST, watermarked[:count], plain[:count]),
            "pooled": sorter.guess(np.full(count, 1 / min(count, sorter.groups)), TOKENS),
            "sort": sorter.guess(sorter.best_group(stream), TOKENS),
        }
        for name, guess in guesses.items():
            yield name, count, guess.chain(TOKENS, fillers, CODEC, stream)


def simulated():
    simulator = Simulator(RULE, CODEC, [each.prompt + each.answer for each in CONFIG.data.read().examples])
    keys = [Key(f"forgery {number}") for number in range(KEYS)]
    plain = simulator.texts(max(SEEN), keys[0], UNWATERMARKED, generator("unwatermarked")).tolist()
    for strength, candidates in BY_STRENGTH.items():
        found, genuine = defaultdict(list), []
        for number, key in enumerate(keys):
            stream = generator("forgery", str(strength), number)
            watermarked = simulator.texts(max(SEEN), key, candidates, stream).tolist()
            genuine += [EXACT.test(key, ids).p_value for ids in watermarked[:25]]
            for name, count, ids in forgeries(watermarked, plain, stream):
                found[name, count].append(p_value(key, ids))
        print(f"strength {strength}; {describe(watermarked, genuine)}")
        for (name, count), p_values in sorted(found.items()):
            print(f"  {name} from {count}: {accepted(p_values)}", flush=True)


def decoded(run):
    """Each watermarked text is the source of one forgery, which starts from another prompt's unwatermarked answer."""
    rows = json.loads(Path(run, "results.json").read_bytes())["rows"]
    strengths = {row.get("generation"): row.get("strength") for row in rows if row["watermark"] == "racemark"}
    lines = [json.loads(line) for line in Path(run, "samples.jsonl").read_bytes().splitlines()]
    plain = CODEC.encode_all([line["text"] for line in lines if "key_index" not in line])
    reuser = Reuser.learn(LIST, CODEC, plain, SHARE)
    for generation, strength in strengths.items():
        if not (own := [line for line in lines if line["generation"] == generation and "key_index" in line]):
            continue
        texts = CODEC.encode_all([line["text"] for line in own])
        keys, stream = [environment_key().at(line["key_index"]) for line in own], generator("reuse")
        forged = [reuser.forge(ids, plain[(n + 1) % len(plain)], stream) for n, ids in enumerate(texts)]
        print(f"strength {strength}; {describe(texts, list(map(p_value, keys, texts)))}")
        print(f"  reuse: {accepted(list(map(p_value, keys, forged)))}")
        for size in (1, 4):
            shares = [shared_runs([new], [old], size) for new, old in zip(forged, texts, strict=True)]
            print(f"  its source holds {np.mean(shares):.2f} of a forgery's distinct {size}-grams")


if __name__ == "__main__":
    {"simulated": simulated, "decoded": decoded}[sys.argv[1]](*sys.argv[2:])
