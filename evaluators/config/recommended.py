"""What one group recommends to the others. Each field is the default of the key that its docstring names.

A YAML file gives these under `recommended`, and config.yaml holds the values for those that it leaves out.
"""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from tracemark.bench.settings import Dtype, Settings


class WithWatermark(Settings):
    """What `experiment=generate` and `tracemark.generate` default to when they are given a watermark."""

    tokens: PositiveInt | None = None
    """The default of `length.tokens` when generating with a watermark."""
    temperature: NonNegativeFloat | None = None
    """The same for `decoding.temperature`."""
    top_k: PositiveInt | None = None
    """The same for `decoding.top_k`."""
    repeat_penalty: NonNegativeFloat | None = None
    """The same for `decoding.repeat_penalty`."""
    order: str | None = None
    """The same for `decoding.order`."""
    eos: str | None = None
    """The same for `decoding.eos`."""


class InDgmarkPaper(Settings):
    """For the dgmark_* studies, where the paper treats this model apart."""

    block: PositiveInt
    """The default of `length.block` in the `dgmark_*` studies at `scale=paper`."""
    min_tokens: NonNegativeInt
    """The default of `min_tokens` in those studies."""


class ByModel(Settings):
    prompt_tokens: PositiveInt | None
    """The default of `data.prompt_tokens`."""
    tagged: bool
    """The default of `data.tagged`."""
    judge: str | None
    """The default of `judge.path`: the perplexity model."""
    judge_dtype: Dtype
    """The default of `judge.dtype`."""
    judge_separator: str
    """The default of `judge.separator`."""
    rater: str | None = None
    """The default of `metric.rating.usual_model`: the chat model that rates answers."""
    encoder: str | None
    """The default of `meaning.path`: the sentence encoder."""
    rewriter: str
    """The default of `attack.path` under `attack=rewrite`."""
    paraphraser: str
    """The default of `attack.path` under `attack=paraphrase`."""
    dipper: str
    """The default of `attack.path` under `attack=dipper`."""
    rival: str | None = None
    """The default for the second of `scenario.models`."""
    temperature: NonNegativeFloat
    """The default of `decoding.temperature` under `sampling=model`."""
    top_k: PositiveInt | None
    """The default of `decoding.top_k` under `sampling=model`."""
    repeat_penalty: NonNegativeFloat
    """The default of `decoding.repeat_penalty` under `sampling=model` and `sampling=steady`."""
    sampler: str
    """The default of `decoding.sampler`."""
    threshold: float | None
    """The default of `decoding.threshold` under `mode=exact`."""
    edit_threshold: float | None
    """The default of `decoding.edit_threshold`."""
    drills: NonNegativeInt
    """`task.drills` of `task=builtin`, and `data.drills` of `data=lookups`."""
    task_blocks: dict[str, PositiveInt] = Field(default_factory=dict)
    """The default of `length.block` under `length=task`, by the task's name."""
    commit_sweep: list[str]
    """The grid axis of the `*_commits` studies, which varies the tokens unmasked a step."""
    dgmark_paper: InDgmarkPaper | None = None
    watermarked: WithWatermark | None = None
    """The defaults of generating with a watermark. None keeps those of generating without one."""


class ForLargeModel(Settings):
    """What a published protocol puts in place of a large model's own recommendations of these names."""

    judge: str | None = None
    """Replaces a large model's `model.recommended.judge`, for a published protocol."""
    temperature: NonNegativeFloat | None = None
    """The same for its `temperature`."""
    top_k: PositiveInt | None = None
    """The same for its `top_k`."""


class ByExperiment(Settings):
    prompts: NonNegativeInt | None
    """The default of `data.limit`."""
    builtin: Literal["problems", "prose"]
    """The default of `data.subset` under `data=builtin`."""
    column: str
    """The default of `data.column` under `data=file`."""
    large_model: ForLargeModel | None = None
    """What a published protocol puts in place of a large model's own recommendations."""
    waterbench_shares: list[NonNegativeFloat] | None = None
    """The default of `data.shares` under `data=waterbench`."""


class ByTask(Settings):
    tokens: PositiveInt
    """The default of `length.tokens` under `length=task`."""
    block: PositiveInt
    """The default of `length.block` under `length=task`."""
    prompts: PositiveInt | None
    """The default of `data.limit`."""
    shots: dict[str, NonNegativeInt] = Field(default_factory=dict)
    """The default of `task.shots`, by `task.wording`."""
    wordings: dict[str, str] = Field(default_factory=dict)
    """The default of `task.prompt`, by `task.wording`."""


class ByAttack(Settings):
    human_texts: NonNegativeInt
    """The default of `human_texts`. An attack that runs a model takes fewer."""


RECOMMENDED = "recommended"
SCHEMAS: dict[str, type[Settings]] = {"model": ByModel, "experiment": ByExperiment, "task": ByTask, "attack": ByAttack}
