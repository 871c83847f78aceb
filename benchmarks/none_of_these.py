"""How often `attribute` answers "none of these" on the small real models; not a test.

Run `python -m benchmarks.none_of_these FOLDER`. It tunes and decodes into FOLDER, which takes about half an hour
of one core, and resumes if it is stopped. The rule was designed on the reference prompts, and is measured on others.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats

import tracemark
from tracemark.bench.attribution.membership import NONE_RATE, membership_p_values
from tracemark.evaluators.config.run_config import RunConfig

REFERENCES, PART, PARTS, WORDS = 80, 32, 3, 8
LORA = ["trainer.lora_rank=8", "trainer.lora_alpha=16", "trainer.learning_rate=5e-4"]
# A family and its steps of fine-tuning. The 40 steps are the run of 20, carried on.
MODELS = "distilroberta-0", "modernbert-0", "distilroberta-20", "modernbert-20", "distilroberta-40"
BOTH = "confidence", "commit_step"
CANDIDATES = [
    ("distilroberta-20", "distilroberta-40"),
    ("modernbert-0", "modernbert-20"),
    ("distilroberta-0", "distilroberta-20"),
    ("distilroberta-0", "modernbert-0"),
]


def prompts():
    """The openings of GSM8K questions on which no model is tuned."""
    config = RunConfig.compose(["experiment=generate", "data=gsm8k", "data.limit=600"])
    questions = config.data.split(config.model.codec).take("test")
    return list(dict.fromkeys(" ".join(each.prompt.split()[:WORDS]) for each in questions))


def model_of(name, folder):
    family, steps = name.split("-")
    if steps == "0":
        return tracemark.load_model(family)
    lora, export = family == "modernbert", folder / name
    if not export.exists():
        overrides = ["experiment=train", f"model={family}", "data=gsm8k", "data.prompt_tokens=12", "logger=none"]
        overrides += [f"trainer.max_steps={steps}", "trainer.val_examples=4", "trainer.answer_tokens=16"]
        overrides += [f"experiment.export={export}", f"hydra.run.dir={export}-run"]
        tracemark.run(*overrides, *(LORA if lora else []))
    return tracemark.load_model(family, **{"adapter" if lora else "path": str(export)})


def decode(folder):
    """Greedily, under a repeat penalty; and the untuned models also without one, when they often loop."""
    asked = prompts()
    tests = [asked[REFERENCES + number * PART :][:PART] for number in range(PARTS)]
    jobs = [("reference", name, asked[:REFERENCES], 2.0) for name in MODELS]
    jobs += [("plain", name, tests[0] + tests[1], 0.0) for name in MODELS[:2]]
    jobs += [(f"test{number}", name, tests[number], 2.0) for number, name in product(range(PARTS), MODELS)]
    for part, name, texts, penalty in jobs:
        file = folder / f"{name}-{part}.npz"
        if not file.exists():
            greedy = {"tokens": 16, "block": 8, "temperature": 0.0, "top_k": None, "repeat_penalty": penalty}
            tracemark.generate(model_of(name, folder), texts, trajectories=True, **greedy).trajectories.save(file)


def read(folder, pattern, arrays):
    """These arrays alone: with the files' settings, the tokenizer would give another family away."""
    sets = [tracemark.load_trajectories(file) for file in sorted(folder.glob(f"{pattern}.npz"))]
    return tracemark.Trajectories(**{name: np.concatenate([getattr(each, name) for each in sets]) for name in arrays})


def sources(folder, arrays):
    found = {name: read(folder, f"{name}-test*", arrays) for name in MODELS}
    rng, count = np.random.default_rng(1), len(found[MODELS[0]])
    noise = {
        "confidence": rng.random((count, 16, 16), np.float32),
        "commit_step": rng.random((count, 16)).argsort(1),
        "token_ids": rng.integers(0, 50_000, (count, 16)),
    }
    return found | {"noise": tracemark.Trajectories(**{name: noise[name] for name in arrays})}


def share(rejected):
    """With its Clopper-Pearson 95% interval."""
    low, high = stats.binomtest(int(np.sum(rejected)), len(rejected)).proportion_ci()
    return f"{np.sum(rejected)}/{len(rejected)} [{100 * low:.1f}, {100 * high:.1f}]"


def by_candidates(folder, arrays):
    print(f"Rejected by attribute, given {arrays}")
    tests = sources(folder, arrays)
    for pair in CANDIDATES:
        references = {name: read(folder, f"{name}-reference", arrays) for name in pair}
        for name, each in tests.items():
            print(f"  {pair}, {name}: {share([line.model is None for line in tracemark.attribute(each, references)])}")


def by_references(folder, draws=10):
    """One candidate at a time, which rejects more of its own than it would among others."""
    print(f"Rejected by one candidate's test, over {draws} draws of its references: mean % (least, most)")
    tests, rng = sources(folder, BOTH), np.random.default_rng(0)
    for count in (3, 5, 10, 20, 40, REFERENCES):
        shares = {"own": [], "other family": [], "noise": []}
        for name, _ in product(MODELS, range(draws)):
            own = read(folder, f"{name}-reference", BOTH)[rng.permutation(REFERENCES)[:count]]
            for source, each in tests.items():
                related = source.split("-")[0] == name.split("-")[0]
                if source == name or not related:
                    kind = {name: "own", "noise": "noise"}.get(source, "other family")
                    shares[kind].append(100 * np.mean(membership_p_values(each, [own]) <= NONE_RATE))
        for kind, each in shares.items():
            print(f"  {count} references, {kind}: {np.mean(each):.1f} ({min(each):.1f}, {max(each):.1f})")


def without_a_penalty(folder):
    print(f"Rejected by one candidate's test, with no repeat penalty and {PART} references")
    sets = {name: read(folder, f"{name}-plain", BOTH) for name in MODELS[:2]}
    for name, source in product(sets, sets):
        print(
            f"  {name}, {source}: {share(membership_p_values(sets[source][PART:], [sets[name][:PART]]) <= NONE_RATE)}"
        )


def main(folder):
    decode(folder)
    by_candidates(folder, BOTH)
    by_candidates(folder, ("commit_step", "token_ids"))
    by_references(folder)
    without_a_penalty(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
