"""`experiment=attribution`, and the named studies, which are the same with a grid of arms."""

import shlex
from itertools import chain, product

from pydantic import Field

from bench.hashing import digest
from evaluators.comparison import compare, controls, enter
from evaluators.config import METHOD_GROUPS, expand
from evaluators.contest import Contest, prompts_of
from evaluators.job import Experiment, Job
from evaluators.results import Outcome
from evaluators.setup import Setup
from evaluators.views import Heatmaps, Roc, SavedTrajectories, View


def _entries(axis: list[str]) -> list[tuple[str, ...]]:
    return [entry for line in axis for entry in product(*map(expand, shlex.split(line)))]


class Attribution(Experiment):
    grid: dict[str, list[str]] = Field(default_factory=dict)
    """Axes of overrides, whose product gives the arms. An axis that the user sets collapses.

    An entry holds overrides that go together; `key=a,b` stands for one entry per value.
    """
    views: tuple[View, ...] = (Roc(), Heatmaps(), SavedTrajectories())
    self_controls: tuple[str, ...] = ()
    """Scorers, besides the first arm's, that also face a model against itself."""

    def contests(self, setup: Setup) -> list[list[Setup]]:
        """The arms, grouped by the trajectories that they share. The job's own config is the first."""
        grouped: dict[str, dict[str, Setup]] = {}
        for choice in product(*map(_entries, self.grid.values())):
            arm = setup.arm(list(chain(*choice)))
            shared = {key: value for key, value in arm.values.items() if key not in (*METHOD_GROUPS, "experiment")}
            method = [arm.scorer.identity(), None if arm.scorer.access else arm.feature.identity()]
            grouped.setdefault(digest(shared), {}).setdefault(digest(method), arm)
        return [list(arms.values()) for arms in grouped.values()]

    def check(self, setup: Setup) -> None:
        setup.check()
        for arm in chain(*self.contests(setup)):
            arm.check()
            for view in self.views:
                view.check(arm)

    def run(self, setup: Setup, job: Job) -> Outcome:
        contests, outcome = self.contests(setup), Outcome(provenance={"data": {}, **setup.marking()})
        splits = [arms[0].data.split(arms[0].scenario_models[0].codec) for arms in contests]
        for arms, split in zip(contests, splits, strict=True):  # too few prompts must not show hours in
            prompts_of(max(arms, key=lambda arm: arm.scorer.min_references), split)
            outcome.provenance["data"][split.label] = split.provenance()
        everything = []
        for arms, split in zip(contests, splits, strict=True):
            contest = Contest.hold(arms[0], job, split)
            entries = [enter(arm, contest, arm.scorer, arm.feature, job.workspace) for arm in arms]
            entries += controls(entries, contest, job.workspace, self.self_controls)
            compare(entries)
            outcome.rows += [entry.row for entry in entries]
            suffix = "-{scenario}-{data}-{length}".format(**entries[0].row.values) if len(contests) > 1 else ""
            for view in self.views:
                outcome.rows += view.of_contest(contest, entries, job, suffix)
            everything += entries
            del contest
        for view in self.views:
            view.of_study(everything, job)
        return outcome
