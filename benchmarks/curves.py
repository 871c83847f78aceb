"""Coverage and width of a curve's intervals, in simulation. Run `python -m benchmarks.curves TRIALS [TABLE...]`.

A text's log perplexity has a standard deviation of about 0.5, mostly from rare loops, and is barely tied to its
prompt: so it is in docs/studies/frontier.json, where 64 prompts fix a ratio to within 17%. `sure` follows the LLaDA
table of arXiv 2610.32205 instead, whose spread between texts is not published and is assumed here.
Scores are normal with a spread that grows with their mean, so each process's true curve is known.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from tracemark.bench.hashing import generator
from tracemark.evaluators.stats.curve import fit_curve
from tracemark.evaluators.stats.curve_difference import difference, pack
from tracemark.evaluators.stats.curve_draws import Answers, Costs
from tracemark.evaluators.stats.intervals import over_keys, rate
from tracemark.evaluators.stats.score_metrics import thresholds
from tracemark.evaluators.stats.scores import Scores

BUDGETS, THRESHOLD = tuple(np.log([1.1, 1.25, 1.5])), float(ndtri(0.99))
LADDER, FIVE = (0.5, 1, 2, 4), (0.5, 1, 2, 3, 5)
LOOPS, LOOP_LOSS, TOKENS = 0.04, 2.2, 128


@dataclass(frozen=True)
class Process:
    cost: Callable
    """The rise in log perplexity, by strength."""
    shift: Callable
    """The mean score, by strength."""
    noise: float = 1.0
    """Of a text's cost, as a multiple of the kept study's."""
    prompt_cost: float = 0.12
    key_cost: float = 0.15
    key_shift: float = 0.1
    """Each key's standard deviation, as a share of the cost or the shift."""
    unscored: float = 0.0
    ladder: tuple = LADDER
    """A strength of 0 is distortion-free."""
    key_offset: float = 0.0
    """The standard deviation of a cost that one key has at every strength, and that averages 0 over keys."""
    budgets: tuple = BUDGETS

    def tpr(self, strength, key=None):
        """Over all keys, or under the one with these two effects."""
        shift = self.shift(strength)
        spread = 1 + (0.2 * shift) ** 2 + (0 if key is not None else self.key_shift * shift) ** 2
        shift = shift * (1 if key is None else 1 + self.key_shift * key[1])
        return (1 - self.unscored) * ndtr((shift - THRESHOLD) / np.sqrt(spread))

    def truth(self, budget, key=None):
        """The TPR where the cost first passes the budget."""
        strengths = np.geomspace(0.01, 30, 2000)
        effect = 0 if key is None else key[0]
        if self.key_offset * effect > budget:
            return 0.0
        over = self.cost(strengths) * (1 + self.key_cost * effect) + self.key_offset * effect > budget
        return self.tpr(strengths[over.argmax() if over.any() else -1], key)


FREE = {"ladder": (0, 1, 2, 4), "key_offset": 0.05, "budgets": tuple(np.log([1, 1.03, 1.1]))}

PROCESSES = {
    "order": Process(lambda s: 0.75 * s**2 / (4 + s**2), lambda s: 5.5 * s / (1 + s)),
    "bias": Process(lambda s: 0.04 * s**2, lambda s: 1.6 * s),
    "sure": Process(lambda s: 0.05 * s**2.2, lambda s: 7 * np.tanh(0.36 * s), noise=0.3, prompt_cost=0.35),
    "dip": Process(lambda s: 0.14 * s**2 - 0.32 * s, lambda s: 1.3 * s, key_cost=0.3, key_shift=0.3),
    "fall": Process(lambda s: 0.5 * np.exp(-2 * np.log(s / 2) ** 2), lambda s: 2.2 * s),
    "convex": Process(lambda s: 0.15 * s, lambda s: 0.6 * s**2, noise=0.3),
    "ceiling": Process(lambda s: 0.04 * s**2, lambda s: 4 * s, unscored=0.05),
    "exact cost": Process(lambda s: 0.04 * s**2, lambda s: 1.6 * s, noise=0.03, prompt_cost=0, key_cost=0.03),
    "coarse": Process(lambda s: 0.04 * s**2, lambda s: 1.6 * s, noise=0.1, ladder=(0.25, 1, 4)),
    "free": Process(lambda s: 0.04 * s**2, lambda s: 2.5 + 1.2 * s, **FREE),
    "free dip": Process(lambda s: 0.14 * s**2 - 0.2 * s, lambda s: 2 + s, noise=0.3, **FREE),
}


