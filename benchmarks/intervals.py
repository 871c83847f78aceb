"""Coverage and width of each kind of 95% interval. Run `python -m benchmarks.intervals TRIALS [CASE...]`.

Each case draws samples whose true figures are known in closed form, and hands them to the functions that make a
run's rows and a report's differences. Negatives score N(0, 1). A cell is the share of intervals that hold the truth,
then their mean width over 3.92 standard deviations of the estimate's error.
"""

import sys
from collections import defaultdict
from functools import cache, partial

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from tracemark.bench.hashing import generator
from tracemark.evaluators.quality.text_metrics import perplexity_of
from tracemark.evaluators.stats.auc import auc, auc_difference, error_ratio
from tracemark.evaluators.stats.intervals import Estimate, fields, numbered, paired, rate
from tracemark.evaluators.stats.rate_difference import Outcomes, rate_difference
from tracemark.evaluators.stats.score_metrics import RATES, at_rates, evaluate, thresholds
from tracemark.evaluators.stats.scores import Scores

SIZES, PLENTY, FEW = (32, 128, 700), 2000, 100
NAMES = {"5pct": "TPR at 5%", "1pct": "TPR at 1%"}


@cache
def layout(positives, negatives):
    ids = [*range(positives), *range(negatives)]
    return ids, np.arange(len(ids)) < positives, numbered(ids)


def scores(positives, negatives):
    """A prompt has one text of each class. Further negatives have prompts of their own."""
    ids, labels, prompts = layout(len(positives), len(negatives))
    made = Scores(ids, labels, np.concatenate([positives, negatives]))
    vars(made)["prompts"] = prompts  # numbering them anew would take most of a trial's time
    return made


def binormal(rng, gap, positives, negatives):
    return scores(rng.normal(gap, 1, positives), rng.normal(0, 1, negatives))


def true_tpr(gap, name):
    return ndtr(gap + ndtri(RATES[name]))


def true_auc(gap):
    return ndtr(gap / np.sqrt(2))


def figure(row, name, truth):
    return row[name], row[f"{name}_lo"], row[f"{name}_hi"], truth


def of(found, truth):
    return figure(fields("x", found), "x", truth)


def detection(source, gap, negatives, rng, size):
    """TPR is true at the population's threshold, FPR at the one used, and accuracy at the best there is."""
    test = binormal(rng, gap, size, negatives or size if source == "test_roc" else size)
    basis = binormal(rng, gap, FEW if negatives == FEW else size, negatives) if source == "calibration" else test
    if source == "exact":
        test = scores(*np.split(-log_ndtr(-test.values) / np.log(10), 2))
    row = evaluate(test, basis if source == "calibration" else None, source)
    found = {title: figure(row, f"tpr_at_{name}", true_tpr(gap, name)) for name, title in NAMES.items()}
    if (used := thresholds(basis, source).get("5pct")) is not None:
        found["FPR reached at 5%"] = figure(row, "fpr_at_5pct", 0.05 if source == "exact" else ndtr(-used))
    return found | {"accuracy": figure(row, "accuracy", ndtr(gap / 2))}


def aucs(negatives, rng, size):
    found = {
        f"d′ = {gap:g}": of(auc(binormal(rng, gap, size, negatives or size)), true_auc(gap)) for gap in (0, 1, 2.5, 4)
    }
    test = binormal(rng, 6, size, negatives or size)
    test.values[:size][rng.random(size) < 0.05] = np.nan
    return found | {"d′ = 6, 5% of positives unscored": of(auc(test), 0.95 * true_auc(6))}


def shared_prompts(rng, size):
    """Three texts of each class answer a prompt, and half of their variance is the prompt's."""
    sides = [(rng.normal(size=size) + rng.normal(size=(3, size))).ravel() / np.sqrt(2) + gap for gap in (1.5, 0)]
    test = Scores([*range(size)] * 6, np.arange(6 * size) < 3 * size, np.concatenate(sides))
    row = evaluate(test, None, "test_roc")
    truths = {"AUC": ("auc", true_auc(1.5)), "TPR at 10%": ("tpr_at_10pct", true_tpr(1.5, "10pct"))}
    return {title: figure(row, *each) for title, each in (truths | {"accuracy": ("accuracy", ndtr(0.75))}).items()}


def tasks(rng, size):
    found = {f"accuracy of {p:g}": of(rate(rng.random(size) < p), p) for p in (0.5, 0.9, 0.99)}
    for gain, loss in ((0.25, 0.25), (0.05, 0.15), (0, 0.05)):
        changes = rng.choice([1.0, -1.0, 0.0], size, p=[gain, loss, 1 - gain - loss])
        found[f"change, {gain:g} gained and {loss:g} lost"] = of(paired(changes), gain - loss)
    return found


