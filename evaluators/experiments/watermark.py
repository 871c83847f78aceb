"""`experiment=watermark`, and the named studies, which are the same with a grid of arms."""

from functools import partial
from typing import ClassVar

from bench.hashing import digest
from bench.watermarks.keys import environment_key
from evaluators.figures.curves import roc_curves
from evaluators.figures.marked_text import marked_text
from evaluators.grid import Study
from evaluators.job import Job
from evaluators.results import Outcome
from evaluators.setup import Setup
from evaluators.studies.watermark_views import RowView
from evaluators.trial import Trial


class Watermarking(Study):
    attacks: ClassVar[bool] = True
    views: tuple[RowView, ...] = ()

    def run(self, setup: Setup, job: Job) -> Outcome:
        trials = [Trial(arm, job.workspace) for arm in self.arms(setup)]
        outcome = Outcome(provenance={"data": {trial.split.label: trial.split.provenance() for trial in trials}})
        controls, sampled = {}, set()
        for trial in trials:
            outcome.provenance |= trial.setup.marking()
            if watermark := trial.setup.watermark:
                outcome.rows += trial.detection_rows(watermark)
            if (name := digest([trial.control["test"].settings, trial.setup.values["data"]])) not in controls:
                controls[name] = trial.control_row()
            for generation in ([trial.marked["test"]] if watermark else []) + [trial.control["test"]]:
                if (name := digest([generation.watermark, generation.settings])) not in sampled:
                    sampled.add(name)
                    arm = {"settings": generation.settings} if len(trials) > 1 else {}
                    outcome.samples += [sample | arm for sample in generation.samples()]
        if len(trials) == 1 and (watermark := trials[0].setup.watermark):
            curves = {
                f"{row.values['detector']}, against {row.values['negatives']}": row.scores for row in outcome.rows
            }
            job.draw("watermark_roc.png", partial(roc_curves, curves, f"{watermark.name} on {setup.model.name}"))
            arms = trials[0].marked["test"], trials[0].control["test"]
            detector = watermark.detector(setup.general.detector)
            job.draw("marked_text.html", partial(marked_text, *arms, detector, environment_key()))
        outcome.rows += controls.values()
        for view in self.views:
            view.show(outcome.table, job)
        return outcome
