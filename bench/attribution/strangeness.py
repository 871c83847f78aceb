"""How unlike a model's own trajectories another is, measured with no knowledge of any other model."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from tracemark.bench.attribution.draft_features import DraftSummaries, revisions
from tracemark.bench.attribution.summaries import CLIP, QUANTILES, Summaries
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.words import spaced_out

RIDGE = 0.3
PRIOR_ROWS = 4  # each column's variance is drawn to the typical one, or a column that is steady by chance would decide
SURPRISAL_SPREAD = 0.3
ORDER_SPREAD = 0.8
TINY = 1e-6

Measure = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Descriptor:
    """A description of trajectories as rows of numbers or tokens, with a measure of how unusual a row is."""

    describe: Callable[[Trajectories], np.ndarray]
    """A row for each trajectory."""
    fit: Callable[[np.ndarray], Measure]
    """From a model's own rows, the strangeness of any rows: higher is stranger, on a roughly normal scale."""
    usual_spread: float = 0.6
    """The standard deviation of that strangeness among a model's own, roughly."""

    def rows(self, trajectories: Trajectories) -> np.ndarray:
        return np.concatenate([self.describe(chunk) for chunk in trajectories.chunks()])


def descriptors_for(arrays: Collection[str], drafts: bool = False) -> list[Descriptor]:
    """Confidences say most about a model and least about a prompt's topic, so they are used alone if they are there."""
    if "confidence" in arrays:
        return [Descriptor(Summaries().extract if "commit_step" in arrays else _confidences, log_distance)]
    if drafts:
        return [
            Descriptor(_drafted_tokens, surprisal, SURPRISAL_SPREAD),
            Descriptor(DraftSummaries().extract, log_distance, ORDER_SPREAD),
        ]
    descriptors = []
    if "token_ids" in arrays:
        descriptors.append(Descriptor(_tokens, surprisal, SURPRISAL_SPREAD))
    elif "text" in arrays:
        descriptors.append(Descriptor(_words, surprisal, SURPRISAL_SPREAD))
    if "commit_step" in arrays:
        descriptors.append(Descriptor(_order, log_distance, ORDER_SPREAD))
    if "token_logprob" in arrays:
        descriptors.append(Descriptor(_log_probabilities, log_distance))
    return descriptors


def log_distance(own: np.ndarray) -> Measure:
    """The log of the squared Mahalanobis distance from `own`, with a ridge on its correlation matrix."""
    mean, variance = own.mean(0, np.float64), own.var(0, np.float64)
    varying = variance[variance > TINY**2]
    typical = np.median(varying) if varying.size else 1.0
    scale = np.sqrt((len(own) * variance + PRIOR_ROWS * typical) / (len(own) - 1 + PRIOR_ROWS))
    points = (own - mean) / scale
    # By Woodbury's identity, so that the matrix to invert has a row for each trajectory and not for each column.
    inverse = np.linalg.inv(points @ points.T + RIDGE * len(own) * np.eye(len(own)))

    def measure(rows: np.ndarray) -> np.ndarray:
        new = (rows - mean) / scale
        products = new @ points.T
        explained = ((products @ inverse) * products).sum(1)
        return np.log((np.square(new).sum(1) - explained) / RIDGE + TINY)

    return measure


def surprisal(own: np.ndarray) -> Measure:
    """The mean, over an answer's distinct tokens, of minus the log of the share of `own` answers that hold each."""
    holders = Counter(token for bag in own for token in bag)

    def measure(bags: np.ndarray) -> np.ndarray:
        counts = ([holders[token] for token in bag] for bag in bags)
        return np.array([-np.log((np.array(each) + 0.5) / (len(own) + 1)).mean() for each in counts])

    return measure


def _confidences(trajectories: Trajectories) -> np.ndarray:
    odds = logit(trajectories.need("confidence", "this test").astype(np.float64).clip(CLIP, 1 - CLIP))
    last = np.quantile(odds[:, -1], QUANTILES, axis=1).T
    return np.column_stack([odds[:, 0], np.diff(odds[:, 0]), last, odds.mean(1), odds.mean(2)])


def _order(trajectories: Trajectories) -> np.ndarray:
    steps = trajectories.need("commit_step", "this test")
    return np.column_stack([steps, np.sort(steps), np.abs(np.diff(steps)).sum(1)])


def _log_probabilities(trajectories: Trajectories) -> np.ndarray:
    logprob = trajectories.need("token_logprob", "this test").astype(np.float64)
    surprise = np.log(np.abs(logprob) + CLIP)
    return np.column_stack([surprise, np.sort(surprise)])


def _tokens(trajectories: Trajectories) -> np.ndarray:
    ids = trajectories.need("token_ids", "this test").astype(int).tolist()
    return np.array([frozenset(row) for row in ids], object)


def _drafted_tokens(trajectories: Trajectories) -> np.ndarray:
    return np.array([frozenset(each.tokens.tolist() or [None]) for each in revisions(trajectories)], object)


def _words(trajectories: Trajectories) -> np.ndarray:
    texts = trajectories.need("text", "this test").astype(str).tolist()
    return np.array([frozenset(re.findall(r"\w+|[^\w ]", spaced_out(text)) or [""]) for text in texts], object)
