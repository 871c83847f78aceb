"""An unscored response is an error, whichever candidate wrote it."""

import numpy as np
import pytest

from tracemark.evaluators.experiments.attribution.candidates import CandidateScores
from tracemark.evaluators.experiments.attribution.pooling import pooled_auc
from tracemark.evaluators.stats.score_metrics import evaluate
from tracemark.evaluators.stats.scores import Scores


@pytest.mark.parametrize("source", [0, 1])
def test_half_of_one_candidates_responses_unscored_halve_a_perfect_auc(source):
    scores = [np.tile([1.0, 0.0], (4, 1)), np.tile([0.0, 1.0], (4, 1))]
    scores[source][:2] = np.nan
    scored = CandidateScores(["a", "b"], {"test": [list(range(4))] * 2}, {"test": scores}, None)
    assert evaluate(scored.binary("test"), None, "exact")["auc"] == 0.5


def test_unscored_responses_do_not_separate_pools():
    test = Scores(
        range(4), np.array([1, 1, 0, 0], bool), np.array([1, 1, np.nan, np.nan]), unscored_negatives="flagged"
    )
    assert pooled_auc(test, 1, [1])[1][0, 0] == 0