def perplexities(rng, size):
    """Answers have 8 to 256 tokens. The truth is exp(E[loss] / E[tokens])."""
    tokens = rng.integers(8, 257, size)
    laws = {
        "normal losses": (rng.normal(3, 0.5, size), 3),
        "log-normal losses": (rng.lognormal(1, 0.4, size), np.exp(1.08)),
        "10% of answers loop": (np.where(rng.random(size) < 0.1, 0.3, rng.normal(3, 0.5, size)), 2.73),
    }
    return {name: of(perplexity_of(loss * tokens, tokens), np.exp(mean)) for name, (loss, mean) in laws.items()}


def rivals(rng, gaps, positives, negatives):
    """Two methods whose scores of one text correlate by a half."""
    common = rng.normal(size=positives + negatives)
    own = ((common + rng.normal(size=len(common))) / np.sqrt(2) for _ in gaps)
    return [scores(each[:positives] + gap, each[positives:]) for each, gap in zip(own, gaps, strict=True)]


def auc_differences(rng, size):
    found = {}
    for gaps in ((1, 1), (2.5, 2), (4, 2.5)):
        (first, second), (one, other) = map(auc, rivals(rng, gaps, size, size)), map(true_auc, gaps)
        found["lead, d′ = {:g} over {:g}".format(*gaps)] = of(auc_difference(first, second), one - other)
        if gaps == (2.5, 2):
            ratio = of(error_ratio(first, second), (1 - one) / (1 - other))
            found["ratio r of errors, as r / (1 + r)"] = (
                [each / (1 + each) for each in ratio] if ratio[0] is not None else ratio
            )
    return found


def tpr_differences(negatives, rng, size):
    gaps, outcomes = (3, 2.5), []
    bases = rivals(rng, gaps, 0, negatives) if negatives else (None, None)
    for test, basis in zip(rivals(rng, gaps, size, 1), bases, strict=True):
        used = thresholds(basis, "calibration")["1pct"] if basis else -ndtri(0.01)
        stated = Estimate(*figure(at_rates(test, basis, {"1pct": used}), "tpr_at_1pct", None)[:3])
        outcomes.append(Outcomes(dict(enumerate((test.values[:size] > used).astype(float).tolist())), stated))
    return {"d′ = 3 over 2.5": of(rate_difference(*outcomes), true_tpr(3, "1pct") - true_tpr(2.5, "1pct"))}


CASES = {  # a name seeds its simulation
    "AUC": partial(aucs, None),
    "AUC, 2,000 negatives": partial(aucs, PLENTY),
    "`exact`, d′ = 2.5": partial(detection, "exact", 2.5, None),
    "`calibration` on 100, d′ = 2.5": partial(detection, "calibration", 2.5, FEW),
    "`calibration` on 2,000, d′ = 2.5": partial(detection, "calibration", 2.5, PLENTY),
    "`test_roc`, d′ = 2.5": partial(detection, "test_roc", 2.5, None),
    "`test_roc`, d′ = 0.5": partial(detection, "test_roc", 0.5, None),
    "`test_roc` on 2,000, d′ = 2.5": partial(detection, "test_roc", 2.5, PLENTY),
    "`test_roc`, three texts a prompt": shared_prompts,
    "Task": tasks,
    "Perplexity": perplexities,
    "Paired AUC": auc_differences,
    "Lead in TPR at 1%, `exact`": partial(tpr_differences, None),
    "Lead in TPR at 1%, `calibration` on 100": partial(tpr_differences, FEW),
    "Lead in TPR at 1%, `calibration` on 2,000": partial(tpr_differences, PLENTY),
}


def simulate(case, size, trials):
    """By figure, its coverage and relative width. A figure that the sample cannot support is left out."""
    rng, found = generator("intervals", case, size), defaultdict(list)
    for _ in range(trials):
        for name, each in CASES[case](rng, size).items():
            found[name] += [each] if each[0] is not None else []
    return {name: summary(*np.array(own).T) for name, own in found.items() if own}


def summary(value, low, high, truth):
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low) / (3.92 * (value - truth).std())


def main(trials, *wanted):
    print("| Case | Figure |", *(f"n = {size} |" for size in SIZES))
    print("| --- " * 5 + "|")
    for case in (case for case in CASES if not wanted or case.startswith(wanted)):
        columns = [simulate(case, size, int(trials)) for size in SIZES]
        for number, name in enumerate(columns[-1]):
            cells = ("{:.1%}; {:.2f}".format(*each[name]) if name in each else "–" for each in columns)
            print("|", " | ".join(["" if number else case, name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
