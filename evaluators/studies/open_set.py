"""How often a model outside the candidates is rejected, and how often a candidate is by mistake."""

from collections.abc import Sequence

import numpy as np

from bench.attribution.conformal import calibration_needed, conformal_p_values
from bench.errors import TracemarkError
from evaluators.bootstrap import estimate
from evaluators.comparison import Entry
from evaluators.contest import Contest, Verdicts
from evaluators.job import Job
from evaluators.metrics import RATES, Scores, evaluate
from evaluators.results import Row
from evaluators.setup import Setup
from evaluators.views import View


class OpenSet(View):
    """The outsider is the positive class: TPR counts its rejections, and FPR those of true candidates.

    The intervals resample test prompts for the calibration set at hand.
    """

    def check(self, setup: Setup) -> None:
        if setup.scenario.size < 3 or setup.general.protocol == "paper" or setup.data.calibration_limit == 0:
            raise TracemarkError("leaving a model out needs three candidates or more, and calibration prompts")

    def of_contest(self, contest: Contest, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        rows = []
        for entry in entries:
            if entry["control"] != "self" and entry.verdicts:
                for outsider, name in enumerate(contest.names):
                    verdicts = contest.score(entry.scorer, entry.feature, job.workspace, without=outsider)
                    known = ", ".join(each for each in contest.names if each != name)
                    labels = entry.labels | {"outsider": name, "candidates": known}
                    rows.append(Row(*_rejections(labels, verdicts, outsider), entry.row.arm))
        job.table(f"open_set{suffix}", [row.values for row in rows])
        return rows


def _rejections(labels: dict[str, object], verdicts: Verdicts, outsider: int) -> tuple[dict[str, object], Scores]:
    calibration = [scores for source, scores in enumerate(verdicts.scores["calibration"]) if source != outsider]
    own = [scores[:, column] for column, scores in enumerate(calibration)]
    p_values = conformal_p_values(np.concatenate(verdicts.scores["test"]), own)
    test = Scores(verdicts.prompts("test"), verdicts.sources("test") == outsider, np.abs(np.log10(p_values)))
    metrics = evaluate(test, None, "exact") | {"threshold_source": "calibration"}
    for name, rate in RATES.items():
        if min(map(len, own)) < calibration_needed(rate):
            metrics |= estimate(f"tpr_at_{name}") | estimate(f"fpr_at_{name}")
    return labels | metrics, test
