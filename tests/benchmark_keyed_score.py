"""Quality, and TPR at a nominal 1%, of the files that `benchmark_keyed_decode` wrote; not a test.

Run `python -m tests.benchmark_keyed_score CONTROL.jsonl PRESET=FILE.jsonl...`. `PARAPHRASER=PATH` adds that attack.
"""

import os
import re
import sys
from itertools import pairwise

import numpy as np

from bench.attacks.base import Means
from bench.watermarks.keys import Key
from evaluators.config.run_config import RunConfig
from evaluators.quality.answers import perplexity_of
from evaluators.stats.intervals import around, rate, ratio
from tests.benchmark_keyed_decode import SETTINGS, lines_of


def shown(found, digits=2):
    return f"{found.value:.{digits}f} [{found.low:.{digits}f}, {found.high:.{digits}f}]"


def attacked(config, texts, means):
    found = {
        "clean": texts,
        "30% deleted": config.point(["attack=delete", "attack.rate=0.3"]).attack.apply(texts, means),
    }
    found["shuffled"] = ["".join(means.stream(text).permutation(re.split(r"(?<=[.!?])(?=\s)", text))) for text in texts]
    if path := os.environ.get("PARAPHRASER"):
        found["paraphrased"] = config.point(["attack=paraphrase", f"attack.path={path}"]).attack.apply(texts, means)
    return found


def perplexity_ratio(marked, control):
    """Paired, on the prompts that both have."""
    count, means, pulls = min(len(marked["loss"]), len(control["loss"])), [], []
    for loss, tokens in ((each["loss"][:count], each["tokens"][:count]) for each in (marked, control)):
        means.append(loss.sum() / tokens.sum())
        pulls.append((loss - means[-1] * tokens) / tokens.sum())
    found = around(means[0] - means[1], pulls[0] - pulls[1])
    return shown(type(found)(*np.exp([found.value, found.low, found.high])))


def main(control, arms):
    base = RunConfig.compose(SETTINGS)
    workspace, codec, judged = base.workspace(), base.model.codec, {}
    arms = {name: lines_of(path) for name, path in [("none", control), *(arm.split("=") for arm in arms)]}
    for name, lines in arms.items():
        judged[name] = base.judge.losses(workspace, *([line[field] for line in lines] for field in ("prompt", "text")))
    for name, lines in arms.items():
        bigrams = np.array([(len(set(pairwise(line["ids"]))), len(line["ids"]) - 1) for line in lines])
        perplexity = perplexity_of(judged[name]["loss"], judged[name]["tokens"])
        print(f"{name}: {len(lines)} texts, perplexity {shown(perplexity, 1)}")
        print(f"  distinct bigrams {shown(ratio(*bigrams.T, (0, 1)), 3)}")
        if mark := (config := base.point([f"watermark={name}"])).watermark:
            print(f"  perplexity over the control's {perplexity_ratio(judged[name], judged['none'])}")
            detector, means = mark.detector(codec=codec), Means(workspace, codec, 0, [])
            for attack, texts in attacked(config, [line["text"] for line in lines], means).items():
                pairs = zip(lines, codec.encode_all(texts), strict=True)
                tested = (detector.test(Key(line["key"]), ids) for line, ids in pairs)
                p_values = np.array([each.p_value if each else 1 for each in tested])
                print(f"  {attack}: {shown(rate(p_values <= 0.01))}, median p {np.median(p_values):.0e}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
