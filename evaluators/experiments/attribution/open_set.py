"""How often a model outside the candidates is rejected, and how often a candidate is by mistake."""

import numpy as np

from tracemark.bench.attribution.conformal import calibration_needed, conformal_p_values
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.candidates import CandidateScores, CandidateSet
from tracemark.evaluators.experiments.attribution.rows import Results
from tracemark.evaluators.experiments.attribution.views import AttributionView
from tracemark.evaluators.results.rows import Row
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.stats.score_metrics import RATES, at_rates, evaluate, thresholds
from tracemark.evaluators.stats.scores import Scores


class OpenSetView(AttributionView):
    """The outsider is the positive class: TPR counts its rejections, and FPR those of true candidates."""

    def check(self, config: RunConfig) -> None:
        if config.scenario.size < 3 or config.general.protocol == "paper" or config.data.calibration_limit == 0:
            raise TracemarkError("leaving a model out needs three candidates or more, and calibration prompts")

    def of_candidates(self, candidates: CandidateSet, results: Results, job: Job, suffix: str) -> list[Row]:
        rows = []
        for result in results:
            if result["control"] != "self" and result.scored:
                for outsider, name in enumerate(candidates.names):
                    scored = candidates.score(result.scorer, result.feature, job.workspace, without=outsider)
                    known = ", ".join(each for each in candidates.names if each != name)
                    labels = result.labels | {"outsider": name, "candidates": known}
                    rows.append(Row(*_rejections(labels, scored, outsider), result.row.key))
        job.table(f"open_set{suffix}", [row.values for row in rows])
        return rows


def _rejections(labels: dict[str, object], scored: CandidateScores, outsider: int) -> tuple[dict[str, object], Scores]:
    calibration = [scores for source, scores in enumerate(scored.scores["calibration"]) if source != outsider]
    own = [scores[:, column] for column, scores in enumerate(calibration)]
    p_values = conformal_p_values(np.concatenate(scored.scores["test"]), own)
    outside = scored.sources("test") == outsider
    test = Scores(scored.prompts("test"), outside, np.abs(np.log10(p_values)), unscored_negatives="flagged")
    count = min(map(len, own))
    chosen = {name: at for name, at in thresholds(None, "exact").items() if count >= calibration_needed(RATES[name])}
    # The k-th lowest calibration score parts p = k / (count + 1) from the next, so these stand for them.
    ranks = Scores(range(count), np.zeros(count, bool), -np.log10((np.arange(count) + 1.5) / (count + 1)))
    metrics = evaluate(test, None, "exact") | at_rates(test, ranks, chosen) | {"threshold_source": "calibration"}
    return labels | metrics, test
