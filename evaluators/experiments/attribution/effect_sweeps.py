"""Table 2: the spread of AUC while one effect value is swept and the others stay put."""

from functools import partial

import numpy as np

from tracemark.bench.attribution.features import Effects
from tracemark.evaluators.experiments.attribution.rows import MethodResult, Results
from tracemark.evaluators.experiments.attribution.views import AttributionView, panel
from tracemark.evaluators.figures.curves import lines
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.stats.bootstrap import auc_draws, percentiles
from tracemark.evaluators.stats.intervals import fields

# "Every Step Counts" (arXiv 2510.05148), Table 2, as fractions: 8B models, GSM8K, t64_b64.
PUBLISHED = {
    "alpha": {"cma": 0.0008, "ira": 0.0167, "cca": 0.0149},
    "beta": {"cma": 0.0002, "ira": 0.0009, "cca": 0.0008},
    "gamma": {"cma": 0.0003, "ira": 0.0086, "cca": 0.0060},
}


def _sweep(results: Results, name: str) -> dict[float, MethodResult]:
    """The results that differ from the first in that effect value alone."""
    effects = [result.config.group("effects", Effects).model_dump() for result in results]
    pairs = zip(results, effects, strict=True)
    return {own[name]: result for result, own in pairs if own | {name: 0} == effects[0] | {name: 0}}


class EffectSweepView(AttributionView):
    """tables/table2.csv, whose intervals resample the scores, and figures/effect_sweeps.png."""

    def of_study(self, results: Results, job: Job) -> None:
        panels = grouped([result for result in results if not result["control"] and result["auc"] is not None], panel)
        sweeps = {name: {title: _sweep(own, name) for title, own in panels.items()} for name in PUBLISHED}
        rows = []
        for name, series in sweeps.items():
            for sweep in series.values():
                first = next(iter(sweep.values()))
                draws = np.stack([auc_draws(result.row.scores) for result in sweep.values() if result.row.scores])
                comparable = (first["data"], first["length"]) == ("gsm8k", "t64_b64")
                rows.append(
                    {
                        "swept": name,
                        **{label: first[label] for label in ("scenario", "model", "data", "length", "n_positive")},
                        "n_values": len(sweep),
                        **fields("auc_std", percentiles(draws.std(0, ddof=1)) if len(sweep) > 1 else None),
                        "paper_auc_std": PUBLISHED[name].get(first["scenario"]) if comparable else None,
                    }
                )
        job.table("table2", rows)
        shown = {
            name: {title: [(x, result.row.values) for x, result in sweep.items()] for title, sweep in series.items()}
            for name, series in sweeps.items()
        }
        job.draw("effect_sweeps.png", partial(lines, shown))
