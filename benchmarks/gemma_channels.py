"""Which watermarks can be detected under DiffusionGemma's sampler, those that it refuses included.

    python -m benchmarks.gemma_channels TEXTS PRESET,PRESET,... OVERRIDE...

The overrides choose the model, the prompts and the length, as for `experiment=watermark`. Each text has its own key.
It is detected if its exact p-value is at most 0.01. Fisher's method joins the texts' p-values, to show a weak trace.
"""

import sys

import numpy as np
import torch
from scipy import stats

from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.race import RaceSteering
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.stats.intervals import rate


class AcceptedRaces(Steering):
    """racemark's races, for the draws that the sampler accepts."""

    random = True

    def __init__(self, races, sampler):
        self.races, self.sampler = races, sampler

    def start(self, tokens, vocabulary, stream):
        return self.races.start(tokens, vocabulary, stream)

    def draw(self, step, tokens, probs):
        assert probs.shape[1] == self.sampler.size, "the races need a whole block at once; take a smaller model"
        entropy = torch.special.entr(probs).sum(-1)
        accepted = self.sampler.accepted(entropy, entropy.argsort(dim=1, stable=True))
        drawn = probs.argmax(-1)
        for slot in accepted.any(0).nonzero()[:, 0]:
            drawn[:, slot] = self.races.race(step.state, tokens[:, slot], probs[:, slot], accepted[:, slot, None])[:, 0]
        return drawn


def hooks(watermark, key, sampler):
    steering = watermark.steering(key)
    return AcceptedRaces(steering, sampler) if isinstance(steering, RaceSteering) else steering


def main(count, presets, overrides):
    config = RunConfig.compose(["experiment=watermark", "decoding=diffusion_gemma", *overrides, "watermark=none"])
    denoiser, codec = config.model.load(), config.model.codec
    prompts = [codec.template(each.prompt) for each in config.data.split(codec).take("test")[:count]]
    names = [str(number) for number in range(len(prompts))]
    keys = [Key(f"channels {name}") for name in names]
    for preset in presets:
        own = ["watermark.rule.pair_weight=0"] if preset == "racemark" else []  # a draft has no unmasked neighbours
        watermark = RunConfig.compose(["experiment=watermark", *overrides, f"watermark={preset}", *own]).watermark
        answers = []
        for prompt, name, key in zip(prompts, names, keys, strict=True):  # a batch would split the races' block
            steering = hooks(watermark, key, config.sampler)
            found = finish(decode_steps(denoiser, [prompt], [name], config.length, config.decoding, 0, steering))
            answers.append(codec.encode(codec.decode(found["token_ids"][0])))
        tests = map(watermark.detector("exact", codec).test, keys, answers)
        p_values = np.array([each.p_value if each else 1.0 for each in tests])
        share, together = rate(p_values <= 0.01), stats.combine_pvalues(p_values).pvalue
        detected = f"{share.value:.2f} [{share.low:.2f}, {share.high:.2f}] of {len(keys)}"
        print(f"{preset:13} {detected}; together, p = {together:.1g}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2].split(","), sys.argv[3:])
