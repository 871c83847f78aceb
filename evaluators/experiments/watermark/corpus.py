"""`experiment=corpus`: texts or scores made elsewhere, through the same attacks, perplexity model and metrics."""

import math
from functools import partial
from typing import Annotated, ClassVar

from pydantic import BeforeValidator

from tracemark.bench.attacks.base import NoAttack
from tracemark.bench.data.file import PromptFile
from tracemark.bench.data.formats.lines import fold
from tracemark.bench.data.labelled import LabelledText, read_labelled
from tracemark.bench.errors import TracemarkError
from tracemark.bench.files import write_jsonl
from tracemark.evaluators.config.compose import keys_of
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.experiments.watermark.exports import ATTACKED
from tracemark.evaluators.experiments.watermark.file_fields import field_metrics
from tracemark.evaluators.experiments.watermark.from_file import FileEval, fingerprint, has_perplexity, has_texts
from tracemark.evaluators.figures.curves import roc_curves
from tracemark.evaluators.results.rows import Outcome
from tracemark.evaluators.results.tables import grouped
from tracemark.evaluators.runtime.conditions import listed
from tracemark.evaluators.runtime.experiment import Experiment, Job, Work
from tracemark.evaluators.runtime.inputs import Input, TokenizerOf, attack_inputs

Names = Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
DEFAULT_MODEL = "modernbert"  # of conf/experiment/corpus.yaml
UNREAD = (
    *("length", "decoding", "sampling", "mode", "human_texts"),
    *("data.*limit", "data.prompt_tokens", "data.seed", "data.shares", "data.answer_column"),
)


class CorpusExperiment(Experiment):
    """Measures texts or scores made elsewhere, under the same attacks, perplexity model and metrics."""

    attacks: ClassVar[bool] = True
    measures_texts: ClassVar[bool] = True
    higher_is_better: Names = ()
    """Numeric fields of the file that each become a metric, of which more is better."""
    lower_is_better: Names = ()
    """The same, for those of which less is better."""

    def check(self, config: RunConfig) -> None:
        super().check(config)
        if not isinstance(config.data, PromptFile):
            raise TracemarkError("experiment=corpus reads your own file. Give data=file data.path=FILE")
        if fold(config.data.column) in ("prompt", "label", "score"):
            raise TracemarkError(f"data.column names the texts' field here, so it cannot be {config.data.column}")
        if config.general.keys > 1:
            raise TracemarkError(
                "experiment=corpus cannot tell which key watermarked a text. Give each line a 'key_index'"
            )
        if idle := [key for key in keys_of(config.overrides) if listed(key, UNREAD)]:
            raise TracemarkError(
                f"experiment=corpus decodes nothing and takes every line as it is. Leave out {', '.join(idle)}"
            )

    def inputs(self, points: list[RunConfig]) -> list[Input]:
        [config] = points
        assert isinstance(config.data, PromptFile)
        if config.data.path == "-":  # the run's own input cannot be read beforehand
            return [TokenizerOf(config.model), config.judge, *attack_inputs(config)]
        return _inputs(config, _by_method(read_labelled(config.data, config.data.column)[0]))

    def prepare(self, points: list[RunConfig], job: Job) -> Work:
        [config] = points
        assert isinstance(config.data, PromptFile)
        has_messages = bool(config.watermark and config.watermark.message_bits)
        lines, numeric = read_labelled(config.data, config.data.column, has_messages)
        groups, chosen = _by_method(lines), config.values.get("metrics") or ()
        if chosen and not any(map(has_texts, groups)):
            raise TracemarkError(
                "metrics= measures texts, and this file has only scores. Add the texts, or your metric as a field"
            )
        fields = field_metrics(numeric, {True: self.higher_is_better, False: self.lower_is_better}, chosen)
        all_scored = all(any(not math.isnan(line.score) for line in own) for own in groups)
        if config.watermark and not all_scored and not _names_its_model(config):
            raise TracemarkError(
                "watermark= needs the tokenizer of the model that generated the texts. Name it with model="
            )
        whole = fingerprint(lines)
        evals = [FileEval(config, job.plan, config.data.path, whole, own) for own in groups]
        _require_repeats(evals)
        keyed = [each for each in evals if each.detector]
        if not keyed and (config.watermark or config.general.detector != "default"):
            raise TracemarkError(_nothing_to_detect(config))

        def work() -> Outcome:
            job.fetch(_inputs(config, groups))
            about = {"source": f"file: {evals[0].path}", "authors": "unknown", "fingerprint": whole, "rows": len(lines)}
            outcome = Outcome(provenance={"data": {"file": about}, "unused_fields": numeric.unused})
            outcome.provenance["metric_fields"] = {name: metric.field for name, metric in fields.items()}
            if keyed:
                indices = {passage.key.index for each in keyed for passage in each.given if passage.key}
                outcome.provenance |= config.watermarking() | {"key_indices": sorted(indices)}
            for each in evals:
                outcome.extend(each.outcome(fields))
            if not isinstance(config.attack, NoAttack):
                write_jsonl(job.file(ATTACKED), (line for each in evals for line in each.attacked_lines(each.name)))
            curves = {each.title: row.scores for each, row in zip(evals, outcome.rows, strict=True)}
            if any(curves.values()):
                job.draw("watermark_roc.png", partial(roc_curves, curves, evals[0].origin))
            return outcome

        return work


def _require_repeats(evals: list[FileEval]) -> None:
    comparing = [name for own in evals for name, each in own.measurer.chosen.items() if each.answers_per_prompt() > 1]
    if comparing and not any(each.repeats_prompts for each in evals):
        raise TracemarkError(
            f"the metric {comparing[0]} compares answers to one prompt under one key, and no two unattacked, "
            "watermarked test lines of a method share a 'prompt' and 'key_index'. Add such lines, or leave it out"
        )


def _by_method(lines: list[LabelledText]) -> list[list[LabelledText]]:
    return list(grouped(lines, lambda line: (line.method, line.attack, line.attack_id)).values())


def _inputs(config: RunConfig, groups: list[list[LabelledText]]) -> list[Input]:
    """A file of scores alone needs nothing."""
    found: list[Input] = [TokenizerOf(config.model)] if any(map(has_texts, groups)) else []
    if any(map(has_perplexity, groups)):
        found.append(config.judge)
    return found + attack_inputs(config)


def _names_its_model(config: RunConfig) -> bool:
    """Under another tokenizer, watermarked texts would score like any others."""
    typed = {"model", "model.path"} & set(keys_of(config.overrides))
    return bool(typed) or config.model.name != DEFAULT_MODEL


def _nothing_to_detect(config: RunConfig) -> str:
    if not config.watermark:
        return "detector= names one of a watermark's detectors. Give watermark= too, or leave it out"
    return (
        "every method in this file has scores of its own, so no text is left for our detector. "
        "Leave out watermark= and detector=, or remove the 'score' field to have the texts scored here"
    )
