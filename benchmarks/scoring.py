"""Time and memory of scoring stored trajectories; not a test. Run `python -m benchmarks.scoring N SETTINGS`.

Two models get N synthetic 64 × 64 trajectories in each of the reference and test parts, and a
third as many for calibration, as at the paper's scale. Each setting is one row of Table 2.
"""

import resource
import sys
import time

import numpy as np

from tracemark.bench.attribution.features import DDM, Effects
from tracemark.bench.attribution.gta import GTA
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.candidates import CandidateSet
from tracemark.evaluators.experiments.attribution.rows import compare, measure


def random_set(count, rng):
    return Trajectories(rng.random((count, 64, 64), np.float32), rng.random((count, 64)).argsort(1).astype(np.int32))


def main(count, settings):
    rng, config = np.random.default_rng(0), RunConfig.compose(["experiment=attribution", "model=tiny"])
    sizes = {"reference": count, "calibration": count // 3, "test": count}
    contest = CandidateSet(
        ["a", "b"], [None] * 2, {part: [random_set(n, rng) for _ in "ab"] for part, n in sizes.items()}
    )
    started = time.perf_counter()
    features = [DDM(effects=Effects(alpha=alpha)) for alpha in np.linspace(5, 15, settings)]
    compare([measure(config, contest, GTA(), feature, None) for feature in features])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{settings} settings at {count} per model: {time.perf_counter() - started:.0f} s, peak {peak:.1f} GB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
