"""How long an answer is, and how its tokens are proposed and ordered."""

from itertools import groupby, pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from bench.errors import TracemarkError
from bench.settings import Settings

Order = Literal["confidence", "entropy", "margin", "random", "left_to_right"]
DREAM_LAST_TIME = 0.001


class Slot(NamedTuple):
    """One step of the schedule: fill `commits` of the positions `start` to `stop`."""

    start: int
    stop: int
    commits: int | None
    """None where the number is settled only at the step: by a threshold, or by `chance`."""
    chance: float = 0.0


class Length(Settings):
    tokens: PositiveInt
    block: PositiveInt | None = None
    """None decodes the whole sequence as one block. The last block may be shorter."""
    steps: PositiveInt | None = None
    """None is one step per token."""

    @model_validator(mode="after")
    def _a_step_for_each_block(self) -> Self:
        blocks = len(range(0, self.tokens, self.block or self.tokens))
        if self.steps is not None and self.steps < blocks:
            raise ValueError(f"{blocks} blocks need at least {blocks} steps; raise length.steps or length.block")
        return self

    def effective(self) -> dict[str, int]:
        block = min(self.block or self.tokens, self.tokens)
        return {"tokens": self.tokens, "block": block, "steps": self.steps or self.tokens}

    @property
    def label(self) -> str:
        tokens, block, steps = self.effective().values()
        return f"t{tokens}_b{block}" + (f"_s{steps}" if steps != tokens else "")

    def schedule(self) -> list[Slot]:
        """Blocks share the steps by size. Within a block, the first steps take the remainder."""
        tokens, block, steps = self.effective().values()
        starts = range(0, tokens, block)
        sizes = [min(block, tokens - start) for start in starts]
        shares = [1] * len(sizes)
        for _ in range(steps - len(sizes)):
            shares[max(range(len(sizes)), key=lambda i: sizes[i] / shares[i])] += 1
        return [
            Slot(start, start + size, size // share + (step < size % share))
            for start, size, share in zip(starts, sizes, shares, strict=True)
            for step in range(share)
        ]


class Decoding(Settings):
    order: Order = "confidence"
    temperature: NonNegativeFloat = 0.0
    """0 is greedy."""
    top_k: NonNegativeInt | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    repeat_penalty: NonNegativeFloat = 0.0
    """Subtracted from a token's logit for each time that the answer already holds it."""
    guidance: NonNegativeFloat = 0.0
    """Classifier-free guidance against a copy whose prompt is masked. It doubles the passes."""
    eos: Literal["allow", "last", "ban"] = "allow"
    """`last` lets end tokens be proposed, but commits them after every other candidate."""
    eos_penalty: NonNegativeFloat = 0.0
    """Subtracted from the end tokens' logits."""
    sampler: Literal["llada", "dream"] = "llada"
    """Whose schedule and rewards. With Dream's, the `random` order is its `origin` algorithm."""
    order_temperature: NonNegativeFloat = 0.0
    """Dream's alg_temp: above 0, positions are drawn from a softmax of their rewards."""
    cache: Literal["none", "prefix", "dual"] = "none"
    """Reuse keys and values before the block, or on both sides of it. This changes the output."""
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    """Commit every candidate at least this probable, and always the best. This changes the output."""

    def effective(self) -> "Decoding":
        """The same decoding with every idle setting at its default, so that equals share a stage."""
        greedy = self.temperature == 0 or self.top_k == 1
        return self.model_copy(
            update={
                "temperature": 0.0 if greedy else self.temperature,
                "top_k": None if greedy else self.top_k or None,
                "top_p": None if greedy or self.top_p == 1 else self.top_p,
                "eos_penalty": 0.0 if self.eos == "ban" else self.eos_penalty,
                "order_temperature": 0.0 if self.order in ("random", "left_to_right") else self.order_temperature,
            }
        )

    @property
    def is_random(self) -> bool:
        effective = self.effective()
        return self.order == "random" or effective.temperature > 0 or effective.order_temperature > 0

    @property
    def mode(self) -> str:
        """`exact`, or the lossy shortcuts in use."""
        parts = [f"{self.cache} cache"] * (self.cache != "none") + [f"threshold {self.threshold}"] * bool(
            self.threshold
        )
        return " + ".join(parts) or "exact"

    def identity(self) -> dict[str, Any]:
        return self.effective().dump_without_defaults("sampler", "order_temperature", "cache", "threshold")

    def blocks(self, length: Length) -> list[list[Slot]]:
        """Each block's steps. Under a threshold, these are the most that it can need."""
        blocks = []
        for (start, stop), own in groupby(length.schedule(), key=lambda slot: slot[:2]):
            slots = list(own)
            if self.threshold is not None:
                slots = [Slot(start, stop, None)] * (stop - start)
            elif self.sampler == "dream":
                slots = _dream_slots(start, stop, len(slots), by_chance=self.order == "random")
            blocks.append(slots)
        return blocks

    def check(self, length: Length, lookahead: int = 1, record: bool = False) -> None:
        """Refuse what this way of decoding cannot supply."""
        if self.threshold is not None and (length.effective()["steps"] != length.tokens or self.sampler == "dream"):
            raise TracemarkError("decoding.threshold sets its own steps. Unset length.steps, and use LLaDA's sampler")
        if record and self.mode != "exact":
            raise TracemarkError(
                f"a trajectory needs every position's confidence at every step, which decoding with {self.mode} "
                "does not compute. Use mode=exact"
            )
        if lookahead > 1 and any(slot.commits not in (0, 1) for slots in self.blocks(length) for slot in slots):
            raise TracemarkError(
                "watermark.lookahead needs one token per step. Set length.steps to length.tokens, "
                "and use neither a threshold nor Dream's sampler"
            )


def _dream_slots(start: int, stop: int, steps: int, by_chance: bool) -> list[Slot]:
    """A step from time t to s fills 1 − s/t of what is left, rounded down; the last fills the rest."""
    times = [1 - (1 - DREAM_LAST_TIME) * step / steps for step in range(steps)]
    slots, left = [], stop - start
    for now, then in pairwise([*times, 0.0]):
        commits = int(left * (1 - then / now))
        slots.append(Slot(start, stop, None, 1 - then / now) if by_chance else Slot(start, stop, commits))
        left -= commits
    return slots
