"""What an attribution experiment shows besides its rows. Its YAML file lists the views."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import svdvals

from bench.attribution.base import moments
from bench.attribution.features import DDM, Feature
from bench.settings import Settings
from evaluators.comparison import Entry
from evaluators.contest import Contest
from evaluators.figures import curves, matrices
from evaluators.job import Job
from evaluators.results import Matrix, Row
from evaluators.setup import Setup
from evaluators.tables import grouped


class View(Settings):
    def check(self, setup: Setup) -> None:
        """Refuse an arm that this view cannot show."""

    def of_contest(self, contest: Contest, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        """Called while one contest's trajectories are in memory. It may add rows."""
        return []

    def of_study(self, entries: Sequence[Entry], job: Job) -> None:
        """Called once, with every contest's entries."""


def panel(entry: Entry) -> str:
    return f"{entry['scenario'].upper()}, {entry['data']}"


def _cells(entry: Entry) -> Feature:
    """The entry's feature if it is a steps × positions matrix, else the DDM."""
    return entry.feature if entry.feature.has_cells else DDM()


def matrices_of(contest: Contest, entries: Sequence[Entry]) -> list[Matrix]:
    """For the report: each candidate's mean reference, and the first method's confusion."""
    first, feature = entries[0], _cells(entries[0])
    where, found = f"{panel(first)}, {first['length']}", []
    for name, references in zip(contest.names, contest.parts["reference"], strict=True):
        mean = moments(feature, references)[0].round(3).tolist()
        found.append(Matrix("heatmap", f"{name}: mean {feature.kind} of {len(references)} ({where})", mean))
    if first.verdicts and first["auc"] is not None:
        title = f"{first.method}, {len(first.verdicts.ids['test'][0])} responses each ({where})"
        found.append(Matrix("confusion", title, first.verdicts.confusion().tolist(), contest.names))
    return found


class Roc(View):
    def of_contest(self, contest: Contest, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        scores = {entry.method: entry.row.scores for entry in entries if entry["auc"] is not None}
        job.draw(f"attribution_roc{suffix}.png", partial(curves.roc_curves, scores, panel(entries[0])))
        return []


class RocBands(View):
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


class Heatmaps(View):
    """Each candidate's mean reference, and the difference between the first two."""

    def of_contest(self, contest: Contest, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        feature = _cells(entries[0])
        references = zip(contest.names, contest.parts["reference"], strict=True)
        means = {name: moments(feature, each)[0] for name, each in references}
        label = f"mean {feature.kind.replace('ddm', 'DDM')} of {entries[0]['n_reference']} references"
        job.draw(f"{feature.kind}_heatmap{suffix}.png", partial(matrices.heatmaps, means, label))
        return []


class Spectra(View):
    """Singular values of each candidate's stacked references, with every cell centred."""

    def of_contest(self, contest: Contest, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        spectra = {}
        for name, references in zip(contest.names, contest.parts["reference"], strict=True):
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


class Confusion(View):
    def of_contest(self, contest: Contest, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        shown = {e.method: e.verdicts.confusion() for e in entries if e.verdicts and e["control"] != "self"}
        rows = [
            {"method": method, "source": source, **dict(zip(contest.names, shares.tolist(), strict=True))}
            for method, matrix in shown.items()
            for source, shares in zip(contest.names, matrix, strict=True)
        ]
        job.table(f"confusion{suffix}", rows)
        job.draw(f"confusion{suffix}.png", partial(matrices.confusion, shown, contest.names))
        return []


class Bars(View):
    """AUC with its interval for each arm: a panel per scenario and data set, a colour per length."""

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


class SavedTrajectories(View):
    """trajectories/CANDIDATE-PART.npz, in the form that `tracemark attribute` reads."""

    def of_contest(self, contest: Contest, entries: Sequence[Entry], job: Job, suffix: str) -> list[Row]:
        stems = [re.sub(r"[^\w.-]+", "_", name).strip("._")[-80:] for name in contest.names]
        if len(set(stems)) < len(stems):
            stems = [f"{number}-{stem}" for number, stem in enumerate(stems)]
        for part, sets in contest.parts.items():
            for stem, trajectories in zip(stems, sets, strict=True):
                trajectories.save(job.file(f"trajectories{suffix}") / f"{stem}-{part}.npz")
        return []
