"""Several responses from one unknown model, scored together."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import PositiveInt

from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import generator
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.candidates import CandidateSet
from tracemark.evaluators.experiments.attribution.rows import Results
from tracemark.evaluators.experiments.attribution.views import AttributionView, panel
from tracemark.evaluators.figures.curves import lines
from tracemark.evaluators.results.rows import Row
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.stats.auc import sample_auc
from tracemark.evaluators.stats.bootstrap import percentiles, resamples
from tracemark.evaluators.stats.intervals import fields, unseen
from tracemark.evaluators.stats.scores import Scores

POOLS = 1024  # per class, at least


def pool(
    values: np.ndarray, labels: np.ndarray, sizes: Sequence[int], stream: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """[P, len(sizes)] mean scores of pools drawn with replacement within a class, and their [P] labels.

    Each response fills each seat equally often, so pools of one have exactly the responses' AUC.
    """
    means = []
    for side in (values[labels], values[~labels]):
        seats = np.tile(side, (max(sizes), -(-POOLS // len(side))))
        means.append(stream.permuted(seats, axis=1).cumsum(0)[np.array(sizes) - 1].T / sizes)
    return np.concatenate(means), np.arange(sum(map(len, means))) < len(means[0])


def pooled_auc(test: Scores, scale: float, sizes: Sequence[int]) -> tuple[list[Scores], np.ndarray]:
    """The pools' scores for each size, and [1 + resamples, len(sizes)] AUCs.

    Scores pass through arctan first, so that one enormous score cannot outvote the rest; an unscored
    response votes for the wrong candidate. Pools share responses, so intervals resample prompts, not pools.
    """
    values, stream = np.arctan(test.ranked / scale), generator("pooling")
    pooled, labels = pool(values, test.labels, sizes, stream)
    draws = [[sample_auc(column, labels) for column in pooled.T]]
    for again in resamples(Scores(test.ids, test.labels, values)):
        means, sides = pool(*again, sizes, stream)
        draws.append([sample_auc(column, sides) for column in means.T])
    names = [f"pool-{number}" for number in range(len(labels))]
    return [Scores(names, labels, column) for column in pooled.T], np.array(draws)


class PoolingView(AttributionView):
    """AUC against the number of one model's responses that are scored together."""

    sizes: tuple[PositiveInt, ...]
    """The numbers of responses to pool."""

    def check(self, config: RunConfig) -> None:
        if config.scenario.size != 2 or config.general.protocol == "paper" or config.data.calibration_limit == 0:
            raise TracemarkError("pooling responses needs two candidates, and calibration prompts to set its scale")

    def of_candidates(self, candidates: CandidateSet, results: Results, job: Job, suffix: str) -> list[Row]:
        rows, series = [], dict[str, list]()
        for result in results:
            test, calibration = result.row.scores, result.scored.binary("calibration") if result.scored else None
            if result["auc"] is None or not test or not calibration:
                continue
            pools, draws = pooled_auc(test, 2 * float(np.nanmedian(np.abs(calibration.values))) or 1.0, self.sizes)
            blind = unseen(min(test.positives, test.negatives))  # a perfect sample resamples perfectly
            for size, scores, column in zip(self.sizes, pools, draws.T, strict=True):
                counts = {"pooled": size, "n_positive": test.positives, "n_negative": test.negatives}
                found = percentiles(column).spanning(1 - blind, blind)
                rows.append(Row(result.labels | counts | fields("auc", found), scores, result.row.key))
                series.setdefault(result.method, []).append((size, rows[-1].values))
        shown = {f"responses pooled ({panel(results[0])})": series}
        job.draw(f"pooling{suffix}.png", partial(lines, shown, doubling=True))
        return rows
