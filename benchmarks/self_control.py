"""Whether the control that sets a model against itself can leak; not a test.

Run `python -m benchmarks.self_control [CHECK…]`, where the checks are `prompts`, `tiny`, `headline` and `bits`.
They take about five minutes of one core. The last two read the study `attribution_headline` from the store,
and first train and decode whatever it lacks.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import yaml
from scipy import stats

import tracemark
from tracemark.bench.attribution.features import DDM
from tracemark.bench.attribution.learned import BagOfTokens, Kernel
from tracemark.bench.attribution.summaries import Summaries
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.generation import generate, template_prompts
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.candidates import CandidatePlan, CandidateSet
from tracemark.evaluators.runtime.plan import Plan
from tracemark.evaluators.runtime.process import prepare_process
from tracemark.evaluators.stats.auc import auc
from tracemark.evaluators.stats.scores import Scores

STUDIES = Path(__file__).parents[1] / "docs/studies/studies.yaml"
PARTS = "reference", "test"
OBSERVED = 0.574707  # `kernel` on a model against itself, in the study `attribution`
KERNEL = Kernel(), Summaries()


@cache
def config_of(study, *overrides):
    return RunConfig.compose([*yaml.safe_load(STUDIES.read_bytes())[study]["shared"].split(), *overrides])


def gsm8k():
    """The settings and prompts behind `OBSERVED`."""
    config = config_of("attribution", "data.reference_limit=128")
    split = config.data.split(config.model.codec)
    return config, {part: split.take(part) for part in PARTS}


@cache
def headline(seed):
    config = config_of("attribution_headline", f"trainer.seed={seed}")
    plan = CandidatePlan([config], Plan(config.workspace()))
    return plan, plan.gather()


def halved(parts):
    """As a run halves them."""
    return CandidateSet(["model"], [None], {part: [each] for part, each in parts.items()}).against_itself()


def control(halves, method):
    return auc(halves.score(*method, None).binary("test"))


def reshuffled(parts, method, times, rng):
    """The control on random halves, in which batch sizes and the prompts' order are mixed."""
    shuffles = ({part: each[rng.permutation(len(each))] for part, each in parts.items()} for _ in range(times))
    return [control(halved(each), method) for each in shuffles]


def cell(area):
    return f"{area.value:.3f} [{area.low:.3f}, {area.high:.3f}]"


def share(cases):
    """With its Clopper-Pearson 95% interval."""
    low, high = stats.binomtest(sum(cases), len(cases)).proportion_ci()
    return f"{sum(cases)}/{len(cases)} = {np.mean(cases):.1%} [{low:.1%}, {high:.1%}]"


def chance(parts):
    """The AUC of two halves that differ in nothing, by Mann and Whitney's normal approximation."""
    half = len(parts["test"]) // 2
    return stats.norm(0.5, np.sqrt((2 * half + 1) / (12 * half**2)))


def summarise(areas, null):
    values = np.array([area.value for area in areas])
    print(f"  random halves: mean {values.mean():.3f} ± {1.96 * stats.sem(values):.3f}")
    print(f"  standard deviation: {values.std(ddof=1):.3f}, by chance {null.std():.3f}")
    print(f"  intervals that exclude 0.5: {share([not area.low <= 0.5 <= area.high for area in areas])}")
    print(f"  at or above {OBSERVED:.3f}: {share((values >= OBSERVED).tolist())}, by chance {null.sf(OBSERVED):.1%}")


def prompts():
    config, examples = gsm8k()
    print("The GSM8K prompts alone, even against odd")
    texts = {part: Trajectories(text=np.array([each.prompt for each in own])) for part, own in examples.items()}
    print(f"  their words: {cell(control(halved(texts), (BagOfTokens(), DDM())))}")
    for part, own in examples.items():
        lengths = np.array([len(ids) for ids in template_prompts(config.model, own, config.length.tokens)], float)
        even = np.arange(len(own)) % 2 == 0
        print(f"  their lengths, {part}: {cell(auc(Scores([each.id for each in own], even, lengths)))}")


def tiny(times=500):
    config, examples = gsm8k()
    how = config.workspace(), tracemark.load_model("tiny")
    decoded = {part: generate(*how, own, config.length, config.decoding, record=True) for part, own in examples.items()}
    parts = {part: Trajectories.of(each, part) for part, each in decoded.items()}
    halves = halved(parts)
    print(f"`tiny` on the GSM8K prompts\n  even against odd: {cell(control(halves, KERNEL))}")
    summarise(reshuffled(parts, KERNEL, times, np.random.default_rng(0)), chance(parts))
    for digits in (3, 2, 1):
        leaky = {part: [even, odd.rounded(digits)] for part, (even, odd) in halves.parts.items()}
        print(f"  the odd half rounded to {digits} digits: {cell(control(replace(halves, parts=leaky), KERNEL))}")


def headline_models(times=100):
    print("The headline's four checkpoints")
    areas, rng = [], np.random.default_rng(0)
    for seed in (0, 1):
        candidates = headline(seed)[1]
        for index, name in enumerate(candidates.names):
            parts = {part: candidates.parts[part][index] for part in PARTS}
            print(f"  {name}, seed {seed}, even against odd: {cell(control(halved(parts), KERNEL))}")
            areas += reshuffled(parts, KERNEL, times, rng)
    summarise(areas, chance(parts))


def bits():
    """Decodes again some even references, which the study decoded in one batch of 16."""
    plan, candidates = headline(0)
    config, stored = plan.config, plan.decoded["reference"][0].get()
    denoiser = plan.plan.workspace.denoiser(candidates.models[0])
    print("The headline's first checkpoint, beside its batch of 16")
    for rows in (list(range(0, 24, 2)), [24], [26]):
        asked, names = [stored.prompt_ids[row] for row in rows], [str(stored.examples[row].id) for row in rows]
        again = finish(decode_steps(denoiser, asked, names, config.length, config.decoding, record=True))
        for name in ("token_ids", "commit_step", "confidence"):
            gaps = again[name].astype(float) - stored.arrays[name][rows]
            print(f"  batch of {len(rows)}, {name}: {np.count_nonzero(gaps)} of {gaps.size} differ", end="")
            print(f", by at most {np.abs(gaps).max():.1e}")


CHECKS = {"prompts": prompts, "tiny": tiny, "headline": headline_models, "bits": bits}

if __name__ == "__main__":
    prepare_process()
    for chosen in sys.argv[1:] or CHECKS:
        CHECKS[chosen]()
