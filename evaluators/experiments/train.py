"""`experiment=train`: fine-tune one variant."""

from functools import partial

from bench.progress import log
from evaluators.figures.curves import loss_curve
from evaluators.job import Experiment, Job
from evaluators.results import Outcome, Row
from evaluators.setup import Setup
from trainers.finetune import Variant, finetune, hold_out


class Train(Experiment):
    def run(self, setup: Setup, job: Job) -> Outcome:
        split = setup.data.split(setup.model.codec)
        examples = split.take("finetune")
        tuned = finetune(job.workspace, setup.model, examples, setup.recipe, job.tracker.curve_point)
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
