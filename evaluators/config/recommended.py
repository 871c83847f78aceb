"""What one group recommends to the others. Each field is the default of the key that its docstring names.

A YAML file gives these under `recommended`, and config.yaml holds the values for those that it leaves out.
"""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from tracemark.bench.settings import Dtype, Settings


class WithWatermark(Settings):
    """For `experiment=generate` with a watermark: `length.tokens`, and the `decoding` keys of these names."""

    tokens: PositiveInt | None = None
    temperature: NonNegativeFloat | None = None
    top_k: PositiveInt | None = None
    repeat_penalty: NonNegativeFloat | None = None
    order: str | None = None
    eos: str | None = None


class InDgmarkPaper(Settings):
    """`length.block` and `min_tokens` in the dgmark_* studies, where the paper treats this model apart."""

    block: PositiveInt
    min_tokens: NonNegativeInt


class ByModel(Settings):
    prompt_tokens: PositiveInt | None
    tagged: bool
    """`data.prompt_tokens` and `data.tagged`."""
    judge: str | None
    judge_dtype: Dtype
    judge_separator: str
    """`judge.path`, `judge.dtype` and `judge.separator`: the perplexity model."""
    rater: str | None = None
    """`metric.rating.usual_model`: the chat model that rates answers."""
    encoder: str | None
    """`meaning.path`: the sentence encoder."""
    rewriter: str
    paraphraser: str
    dipper: str
    """`attack.path` of `rewrite`, `paraphrase` and `dipper`."""
    rival: str | None = None
    """The second of `scenario.models`."""
    temperature: NonNegativeFloat
    top_k: PositiveInt | None
    repeat_penalty: NonNegativeFloat
    """The `decoding` keys of these names, under `sampling=model`."""
    sampler: str
    threshold: float | None
    edit_threshold: float | None
    """The `decoding` keys of these names."""
    drills: NonNegativeInt
    """`task.drills` of `task=builtin`, and `data.drills` of `data=lookups`."""
    task_blocks: dict[str, PositiveInt] = Field(default_factory=dict)
    """`length.block` under `length=task`, by the task's name."""
    commit_sweep: list[str]
    """The grid axis of the *_commits studies, which varies the tokens unmasked a step."""
    dgmark_paper: InDgmarkPaper | None = None
    watermarked: WithWatermark | None = None


class ForLargeModel(Settings):
    """What a published protocol puts in place of a large model's own recommendations of these names."""

    judge: str | None = None
    temperature: NonNegativeFloat | None = None
    top_k: PositiveInt | None = None


class ByExperiment(Settings):
    prompts: NonNegativeInt | None
    """`data.limit`."""
    builtin: Literal["problems", "prose"]
    """`data.subset` of `data=builtin`."""
    column: str
    """`data.column` of `data=file`."""
    large_model: ForLargeModel | None = None
    waterbench_shares: list[NonNegativeFloat] | None = None
    """`data.shares` of `data=waterbench`."""


class ByTask(Settings):
    tokens: PositiveInt
    block: PositiveInt
    """The `length` keys of these names, under `length=task`."""
    prompts: PositiveInt | None
    """`data.limit`."""
    shots: dict[str, NonNegativeInt] = Field(default_factory=dict)
    wordings: dict[str, str] = Field(default_factory=dict)
    """`task.shots` and `task.prompt`, by `task.wording`."""


class ByAttack(Settings):
    human_texts: NonNegativeInt
    """`human_texts`: an attack that runs a model takes fewer."""


RECOMMENDED = "recommended"
SCHEMAS: dict[str, type[Settings]] = {"model": ByModel, "experiment": ByExperiment, "task": ByTask, "attack": ByAttack}
