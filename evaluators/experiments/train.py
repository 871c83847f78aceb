"""`experiment=train`: fine-tune one variant."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.errors import TracemarkError
from bench.progress import log
from bench.workspace import Workspace
from evaluators.figures.curves import loss_curve
from evaluators.job import Experiment, Job
from evaluators.plan import Planned, training_stage
from evaluators.results import Outcome, Row
from evaluators.setup import Setup
from trainers.export import export
from trainers.finetune import Variant, finetune, hold_out


class Train(Experiment):
    export: str | None = None
    """A new folder for a copy of the final checkpoint, outside the store."""
    merge: bool = False
    """Export a LoRA variant as a whole model, with the adapter merged in."""

    def check(self, setup: Setup) -> None:
        super().check(setup)
        if self.export and Path(self.export).expanduser().exists():
            raise TracemarkError(f"experiment.export={self.export} exists already. Name a new folder")

    def stages(self, setup: Setup, workspace: Workspace) -> Iterator[Planned]:
        examples = setup.data.split(setup.model.codec, setup.length.tokens).take("finetune")
        attempt = partial(finetune, workspace, setup.model, examples, setup.recipe)
        yield training_stage(setup, setup.model, examples, setup.recipe.seed, attempt)

    def run(self, setup: Setup, job: Job) -> Outcome:
        split = setup.data.split(setup.model.codec, setup.length.tokens)
        examples = split.take("finetune")
        tuned = finetune(job.workspace, setup.model, examples, setup.recipe, job.tracker.curve_point)
        if self.export and job.workspace.team.leads:
            export(tuned.final, Path(self.export).expanduser(), self.merge)
            log.info("Exported to %s", self.export)
        job.draw("loss.png", partial(loss_curve, tuned.final.curve))
        log.info("Use it as model.%s=%s", "adapter" if setup.recipe.lora_rank else "path", tuned.final.folder)

        def row(variant: Variant) -> Row:
            last = variant.curve[-1]
            values = {
                "experiment": "train",
                "model": setup.model.name,
                "data": setup.data.name,
                "step": variant.step,
                "n_examples": len(hold_out(examples, setup.recipe)[0]),
                "train_loss": last["train_loss"],
                "val/loss": last.get("val_loss"),
                "checkpoint": str(variant.folder),
            }
            return Row(values)

        variants = {variant.step: variant for variant in (tuned.final, tuned.early) if variant}.values()
        return Outcome([row(variant) for variant in variants], provenance={"data": {split.label: split.provenance()}})
