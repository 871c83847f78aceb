"""How long an answer is, and how its tokens are proposed and ordered."""

import heapq
import math
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from tracemark.bench.errors import TracemarkError
from tracemark.bench.settings import Settings

PositionOrder = Literal["confidence", "entropy", "margin", "random", "left_to_right"]
BLOCKWISE = ("sdar", "llada2", "llada21", "bd3lm")  # the samplers of block-causal models
EDIT_STEPS = 16
MOST_DRAFTS = 1024  # of a block
MOST_TOKENS = 1 << 17  # beyond every model's context. A schedule is built before the context is known
Size = Annotated[int, Field(gt=0, le=MOST_TOKENS)]


class ScheduledStep(NamedTuple):
    """One step of the schedule: unmask `commits` of the positions `start` to `stop`."""

    start: int
    stop: int
    commits: int | None
    """None where the number is settled only at the step: by a threshold, or by `chance`."""
    chance: float = 0.0


def even_quotas(tokens: int, steps: int) -> list[int]:
    """The first steps take the remainder."""
    return [tokens // steps + (step < tokens % steps) for step in range(steps)]


class Length(Settings):
    tokens: Size
    """The answer's length."""
    block: Size | None = None
    """How many positions are finished before the next are begun. The last block may be shorter.

    None decodes the whole answer as one block.
    """
    steps: Size | None = None
    """The denoising steps, which the blocks share by their size. None is one step per token."""
    commits: PositiveInt | None = None
    """The most tokens that a step is scheduled to unmask, in place of `steps`."""

    @model_validator(mode="after")
    def _a_step_for_each_block(self) -> Self:
        blocks = math.ceil(self.tokens / (self.block or self.tokens))
        if self.steps and self.commits:
            raise ValueError("set length.steps or length.commits, not both")
        if self.effective()["steps"] < blocks:
            raise ValueError(f"{blocks} blocks need at least {blocks} steps; raise length.steps or length.block")
        return self

    def effective(self) -> dict[str, int]:
        block, commits = min(self.block or self.tokens, self.tokens), self.commits or 1
        whole, rest = divmod(self.tokens, block)
        steps = self.steps or whole * math.ceil(block / commits) + math.ceil(rest / commits)
        return {"tokens": self.tokens, "block": block, "steps": steps}

    @property
    def label(self) -> str:
        tokens, block, steps, *_ = self.effective().values()
        return f"t{tokens}_b{block}" + (f"_s{steps}" if steps != tokens else "")

    def schedule(self) -> list[ScheduledStep]:
        """Blocks share the steps by size."""
        return list(_schedule(self.tokens, self.block or self.tokens, self.effective()["steps"]))


@lru_cache(maxsize=16)
def _schedule(tokens: int, block: int, steps: int) -> tuple[ScheduledStep, ...]:
    """Each further step goes to the first of the blocks with the most tokens for each step that they have."""
    sizes = {start: min(block, tokens - start) for start in range(0, tokens, block)}
    shares = dict.fromkeys(sizes, 1)
    neediest = sorted((-float(size), start) for start, size in sizes.items())
    for _ in range(steps - len(sizes)):
        _, start = neediest[0]
        shares[start] += 1
        heapq.heapreplace(neediest, (-sizes[start] / shares[start], start))
    return tuple(
        ScheduledStep(start, start + size, quota)
        for start, size in sizes.items()
        for quota in even_quotas(size, shares[start])
    )


class AlignedLength(Length):
    """Blocks count from the prompt's first token, so one that is longer than the answer still decides what is seen."""

    def effective(self) -> dict[str, int]:
        commits = {"commits": self.commits} if self.commits else {}
        return {**super().effective(), "block": self.block or self.tokens, **commits}

    @classmethod
    def of(cls, length: Length) -> Self:
        if length.block is None:
            raise TracemarkError("a block-causal model decodes in blocks. Give length.block a number")
        return cls(**length.model_dump())


def in_whole_blocks(length: Length, own_block: int | None) -> AlignedLength:
    """For a model that denoises uniform noise. With no `length.block`, it takes its own."""
    return AlignedLength.of(length.model_copy(update={"block": length.block or own_block}))


class DraftNumbers(NamedTuple):
    """The settings of DiffusionGemma's sampler, with transformers' names and defaults."""

    max_denoising_steps: int = 48
    entropy_bound: float = 0.1
    t_max: float = 0.8
    t_min: float = 0.4
    stability_threshold: int = 1
    confidence_threshold: float = 0.005


class Decoding(Settings):
    order: PositionOrder = "confidence"
    """Which masked position is unmasked next. The options of `decoding=` say what each value means."""
    temperature: NonNegativeFloat = 0.0
    """0 is greedy. It is applied afresh at each step, before `top_k` and then `top_p`."""
    top_k: NonNegativeInt | None = None
    """Sample among this many likeliest tokens. None or 0 keeps all."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    """Sample among the likeliest tokens whose probabilities add up to this. None keeps all."""
    repeat_penalty: NonNegativeFloat = 0.0
    """Subtracted from a token's logit for each time that the answer already holds it."""
    guidance: NonNegativeFloat = 0.0
    """Classifier-free guidance against a copy whose prompt is masked. It doubles the passes."""
    eos: Literal["allow", "last", "last_renormalised", "ban", "ban_eos"] = "allow"
    """`allow` treats end tokens as any other, `last` unmasks them after all others, and `ban` never proposes them.

    `last_renormalised` is LLaDA's `confidence_eos_eot_inf`, which also leaves them out of the softmax that ranks
    positions. `ban_eos` is its `logits_eos_inf`, which still lets the turn end.
    """
    eos_penalty: NonNegativeFloat = 0.0
    """Subtracted from the end tokens' logits."""
    sampler: Literal["llada", "dream", "sdar", "llada2", "llada21", "mdlm", "bd3lm", "diffusion_gemma"] = "llada"
    """Whose schedule and ranking of positions. `sdar`, `llada2`, `llada21` and `bd3lm` are for block-causal models.

    With Dream's, the `random` order is its `origin` algorithm.
    """
    order_temperature: NonNegativeFloat = 0.0
    """Dream's `alg_temp`: above 0, positions are drawn from a softmax of the values that rank them."""
    cache: Literal["none", "prefix", "dual"] = "none"
    """Reuse keys and values before the block, or on both sides of it. This changes the output."""
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    """Unmask every candidate this probable, beside those that the step is scheduled to. This changes the output."""
    edit_threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """In a block-causal model's open block, a candidate more probable than this replaces a decoded token."""
    edit_steps: Annotated[int, Field(ge=0, le=MOST_TOKENS)] = EDIT_STEPS
    """The most passes that only edit, after a block's last mask."""
    max_denoising_steps: Annotated[int, Field(gt=0, le=MOST_DRAFTS)] | None = None
    """The most steps of a block, under `sampler=diffusion_gemma`. None is the checkpoint's own, or else 48."""
    entropy_bound: NonNegativeFloat | None = None
    """That sampler accepts positions, surest first, while the entropy of those before them sums to at most this.

    It is in nats. None is the checkpoint's own, or else 0.1.
    """
    t_max: PositiveFloat | None = None
    """That sampler's temperature at a block's first step. None is the checkpoint's own, or else 0.8."""
    t_min: NonNegativeFloat | None = None
    """Its temperature falls linearly towards this. None is the checkpoint's own, or else 0.4."""
    stability_threshold: NonNegativeInt | None = None
    """It ends a block only once its draft has stood for so many steps. None is the checkpoint's own, or else 1."""
    confidence_threshold: NonNegativeFloat | None = None
    """The block's mean entropy must then be below this too. None is the checkpoint's own, or else 0.005."""

    @property
    def redrafts(self) -> bool:
        """Whether each step predicts the whole block again, so that no token is final until the block ends."""
        return self.sampler == "diffusion_gemma"

    def draft_numbers(self) -> DraftNumbers:
        return DraftNumbers(**self.model_dump(include=set(DraftNumbers._fields), exclude_none=True))

    def completed(self, own: dict[str, Any]) -> "Decoding":
        """With a number for each setting of `diffusion_gemma`. `own` are those of the checkpoint."""
        if not self.redrafts:
            return self
        try:
            found = Decoding(**DraftNumbers()._asdict() | own | self.model_dump(exclude_none=True))
        except ValidationError as error:
            name, problem = error.errors()[0]["loc"][0], error.errors()[0]["msg"]
            raise TracemarkError(f"generation_config.json has a bad {name} ({problem}). Set decoding.{name}") from None
        if (numbers := found.draft_numbers()).t_min > numbers.t_max:
            raise TracemarkError(f"decoding.t_min={numbers.t_min} is above decoding.t_max={numbers.t_max}. Lower it")
        return found

    @property
    def blockwise(self) -> bool:
        return self.sampler in BLOCKWISE

    @property
    def is_cached(self) -> bool:
        return self.cache != "none" or self.blockwise

    def effective(self) -> "Decoding":
        """The same decoding with every idle setting at its default, so that equals share a stage."""
        greedy = self.temperature == 0 or self.top_k == 1
        by_reward = self.order not in ("random", "left_to_right")
        cut = not greedy or (self.sampler == "dream" and by_reward)  # Dream's rewards read the cut even when greedy
        cut |= self.blockwise and self.top_k == 1  # every confidence is then 1
        return self.model_copy(
            update={
                "temperature": 0.0 if greedy else self.temperature,
                "top_k": (self.top_k or None) if cut else None,
                "top_p": self.top_p if cut and self.top_p != 1 and self.top_k != 1 else None,
                "eos_penalty": 0.0 if self.eos == "ban" else self.eos_penalty,
                "order_temperature": self.order_temperature if by_reward else 0.0,
            }
        )

    @property
    def is_random(self) -> bool:
        effective = self.effective()
        return self.redrafts or self.order == "random" or effective.temperature > 0 or effective.order_temperature > 0

    @property
    def mode(self) -> str:
        """`exact`, or the lossy shortcuts in use."""
        parts = []
        if self.cache != "none":
            parts.append(f"{self.cache} cache")
        if self.threshold:
            parts.append(f"threshold {self.threshold}")
        if self.edit_threshold is not None:
            parts.append(f"edits {self.edit_threshold}")
        return " + ".join(parts) or "exact"

    def identity(self) -> dict[str, Any]:
        optional = "sampler", "order_temperature", "cache", "threshold", "edit_threshold", "edit_steps"
        return self.effective().dump_without_defaults(*optional, *DraftNumbers._fields)
