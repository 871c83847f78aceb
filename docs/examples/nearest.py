"""A scorer: minus the mean distance to a candidate's nearest references."""

import numpy as np
from scipy.spatial.distance import cdist

from tracemark import Fitted, Scorer


class Nearest(Scorer):
    neighbours: int = 5

    def learn(self, candidates, feature, workspace) -> Fitted:
        references = [feature.flat(candidate.references) for candidate in candidates]

        def score(trajectories) -> np.ndarray:
            """A row for each trajectory and a column for each candidate; higher is likelier."""
            distances = (cdist(feature.flat(trajectories), own) for own in references)
            return np.stack([-np.sort(each)[:, : self.neighbours].mean(1) for each in distances], axis=1)

        return Fitted(score)
