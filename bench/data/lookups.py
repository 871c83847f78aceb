"""The look-up problems of `task=builtin`. They come from templates, and are not human text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from tracemark.bench.data.base import Data, Example, PromptSet, Split
from tracemark.bench.data.builtin import NAMES, THINGS
from tracemark.bench.data.public import named
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import generator
from tracemark.bench.models.codec import Codec

SOURCE = "builtin: look-up problems generated from templates"
HELD_OUT = 2000  # the first so many are never trained on
TRAINING = 2000
STEEPEST = 3.0  # the largest exponent of a drill's Zipf law
Drills = Annotated[int, Field(ge=0, le=100_000)]


class Lookups(Data):
    """The fine-tuning part is the task's own, so that every experiment shares the model that the task grades."""

    drills: Drills = 0
    """How many more problems to fine-tune on, as for `task.drills`."""

    @model_validator(mode="after")
    def _no_share_for_tuning(self) -> Self:
        if self.shares[0]:
            raise ValueError("its fine-tuning part is fixed, and the shares divide the rest. Make the first share 0")
        return self

    def read(self) -> PromptSet:
        return PromptSet(problems()[:HELD_OUT], SOURCE, "model")

    def split(self, codec: Codec, answer_tokens: int = 0) -> Split:
        split = super().split(codec, answer_tokens)
        if split.counts["cut"]:
            raise TracemarkError("data.prompt_tokens cuts the questions off data=lookups. Set it to null")
        return replace(split, pools=split.pools | {"finetune": list(problems(self.drills)[HELD_OUT:])})


@cache
def problems(drills: int = 0) -> tuple[Example, ...]:
    """The held-out problems, the training problems, and then the drills, so that drills change no other problem.

    A drill's names and things follow a Zipf law. A network with random weights first learns which amount is whose
    for the commonest names, and then for all. From uniform names it only learns to copy either amount.
    """
    stream, found = generator("builtin task"), dict[str, Example]()

    def pick(options: str) -> str:
        return str(stream.choice(options.split("|")))

    def two_of(options: Sequence[str]) -> np.ndarray:
        if len(found) < HELD_OUT + TRAINING:
            return stream.choice(options, 2, replace=False)
        weights = np.arange(1, len(options) + 1) ** -stream.uniform(0, STEEPEST)
        return stream.choice(options, 2, replace=False, p=weights / weights.sum())

    while len(found) < HELD_OUT + TRAINING + drills:
        names, things = two_of(NAMES), two_of(THINGS)
        amounts, asked = stream.choice(range(2, 100), 2, replace=False), stream.integers(2)
        facts = " ".join(f"{n} has {a} {t}." for n, a, t in zip(names, amounts, things, strict=True))
        words = (
            pick("Well|So|Now|Here|Right|Okay") + ",",
            pick("the|this|that|our|your"),
            pick("short|little|brief|simple|small|given"),
            pick("text|story|note|passage|puzzle|problem"),
            pick("clearly|plainly|simply|just|really|directly"),
            pick("says|states|shows|notes|reports|means"),
            f"{names[asked]} {pick('has|owns|holds|keeps')}",
            pick("exactly|precisely|only|some"),
            f"{amounts[asked]} {things[asked]}",
            pick("today|altogether|overall|already") + ".",
        )
        prompt = f"{facts} How many {things[asked]} does {names[asked]} have?"
        found.setdefault(prompt, named("lookup", prompt, " ".join(words)))
    return tuple(found.values())
