"""Tasks whose answer is a number: GSM8K, and an easy one that a small proxy model can learn."""

import re
from collections.abc import Sequence
from dataclasses import replace
from numbers import Number
from random import Random
from typing import Annotated, Any

from pydantic import Field

from tracemark.bench.data import lookups
from tracemark.bench.data.base import Example, PromptSet
from tracemark.bench.data.public import load_rows, named
from tracemark.bench.errors import TracemarkError
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.tasks.base import PublicTask, Task, verdict
from tracemark.evaluators.tasks.numbers import final_number

MOST_SHOTS = 256  # more than any model's context holds
HARNESS_SEED = 1234  # its default for drawing shots


class NumericTask(Task):
    def answer_of(self, truth: Any) -> str:
        if not isinstance(truth, str | Number) or final_number(str(truth)) is None:
            raise TracemarkError(f"the truth for {self.name} is a number, such as '18', and {truth!r:.40} is not one")
        return str(truth)

    def grade(self, workspace: Workspace, problems: Sequence[Example], texts: Sequence[str]) -> list[str]:
        pairs = zip(texts, problems, strict=True)
        return [verdict(final_number(text), final_number(problem.answer)) for text, problem in pairs]


class GSM8KTask(NumericTask, PublicTask):
    """GSM8K's 1,319 test problems. An answer is right if its number is equal in value.

    The shots are the training split's first problems, and the rest of that split serves for validation. The harness
    instead draws each problem's own from that split, and leaves their answers as they are.
    """

    kind = "gsm8k"
    shots: Annotated[int, Field(ge=0, le=MOST_SHOTS)] = 4
    """How many worked problems precede each question."""

    def test(self) -> PromptSet:
        problems, source = self._split("test")
        return PromptSet(self._with_shots(problems), source, "human")

    def validation(self) -> Sequence[Example]:
        return self._with_shots(self._split("train")[0][self.shots :])

    def _split(self, name: str) -> tuple[list[Example], str]:
        rows, source = load_rows(f"gsm8k-{name}", ("question", "answer"), "openai/gsm8k", "main", name)
        asked = ((named("gsm8k", *row), self.prompt.replace("{question}", row[0])) for row in rows)
        return [replace(problem, prompt=prompt) for problem, prompt in asked], source

    def _with_shots(self, problems: list[Example]) -> tuple[Example, ...]:
        if self.wording == "harness" and self.shots:
            return self._with_drawn_shots(problems)
        worked = self._split("train")[0][: self.shots] if self.shots else []
        shots = tuple((e.prompt, re.sub("<<.*?>>", "", e.answer).replace("####", "The answer is")) for e in worked)
        return tuple(replace(problem, shots=shots) for problem in problems)

    def _with_drawn_shots(self, problems: list[Example]) -> tuple[Example, ...]:
        """One stream serves the problems in turn, as in the harness. A validation problem is never its own shot."""
        worked, stream, asked = self._split("train")[0], Random(HARNESS_SEED), []
        if self.shots >= len(worked):
            raise TracemarkError(f"GSM8K has {len(worked)} training problems to draw shots from. Lower task.shots")
        for problem in problems:
            drawn = stream.sample(worked, self.shots)
            while problem in drawn:
                drawn = stream.sample(worked, self.shots)
            asked.append(replace(problem, shots=tuple((each.prompt, each.answer) for each in drawn)))
        return tuple(asked)


class BuiltinTask(NumericTask):
    """Find one of two stated amounts. The answers' wording varies, which leaves a watermark some room."""

    kind = "builtin"
    drills: lookups.Drills = 0
    """More problems to fine-tune on, in which a few names are common. A model with random weights needs them."""

    def test(self) -> PromptSet:
        return PromptSet(lookups.problems()[:1000], lookups.SOURCE, "model")

    def validation(self) -> Sequence[Example]:
        return lookups.problems()[1000 : lookups.HELD_OUT]

    def training(self) -> Sequence[Example]:
        return lookups.problems(self.drills)[lookups.HELD_OUT :]

    def conditions(self) -> dict[str, Any]:
        return self.dump_without_defaults("drills")
