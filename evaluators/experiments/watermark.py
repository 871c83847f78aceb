"""`experiment=watermark`, and the named studies, which are the same with a grid of arms."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from bench.watermarks.keys import environment_key
from bench.workspace import Workspace
from evaluators.figures.curves import roc_curves
from evaluators.figures.marked_text import marked_text
from evaluators.grid import Study
from evaluators.job import Job
from evaluators.plan import Planned
from evaluators.results import Outcome
from evaluators.samples import sample_lines
from evaluators.setup import Setup
from evaluators.studies.watermark_views import RowView
from evaluators.trial import Trial


class Watermarking(Study):
    attacks: ClassVar[bool] = True
    views: tuple[RowView, ...] = ()

    def check(self, setup: Setup) -> None:
        super().check(setup)
        for arm in self.arms(setup):
            arm.check_cache()

    def stages(self, setup: Setup, workspace: Workspace) -> Iterator[Planned]:
        for arm in self.arms(setup):
            yield from Trial(arm, workspace).stages()

    def run(self, setup: Setup, job: Job) -> Outcome:
        trials = [Trial(arm, job.workspace) for arm in self.arms(setup)]
        outcome = Outcome(provenance={"data": {trial.split.label: trial.split.provenance() for trial in trials}})
        job.workspace.numerics(setup.model)
        setup.judge.fetch(job.workspace)
        for trial in trials:  # all decoding first, so that the model is not swapped for the judge and back
            trial.decode()
        seen = set()
        for trial in trials:
            outcome.provenance |= trial.setup.marking()
            watermark, detector = trial.setup.watermark, None
            if watermark:
                outcome.rows += trial.detection_rows(watermark)
                detector = watermark.detector(trial.setup.general.detector)
            for generation in (trial.marked["test"], trial.control["test"]):
                if generation.name not in seen:
                    seen.add(generation.name)
                    outcome.samples += sample_lines(generation, detector)
                    outcome.rows += [trial.control_row()] if generation.watermark == "none" else []
        if len(trials) == 1 and (watermark := trials[0].setup.watermark):
            curves = {
                f"{row.values['detector']}, against {row.values['negatives']}": row.scores
                for row in outcome.rows
                if row.scores
            }
            job.draw("watermark_roc.png", partial(roc_curves, curves, f"{watermark.name} on {setup.model.name}"))
            arms = trials[0].marked["test"], trials[0].control["test"]
            detector = watermark.detector(setup.general.detector)
            job.draw("marked_text.html", partial(marked_text, *arms, detector, environment_key()))
        outcome.drop_repeats()
        for view in self.views:
            view.show(outcome.table, job)
        return outcome
