"""`python -m benchmarks.racemark`: the likeness of racemark's answers under one key, and its TPR by entropy.

With the store and key of docs/studies/rerun.py, the second part decodes nothing anew.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import stats

from tracemark.bench.generation import generate
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.runtime.process import prepare_process
from tracemark.evaluators.stats.intervals import rate

JOB = "experiment=watermark data=c4 length=t64_b16 decoding.eos=ban mode=dual watermark=racemark"
PROMPTS, ANSWERS = 8, 4


def decoded(overrides, choose):
    config = RunConfig.compose([*JOB.split(), "data.limit=32", *overrides])
    examples = choose(config.data.split(config.model.codec, config.length.tokens).take("test"))
    how = config.length, config.decoding, 0, config.watermark, config.keys_for(examples)
    return config, generate(config.workspace(), config.model, examples, *how)


def likeness(*overrides):
    """For each prompt, the mean Jaccard index of two of its answers' tokens."""

    def repeated(examples):
        return [replace(each, id=f"{each.id}/{n}") for each in examples[:PROMPTS] for n in range(ANSWERS)]

    ids = decoded(overrides, repeated)[1].arrays["token_ids"].reshape(PROMPTS, ANSWERS, -1)
    return np.array([np.mean([len(a & b) / len(a | b) for a, b in combinations(map(set, own), 2)]) for own in ids])


def main():
    plain = likeness("watermark=none")
    print(f"unmarked: {plain.mean():.3f}")
    for subkeys in (64, 1):
        found = stats.ttest_rel(own := likeness(f"watermark.rule.subkeys={subkeys}"), plain).confidence_interval()
        print(f"{subkeys} subkeys: {own.mean():.3f}, more by [{found.low:.3f}, {found.high:.3f}]")
    texts = []
    for temperature in (1.0, 0.5):
        config, answers = decoded(["keys=32", f"decoding.temperature={temperature}"], list)
        detector = config.watermark.detector("exact", answers.codec)
        for text, key, logprob in zip(answers.texts, answers.keys, answers.arrays["token_logprob"], strict=True):
            texts.append((-logprob.mean(), detector.test(key, answers.codec.encode(text)).p_value <= 0.01))
    for part in np.array_split(np.array(sorted(texts)), 4):
        print(f"{part[0, 0]:.2f} to {part[-1, 0]:.2f} nats a token, {len(part)} texts: {rate(part[:, 1])}")


if __name__ == "__main__":
    prepare_process()
    main()
