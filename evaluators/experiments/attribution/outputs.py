"""What an attribution experiment shows besides its rows. Its YAML file lists these under `views`."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import svdvals

from tracemark.bench.attribution.base import moments
from tracemark.bench.attribution.features import DDM, Feature
from tracemark.bench.settings import Settings
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.attribution.candidates import CandidateSet
from tracemark.evaluators.experiments.attribution.rows import Entry
from tracemark.evaluators.experiments.commits import show_commits
from tracemark.evaluators.figures import curves, matrices
from tracemark.evaluators.quality.answers import tokens_per_step
from tracemark.evaluators.results.rows import Matrix, Row
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.runtime.experiment import Job


class Output(Settings):
    def check(self, config: RunConfig) -> None:
        """Refuse a grid point that this output cannot show."""

    def of_candidates(self, candidates: CandidateSet, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        """Called while these candidates' trajectories are in memory. It may add rows."""
        return []

    def of_study(self, entries: Sequence[Entry], job: Job) -> None:
        """Called once, with all the entries."""


def panel(entry: Entry) -> str:
    return f"{entry['scenario'].upper()}, {entry['data']}"


def _cells(entry: Entry) -> Feature:
    """The entry's feature if it is a steps × positions matrix, else the DDM."""
    return entry.feature if entry.feature.has_cells else DDM()


def matrices_of(candidates: CandidateSet, entries: Sequence[Entry]) -> list[Matrix]:
    """For the report: each candidate's mean reference, and the first method's confusion."""
    first, feature = entries[0], _cells(entries[0])
    where, found = f"{panel(first)}, {first['length']}", []
    for name, references in zip(candidates.names, candidates.parts["reference"], strict=True):
        mean = moments(feature, references)[0].round(3).tolist()
        found.append(Matrix("heatmap", f"{name}: mean {feature.kind} of {len(references)} ({where})", mean))
    if first.scored and first["auc"] is not None:
        title = f"{first.method}, {len(first.scored.ids['test'][0])} responses each ({where})"
        found.append(Matrix("confusion", title, first.scored.confusion().tolist(), candidates.names))
    return found


class Roc(Output):
    def of_candidates(self, candidates: CandidateSet, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        scores = {entry.method: entry.row.scores for entry in entries if entry["auc"] is not None}
        job.draw(f"attribution_roc{suffix}.png", partial(curves.roc_curves, scores, panel(entries[0])))
        return []


class RocBands(Output):
    """Each method's mean curve over the length settings, in a band from their lowest to their highest."""

    def of_study(self, entries: Sequence[Entry], job: Job) -> None:
        panels = {
            title: {
                method: [entry.row.scores for entry in own if entry.row.scores]
                for method, own in grouped(shown, lambda entry: entry.method).items()
            }
            for title, shown in grouped([entry for entry in entries if entry["auc"] is not None], panel).items()
        }
        job.draw("roc_bands.png", partial(curves.roc_bands, panels))


class Heatmaps(Output):
    """Each candidate's mean reference, and the difference between the first two."""

    def of_candidates(self, candidates: CandidateSet, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        feature = _cells(entries[0])
        references = zip(candidates.names, candidates.parts["reference"], strict=True)
        means = {name: moments(feature, each)[0] for name, each in references}
        label = f"mean {feature.kind.replace('ddm', 'DDM')} of {entries[0]['n_reference']} references"
        job.draw(f"{feature.kind}_heatmap{suffix}.png", partial(matrices.heatmaps, means, label))
        return []


class Spectra(Output):
    """Singular values of each candidate's stacked references, with every cell centred."""

    def of_candidates(self, candidates: CandidateSet, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        spectra = {}
        for name, references in zip(candidates.names, candidates.parts["reference"], strict=True):
            stacked = _cells(entries[0]).flat(references)
            stacked -= stacked.mean(0, dtype=np.float64)
            spectra[name] = svdvals(stacked, overwrite_a=True)
        rows = [{"model": n, "index": i, "value": float(v)} for n, each in spectra.items() for i, v in enumerate(each)]
        job.table(f"spectra{suffix}", rows)
        job.draw(
            f"spectra{suffix}.png",
            partial(curves.spectra, spectra, f"{panel(entries[0])}, {entries[0]['length']}"),
        )
        return []


class Confusion(Output):
    def of_candidates(self, candidates: CandidateSet, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        shown = {e.method: e.scored.confusion() for e in entries if e.scored and e["control"] != "self"}
        rows = [
            {"method": method, "source": source, **dict(zip(candidates.names, shares.tolist(), strict=True))}
            for method, matrix in shown.items()
            for source, shares in zip(candidates.names, matrix, strict=True)
        ]
        job.table(f"confusion{suffix}", rows)
        job.draw(f"confusion{suffix}.png", partial(matrices.confusion, shown, candidates.names))
        return []


class Bars(Output):
    """AUC with its interval for each entry: a panel per scenario and data set, a colour per length."""

    label: str = "method"
    """`method`, or `effects`."""

    def of_study(self, entries: Sequence[Entry], job: Job) -> None:
        def name(entry: Entry) -> str:
            return (
                entry["effects"]
                if self.label == "effects" and entry["effects"] and not entry["control"]
                else entry.method
            )

        panels = {
            title: {
                length: {name(entry): entry.row.values for entry in own}
                for length, own in grouped(shown, lambda entry: entry["length"]).items()
            }
            for title, shown in grouped(entries, panel).items()
        }
        job.draw("auc.png", partial(curves.auc_points, panels))


class Commits(Output):
    """AUC against the tokens that a step commits, which it adds to the rows."""

    def of_candidates(self, candidates: CandidateSet, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        first = candidates.parts["test"][0]
        inside = first.in_answer()
        assert inside is not None
        found = tokens_per_step(first.need("commit_step", "this figure"), inside.sum(1))
        for entry in entries:
            entry.row.values |= found
        return []

    def of_study(self, entries: Sequence[Entry], job: Job) -> None:
        show_commits([(entry.method, entry.row.values) for entry in entries], ("auc", "tpr_at_5pct"), job)


class SavedTrajectories(Output):
    """trajectories/CANDIDATE-PART.npz, in the form that `tracemark attribute` reads."""

    def of_candidates(self, candidates: CandidateSet, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        stems = [re.sub(r"[^\w.-]+", "_", name).strip("._")[-80:] for name in candidates.names]
        if len(set(stems)) < len(stems):
            stems = [f"{number}-{stem}" for number, stem in enumerate(stems)]
        for part, sets in candidates.parts.items():
            for stem, trajectories in zip(stems, sets, strict=True):
                trajectories.save(job.file(f"trajectories{suffix}") / f"{stem}-{part}.npz")
        return []
