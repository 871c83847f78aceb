"""The views of an attribution experiment that need its trajectories or its scores, and not only its rows."""

import re
from functools import partial

import numpy as np
from scipy.linalg import svdvals

from tracemark.bench.attribution.base import moments
from tracemark.bench.attribution.features import DDM, Feature
from tracemark.bench.settings import Settings
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.candidates import CandidateSet
from tracemark.evaluators.experiments.attribution.rows import MethodResult, Results
from tracemark.evaluators.figures import curves, matrices
from tracemark.evaluators.quality.text_metrics import drafting_steps, tokens_per_step
from tracemark.evaluators.results.rows import Matrix, Row
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.runtime.experiment import Job
from tracemark.evaluators.stats.intervals import ratio
from tracemark.evaluators.stats.score_metrics import fields


class AttributionView(Settings):
    def check(self, config: RunConfig) -> None:
        """Refuse a grid point that this view cannot show."""

    def of_candidates(self, candidates: CandidateSet, results: Results, job: Job, suffix: str) -> list[Row]:
        """Called while these candidates' trajectories are in memory. It may add rows."""
        return []

    def of_study(self, results: Results, job: Job) -> None:
        """Called once, with all the results."""


def panel(result: MethodResult) -> str:
    return f"{result['scenario'].upper()}, {result['data']}"


def _cells(result: MethodResult) -> Feature:
    """The result's feature if it is a steps × positions matrix, else the DDM."""
    return result.feature if result.feature.has_cells else DDM()


def matrices_of(candidates: CandidateSet, results: Results) -> list[Matrix]:
    """For the report: each candidate's mean reference, and the first method's confusion."""
    first, feature = results[0], _cells(results[0])
    where, found = f"{panel(first)}, {first['length']}", []
    for name, references in zip(candidates.names, candidates.parts["reference"], strict=True):
        mean = moments(feature, references)[0].round(3).tolist()
        found.append(Matrix("heatmap", f"{name}: mean {feature.kind} of {len(references)} ({where})", mean))
    if first.scored and first["auc"] is not None:
        title = f"{first.method}, {len(first.scored.ids['test'][0])} responses each ({where})"
        found.append(Matrix("confusion", title, first.scored.confusion().tolist(), candidates.names))
    return found


class RocView(AttributionView):
    def of_candidates(self, candidates: CandidateSet, results: Results, job: Job, suffix: str) -> list[Row]:
        scores = {result.method: result.row.scores for result in results if result["auc"] is not None}
        job.draw(f"attribution_roc{suffix}.png", partial(curves.roc_curves, scores, panel(results[0])))
        return []


class RocBandView(AttributionView):
    """Each method's mean curve over the length settings, in a band from their lowest to their highest."""

    def of_study(self, results: Results, job: Job) -> None:
        panels = {
            title: {
                method: [result.row.scores for result in own if result.row.scores]
                for method, own in grouped(shown, lambda result: result.method).items()
            }
            for title, shown in grouped([result for result in results if result["auc"] is not None], panel).items()
        }
        job.draw("roc_bands.png", partial(curves.roc_bands, panels))


class HeatmapView(AttributionView):
    """Each candidate's mean reference, and the difference between the first two."""

    def of_candidates(self, candidates: CandidateSet, results: Results, job: Job, suffix: str) -> list[Row]:
        feature = _cells(results[0])
        references = zip(candidates.names, candidates.parts["reference"], strict=True)
        means = {name: moments(feature, each)[0] for name, each in references}
        label = f"mean {feature.kind.replace('ddm', 'DDM')} of {results[0]['n_reference']} references"
        job.draw(f"{feature.kind}_heatmap{suffix}.png", partial(matrices.heatmaps, means, label))
        return []


class SpectraView(AttributionView):
    """Singular values of each candidate's stacked references, with every cell centred."""

    def of_candidates(self, candidates: CandidateSet, results: Results, job: Job, suffix: str) -> list[Row]:
        spectra = {}
        for name, references in zip(candidates.names, candidates.parts["reference"], strict=True):
            stacked = _cells(results[0]).flat(references)
            stacked -= stacked.mean(0, dtype=np.float64)
            spectra[name] = svdvals(stacked, overwrite_a=True)
        rows = [{"model": n, "index": i, "value": float(v)} for n, each in spectra.items() for i, v in enumerate(each)]
        job.table(f"spectra{suffix}", rows)
        job.draw(
            f"spectra{suffix}.png",
            partial(curves.spectra, spectra, f"{panel(results[0])}, {results[0]['length']}"),
        )
        return []


class ConfusionView(AttributionView):
    """A confusion matrix for each method, as a figure and as CSV."""

    def of_candidates(self, candidates: CandidateSet, results: Results, job: Job, suffix: str) -> list[Row]:
        shown = {e.method: e.scored.confusion() for e in results if e.scored and e["control"] != "self"}
        rows = [
            {"method": method, "source": source, **dict(zip(candidates.names, shares.tolist(), strict=True))}
            for method, matrix in shown.items()
            for source, shares in zip(candidates.names, matrix, strict=True)
        ]
        job.table(f"confusion{suffix}", rows)
        job.draw(f"confusion{suffix}.png", partial(matrices.confusion, shown, candidates.names))
        return []


class TokensPerStepView(AttributionView):
    """Adds `tokens_per_step` to the rows, for a table or plot to show."""

    def of_candidates(self, candidates: CandidateSet, results: Results, job: Job, suffix: str) -> list[Row]:
        first = candidates.parts["test"][0]
        inside = first.in_answer()
        assert inside is not None
        if (steps := drafting_steps(first.settings, first.block_start)) is not None:
            found = fields("tokens_per_step", ratio(inside.sum(1), steps))
        else:
            found = tokens_per_step(first.need("commit_step", "this figure"), inside.sum(1))
        for result in results:
            result.row.values |= found
        return []


class TrajectoryExport(AttributionView):
    """trajectories/CANDIDATE-PART.npz, in the form that `tracemark attribute` reads."""

    def of_candidates(self, candidates: CandidateSet, results: Results, job: Job, suffix: str) -> list[Row]:
        stems = [re.sub(r"[^\w.-]+", "_", name).strip("._")[-80:] for name in candidates.names]
        if len(set(stems)) < len(stems):
            stems = [f"{number}-{stem}" for number, stem in enumerate(stems)]
        for part, sets in candidates.parts.items():
            for stem, trajectories in zip(stems, sets, strict=True):
                trajectories.save(job.file(f"trajectories{suffix}") / f"{stem}-{part}.npz")
        return []
