"""`experiment=train`: fine-tune one variant."""

from functools import partial
from pathlib import Path

from tracemark.bench.data.base import Split
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.figures.curves import loss_curve
from tracemark.evaluators.results.rows import Outcome, Row
from tracemark.evaluators.runtime.experiment import Experiment, Job, Work
from tracemark.trainers.export import export
from tracemark.trainers.finetune import Tuned, Variant, hold_out


class TrainExperiment(Experiment):
    """Fine-tunes one model, and prints or exports its checkpoint."""

    export: str | None = None
    """A new folder for a copy of the final checkpoint, outside the store."""
    merge: bool = False
    """Export a LoRA variant as a whole model, with the adapter merged in."""

    def check(self, config: RunConfig) -> None:
        super().check(config)
        if self.merge and not self.export:
            raise TracemarkError(
                "experiment.merge=true merges the exported copy. Name its folder as experiment.export="
            )
        if self.export and Path(self.export).expanduser().exists():
            raise TracemarkError(f"experiment.export={self.export} exists already. Name a new folder")

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        [config] = points
        split = config.data.split(config.model.codec, config.length.tokens)
        tuned = job.plan.training(config, config.model, split.take("finetune"), config.recipe.seed)
        return lambda: self._outcome(config, split, tuned.get(), job)

    def _outcome(self, config: RunConfig, split: Split, tuned: Tuned, job: Job) -> Outcome:
        if self.export and job.workspace.group.leads:
            export(tuned.final, Path(self.export).expanduser(), self.merge)
            log.info("Exported to %s", self.export)
        job.draw("loss.png", partial(loss_curve, tuned.final.curve))
        place = "adapter" if config.recipe.lora_rank else "path"
        rounding = f" +model.weight_bits={config.model.weight_bits}" if config.model.weight_bits else ""
        log.info("Use it as model.%s=%s%s", place, tuned.final.folder, rounding)

        def row(variant: Variant) -> Row:
            last = variant.curve[-1]
            values = {
                "experiment": "train",
                "model": config.model.name,
                "data": config.data.name,
                "step": variant.step,
                "n_examples": len(hold_out(split.take("finetune"), config.recipe)[0]),
                "train_loss": last["train_loss"],
                "val/loss": last.get("val_loss"),
                "checkpoint": str(variant.folder),
            }
            return Row(values)

        variants = {variant.step: variant for variant in (tuned.final, tuned.early) if variant}.values()
        return Outcome([row(variant) for variant in variants], provenance={"data": {split.label: split.provenance()}})
