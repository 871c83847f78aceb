"""What `watermark=bestof` reaches, over keys. The candidates are decoded once: python -m benchmarks.best_of

Intervals are 95%, by resampling the prompts.
"""

import numpy as np
from scipy import special, stats

from tracemark.bench.finishing import Finishing, candidates_of, finished
from tracemark.bench.generation import generate
from tracemark.bench.watermarks.detectors import KEY_MARGIN
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.config.run_config import RunConfig

JOB = "experiment=watermark watermark=bestof model=distilroberta data=c4 data.limit=16 data.calibration_limit=0"
JOB += " length.tokens=32 length.block=16 ++length.commits=4 decoding.eos=ban"
CANDIDATES, KEYS = 8, 1000


def main() -> None:
    config = RunConfig.compose(JOB.split())
    watermark, codec, workspace = config.watermark, config.model.codec, config.workspace()
    examples = config.data.split(codec, config.length.tokens).take("test")
    candidates = candidates_of(examples, range(CANDIDATES))
    decoded = generate(workspace, config.model, candidates, config.length, config.decoding).arrays["token_ids"]
    by_prompt = np.stack(np.split(decoded, CANDIDATES), axis=1)
    drafts = Finishing(watermark, codec, examples, by_prompt, 0, None).drafts(workspace, range(len(examples)))

    detector, keys = watermark.detector("exact", codec), [Key(f"best of {number}") for number in range(KEYS)]

    def p_value(key, own):
        return detector.test(key, codec.encode(own.texts[finished(watermark, key, own)])).p_value

    p_values = np.array([[p_value(key, own) for key in keys] for own in drafts])
    figures = {
        "mean z": -special.ndtri(p_values),
        "AUC against the null": 1 - p_values,
        "TPR at 1%, exact test": p_values <= 0.01,
        "TPR at 1%, per_key": p_values * KEY_MARGIN <= 0.01,
    }
    for name, values in figures.items():
        low, high = stats.bootstrap([values.mean(1)], np.mean, rng=0).confidence_interval
        print(f"{name}: {values.mean():.4f} [{low:.4f}, {high:.4f}]")


if __name__ == "__main__":
    main()
