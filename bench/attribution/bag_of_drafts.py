"""Our scorer for drafts. It needs no confidences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat
from scipy import sparse

from tracemark.bench.attribution.base import Candidate, Fitted
from tracemark.bench.attribution.draft_features import DraftSummaries, Revisions, revisions
from tracemark.bench.attribution.features import Feature
from tracemark.bench.attribution.learned import Classifier, logistic_regression, tune
from tracemark.bench.attribution.trajectories import Trajectories


class BagOfDrafts(Classifier):
    """Logistic regression on the counts of an answer's tokens and of those it discarded, and on `draft_summaries`."""

    kind = "bag_of_drafts"
    access = "drafts"
    inverse_penalties: tuple[PositiveFloat, ...] = (0.01, 0.1, 1.0, 10.0, 100.0)
    """The inverse regularisation strengths among which cross-validation on the references chooses."""
    summary_weight: NonNegativeFloat = 0.1
    """The standard deviation to which each summary is scaled, beside the logarithms of the counts."""

    def learn(self, candidates: Sequence[Candidate], feature: Feature, workspace: Any) -> Fitted:
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.preprocessing import StandardScaler

        references = [candidate.references for candidate in candidates]
        counter, scaler = CountVectorizer(analyzer=_terms), StandardScaler()

        def joined(counts: Any, summaries: np.ndarray) -> Any:
            return sparse.hstack([counts.log1p(), self.summary_weight * summaries], format="csr")

        def score(observed: Trajectories) -> np.ndarray:
            summaries = scaler.transform(DraftSummaries().flat(observed))
            return tuned(joined(counter.transform(revisions(observed)), summaries))

        counts = counter.fit_transform(answer for each in references for answer in revisions(each))
        summaries = scaler.fit_transform(np.concatenate([DraftSummaries().flat(each) for each in references]))
        tuned = tune(logistic_regression(), {"C": self.inverse_penalties}, joined(counts, summaries), candidates)
        return Fitted(score)


def _terms(answer: Revisions) -> list[str]:
    """The empty string keeps the vocabulary from being empty."""
    pairs = zip(answer.tokens.tolist(), answer.discarded.tolist(), strict=True)
    return ["", *(f"{'discarded' if is_discarded else 'kept'} {token}" for token, is_discarded in pairs)]
