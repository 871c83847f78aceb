"""`experiment=attribution`, and the named studies, which are the same with a grid of arms."""

from collections.abc import Iterator

from bench.hashing import digest
from bench.workspace import Workspace
from evaluators.comparison import compare, controls, enter
from evaluators.config import METHOD_GROUPS
from evaluators.contest import Contest, contest_stages, prompts_of
from evaluators.grid import Study
from evaluators.job import Job
from evaluators.plan import Planned
from evaluators.results import Outcome
from evaluators.setup import Setup
from evaluators.views import Heatmaps, Roc, SavedTrajectories, View, matrices_of


class Attribution(Study):
    views: tuple[View, ...] = (Roc(), Heatmaps(), SavedTrajectories())
    self_controls: tuple[str, ...] = ()
    """Scorers, besides the first arm's, that also face a model against itself."""

    def contests(self, setup: Setup) -> list[list[Setup]]:
        """The arms, grouped by the trajectories that they share. The job's own config is the first."""
        grouped: dict[str, dict[str, Setup]] = {}
        for arm in self.arms(setup):
            shared = {key: value for key, value in arm.values.items() if key not in (*METHOD_GROUPS, "experiment")}
            method = [arm.scorer.identity(), None if arm.scorer.access else arm.feature.identity()]
            grouped.setdefault(digest(shared), {}).setdefault(digest(method), arm)
        return [list(arms.values()) for arms in grouped.values()]

    def check(self, setup: Setup) -> None:
        super().check(setup)
        for arm in self.arms(setup):
            arm.decoding.check(arm.length, record=True)
            for view in self.views:
                view.check(arm)

    def stages(self, setup: Setup, workspace: Workspace) -> Iterator[Planned]:
        for arms in self.contests(setup):
            yield from contest_stages(arms, workspace)

    def run(self, setup: Setup, job: Job) -> Outcome:
        contests, outcome = self.contests(setup), Outcome(provenance={"data": {}, **setup.marking()})
        splits = [arms[0].data.split(arms[0].scenario_models[0].codec, arms[0].length.tokens) for arms in contests]
        for arms, split in zip(contests, splits, strict=True):  # too few prompts must not show hours in
            prompts_of(max(arms, key=lambda arm: arm.scorer.min_references), split)
            outcome.provenance["data"][split.label] = split.provenance()
        everything = []
        for arms, split in zip(contests, splits, strict=True):
            contest = Contest.hold(arms[0], job.workspace, split, job.tracker.curve_point)
            entries = [enter(arm, contest, arm.scorer, arm.feature, job.workspace) for arm in arms]
            entries += controls(entries, contest, job.workspace, self.self_controls)
            compare(entries)
            outcome.rows += [entry.row for entry in entries]
            suffix = "-{scenario}-{data}-{length}".format(**entries[0].row.values) if len(contests) > 1 else ""
            job.matrices += matrices_of(contest, entries)
            for view in self.views:
                outcome.rows += view.of_contest(contest, entries, job, suffix)
            everything += entries
            del contest
        for view in self.views:
            view.of_study(everything, job)
        return outcome