class Study:
    """Prompts, keys and unwatermarked answers, which every strength shares."""

    def __init__(self, rng, process, prompts, keys, negatives=0):
        self.rng, self.process, self.ids = rng, process, list(range(prompts))
        self.keys = np.arange(prompts) % keys
        self.key_effects = rng.normal(size=(2, keys))
        self.only_key = self.key_effects[:, 0] if keys == 1 else None
        self.prompt_effects = rng.normal(size=prompts)
        self.reference = self.costs(0, key_offset=0)
        self.basis, self.threshold = None, THRESHOLD
        if negatives:
            self.basis = Scores(range(negatives), np.zeros(negatives, bool), rng.normal(size=negatives))
            self.threshold = thresholds(self.basis, "calibration")["1pct"]

    def costs(self, rise, key_offset):
        rng, process, count = self.rng, self.process, len(self.ids)
        own = 0.17 * rng.standard_t(5, count) - LOOP_LOSS * (rng.random(count) < LOOPS)
        rise = rise * (1 + process.key_cost * self.key_effects[0, self.keys] + 0.2 * self.prompt_effects)
        rise = rise + key_offset * self.key_effects[0, self.keys]
        sizes = rng.integers(TOKENS // 2, TOKENS + 1, count)
        losses = 3.3 + process.prompt_cost * self.prompt_effects + process.noise * own + rise
        return Costs(self.ids, losses * sizes, sizes)

    def answers(self, strength, scale=1):
        """`scale` plants a stronger copy: the same watermark, with its strength in other units."""
        rng, process, count = self.rng, self.process, len(self.ids)
        factor = 1 + 0.2 * self.prompt_effects + process.key_shift * self.key_effects[1, self.keys]
        values = process.shift(strength * scale) * factor + rng.normal(size=count)
        values[rng.random(count) < process.unscored] = np.nan
        scores = Scores(self.ids, np.ones(count, bool), values, self.keys)
        costs = self.costs(process.cost(strength * scale), process.key_offset)
        return Answers(strength, scores, costs, self.threshold, self.basis, distortion_free=strength == 0)

    def readings(self, scale=1):
        curve = fit_curve([self.answers(strength, scale) for strength in self.process.ladder], self.reference)
        return [curve.at(budget) for budget in self.process.budgets]


def coverage(name, prompts, keys, negatives, trials):
    """Of the budgets that were reached: their number, the share of intervals that hold the truth, the mean width."""
    rng, process, found = generator("curves", name, prompts, keys, negatives), PROCESSES[name], []
    for _ in range(trials):
        study = Study(rng, process, prompts, keys, negatives)
        for budget, reading in zip(process.budgets, study.readings(), strict=True):
            if tpr := reading.tpr:
                found.append((tpr.low <= process.truth(budget, study.only_key) <= tpr.high, tpr.high - tpr.low))
    return len(found), *np.mean(found, 0)


def separations(name, prompts, trials, scale=1.5, gain=1.0):
    """Comparisons with a rescaled copy whose scores are `gain` times as high: their number, the share that differ."""
    rng, process, found = generator("copies", name, prompts), PROCESSES[name], []
    for _ in range(trials):
        study = Study(rng, process, prompts, 16)
        own = study.readings()
        study.process = replace(process, shift=lambda s: gain * process.shift(s))
        for first, second in zip(map(pack, own), map(pack, study.readings(scale)), strict=True):
            if first and second:
                found.append(difference(first, second).p_value < 0.05)
    return len(found), np.mean(found)


def one_strength(rng, process, prompts):
    """Release 0.2's design: five strengths on a third as many prompts choose one for each budget.

    Returns the texts decoded, and for each budget that has a choice its error, its TPR and its interval's two sides.
    """
    trial, test = Study(rng, process, prompts // 3, 16), Study(rng, process, prompts, 16)
    test.key_effects = trial.key_effects
    trial_costs = [trial.answers(strength).costs for strength in FIVE]
    losses = np.array([costs.totals.sum() / costs.sizes.sum() for costs in (trial.reference, *trial_costs)])
    chosen, found = {}, []
    for budget in BUDGETS:
        if len(within := np.flatnonzero(losses[1:] - losses[0] <= budget)):
            if within[-1] not in chosen:
                hits = test.answers(FIVE[within[-1]]).positives > THRESHOLD
                chosen[within[-1]] = over_keys(rate(hits), (hits - hits.mean()) / prompts, test.keys)
            tpr = chosen[within[-1]]
            found.append((process.truth(budget) - tpr.value, tpr.value, tpr.down, tpr.up))
    return (len(FIVE) + 1) * (prompts // 3) + (len(chosen) + 1) * prompts, found


def coverage_table(trials):
    sizes = [(16, 1, 0), (64, 4, 700), (180, 16, 0), (300, 1, 0)]
    print("Coverage and mean width, by prompts/keys/negatives (0: a known threshold)")
    print(f"{'':12}" + "".join(f"{'/'.join(map(str, size)):>20}" for size in sizes))
    for name in PROCESSES:
        cells = (coverage(name, *size, trials) for size in sizes)
        print(f"{name:12}" + "".join(f"{held:8.3f} {width:.2f} ({count:4})" for count, held, width in cells))


def copies_table(trials):
    print("Share of differences at 5%: from a rescaled copy; from one that scores 0.6 times as high")
    for name in ("order", "bias", "sure", "exact cost"):
        for prompts in (32, 200):
            cells = (separations(name, prompts, trials, gain=gain) for gain in (1, 0.6))
            print(f"{name:12}{prompts:4}" + "".join(f"{share:8.3f} ({count:4})" for count, share in cells))


def passes_table(trials):
    print("One strength on 300 prompts, against curves: texts, width, error (root mean square)")
    for name in ("order", "bias", "sure", "exact cost"):
        rng, process = generator("passes", name), PROCESSES[name]
        studies = [one_strength(rng, process, 300) for _ in range(8 * trials)]
        texts = np.mean([count for count, _ in studies])
        errors, values, down, up = np.array([each for _, found in studies for each in found]).T
        misses = np.maximum(-errors - down, errors - up)
        margin = max(np.quantile(misses, 0.95), 0)
        honest = np.mean(np.minimum(values + up + margin, 1) - np.maximum(values - down - margin, 0))
        print(
            f"{name}: {texts:.0f} texts, printed width {np.mean(down + up):.3f} covers {np.mean(misses <= 0):.2f},",
            f"width that covers 95% {honest:.3f}, error {np.sqrt(np.mean(errors**2)):.3f}",
        )
        for ladder, prompts in ((LADDER, 100), (LADDER, 180), (FIVE, 150), (LADDER, 600)):
            found = []
            for _ in range(trials):
                readings = Study(rng, replace(process, ladder=ladder), prompts, 16).readings()
                for budget, reading in zip(BUDGETS, readings, strict=True):
                    if tpr := reading.tpr:
                        found.append((tpr.high - tpr.low, (tpr.value - process.truth(budget)) ** 2))
            width, square = np.mean(found, 0)
            print(
                f"  {len(ladder)} strengths on {prompts}: {(len(ladder) + 1) * prompts / texts:.2f} of the texts,",
                f"width {width:.3f}, error {np.sqrt(square):.3f}, reached {len(found) / trials / len(BUDGETS):.2f}",
            )


TABLES = {"coverage": coverage_table, "copies": copies_table, "passes": passes_table}

if __name__ == "__main__":
    for table in sys.argv[2:] or TABLES:
        TABLES[table](int(sys.argv[1]))
