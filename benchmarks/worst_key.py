"""racemark's worst key, by subkeys and unscored tokens, and its detector's speed; not a test.

Run `python -m benchmarks.worst_key PART`. `report` is the first 1,000 texts of `experiment=false_positives` under its
200 keys; `tuning` is up to 1,000 later texts under other keys.
"""

import sys
import time
from itertools import islice, product

import numpy as np
from scipy import sparse, special

from tracemark.bench.watermarks.clocks import Clocks, common_tokens
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.false_positives import RATE, _texts

SUBKEYS, COMMON, TEXTS, KEYS = (1, 16, 64), (0, 100, 300, 1000), 1000, 200


def flagged(texts, codec, keys):
    """[keys, COMMON, SUBKEYS] shares. One sparse product scores every text under every subkey."""
    tokens = np.unique(texts)
    holds = sparse.csr_array(np.array([np.isin(tokens, ids) for ids in texts]), dtype=float)
    scored = sparse.vstack([holds * ~common_tokens(codec, count)[tokens] for count in COMMON]).tocsr()
    scored.eliminate_zeros()
    bars = special.gammainccinv(scored.sum(1)[:, None], RATE / np.array(SUBKEYS))
    for key in keys:
        sums = scored @ -np.log(Clocks().uniforms(key, np.arange(max(SUBKEYS)), tokens)).T
        best = np.stack([sums[:, :count].max(1) for count in SUBKEYS], 1)
        yield (best >= bars).reshape(len(COMMON), len(texts), -1).mean(1)


def main(part):
    first, name = {"report": (0, "calibration 0"), "tuning": (TEXTS, "tuning")}[part]
    keys = [Key(f"{name} {number}") for number in range(KEYS)]
    for data in ("c4", "gsm8k", "code_alpaca"):
        config = RunConfig.compose(["experiment=false_positives", "watermark=racemark", f"data={data}"])
        codec, rule = config.model.codec, config.watermark.rule
        texts = list(islice(_texts(config.data.split(codec), codec, 256), first, first + TEXTS))
        rates, detector = 100 * np.array(list(flagged(texts, codec, keys))), config.watermark.detector("exact", codec)
        own, began = rates[:, COMMON.index(rule.common), SUBKEYS.index(rule.subkeys)], time.process_time()
        share = np.mean([detector.test(keys[own.argmax()], ids).p_value <= RATE for ids in texts])
        assert np.isclose(100 * share, own.max()), "the product's detector must agree"
        print(f"{data}: {len(texts)} texts, {len(texts) / (time.process_time() - began):.0f} a second")
        for (i, common), (j, subkeys) in product(enumerate(COMMON), enumerate(SUBKEYS)):
            each = rates[:, i, j]
            spread = 1.97 * each.std(ddof=1) / np.sqrt(KEYS)
            print(f"  {common=} {subkeys=}: mean {each.mean():.2f} ± {spread:.2f}%, worst {each.max():.1f}%")


if __name__ == "__main__":
    main(sys.argv[1])
