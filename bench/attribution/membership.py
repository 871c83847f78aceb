"""The answer "none of these" from references alone: could this model have produced this trajectory?

The test is cross-conformal (Vovk, 2015). Each fold of the model's own trajectories is held out in turn, and a new
trajectory is ranked among the held-out ones by its strangeness under the same fit.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from tracemark.bench.attribution.strangeness import Descriptor, descriptors_for
from tracemark.bench.attribution.trajectories import Trajectories

NONE_RATE = 0.01  # the rate that one set of references reaches varies about this, and should stay below 5%
FEWEST = 3  # two to fit a spread, and one to hold out
FOLDS = 10
ROUNDING = 1e-9  # equal rows must tie
MOST_FITTED = 300  # further references are ranked but not fitted, so that the cost stays linear
PRIOR_DEGREES = 8  # the weight of a descriptor's usual spread, without which three references could reject nothing


def membership_p_values(observed: Trajectories, own: Sequence[Trajectories], rate: float = NONE_RATE) -> np.ndarray:
    """[N] p-values of the claim that the model which left the sets `own` also left each of `observed`.

    Where `own` is too small for a rank to reach `rate`, a fitted tail carries a p-value that far and no further.
    """
    theirs = observed.settings.get("tokenizer")
    if theirs and any(each.settings.get("tokenizer", theirs) != theirs for each in own):
        return np.zeros(len(observed))
    descriptors = descriptors_for(observed.held.intersection(*(each.held for each in own)), bool(observed.drafts))
    folds = _folds(own)
    p_values = [_p_values(each, observed, own, folds, rate / len(descriptors)) for each in descriptors]
    return np.minimum(len(descriptors) * np.min(p_values, axis=0), 1)  # Bonferroni's correction


def _folds(own: Sequence[Trajectories]) -> np.ndarray:
    """Each trajectory's fold. Answers to one prompt share theirs, or they would make each other look usual."""
    prompts = [prompt for each in own for prompt in _prompts(each)]
    numbers = {prompt: number for number, prompt in enumerate(dict.fromkeys(prompts))}
    if len(numbers) < FEWEST:
        return np.arange(len(prompts)) % FOLDS
    return np.array([numbers[prompt] for prompt in prompts]) % FOLDS


def _prompts(trajectories: Trajectories) -> Sequence[object]:
    """Something that is equal for answers to one prompt. The first step's confidences depend on nothing else."""
    if trajectories.prompt is not None:
        return trajectories.prompt.tolist()
    if trajectories.confidence is not None:
        return [row.tobytes() for row in trajectories.confidence[:, 0]]
    return [object() for _ in range(len(trajectories))]


def _p_values(
    descriptor: Descriptor, observed: Trajectories, own: Sequence[Trajectories], folds: np.ndarray, rate: float
) -> np.ndarray:
    known = np.concatenate([descriptor.rows(each) for each in own])
    fits = []
    held_out = []
    for fold in np.unique(folds):
        rest = np.flatnonzero(folds != fold)
        fitted = rest[np.linspace(0, len(rest) - 1, min(len(rest), MOST_FITTED)).astype(int)]
        fits.append(descriptor.fit(known[fitted]))
        held_out.append(fits[-1](known[folds == fold]))

    parts = []
    for chunk in observed.chunks():
        rows = descriptor.describe(chunk)
        parts.append(cross_conformal(held_out, [measure(rows) for measure in fits], descriptor.usual_spread, rate))
    return np.concatenate(parts)


def cross_conformal(
    held_out: Sequence[np.ndarray], new: Sequence[np.ndarray], usual_spread: float, rate: float
) -> np.ndarray:
    """[N] p-values from each fold's strangeness of its held-out trajectories, and of the N new ones."""
    own = np.concatenate(held_out)
    count = len(own)
    as_strange = np.zeros(len(new[0]), int)
    for each, theirs in zip(held_out, new, strict=True):
        as_strange += len(each) - np.searchsorted(np.sort(each), theirs - ROUNDING)
    ranked = (as_strange + 1) / (count + 1)

    # Student's prediction interval, for a trajectory that is stranger than all of the model's own.
    excess = np.average(new, axis=0, weights=[len(each) for each in held_out]) - own.mean()
    degrees = count - 1 + PRIOR_DEGREES
    variance = (count * own.var() + PRIOR_DEGREES * usual_spread**2) / degrees
    tail = np.maximum(stats.t.sf(excess / np.sqrt(variance * (1 + 1 / count)), degrees), rate)
    return np.where(as_strange == 0, np.minimum(ranked, tail), ranked)
