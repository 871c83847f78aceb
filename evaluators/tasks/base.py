"""The interface of a task."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from tracemark.bench.data.base import Example, PromptSet
from tracemark.bench.models.codec import Codec
from tracemark.bench.settings import Method

if TYPE_CHECKING:
    from tracemark.bench.workspace import Workspace

CORRECT, WRONG, NO_ANSWER, TOO_LONG = "correct", "wrong", "no_answer", "prompt_too_long"
Wording = Literal["opencompass", "harness"]
"""Whose prompts: those with which LLaDA's authors evaluate it, or lm-evaluation-harness's."""


class Task(Method):
    """A set of problems, and the way to grade answers to them."""

    name: str
    """Its label in rows and tables."""

    @abstractmethod
    def test(self) -> PromptSet:
        """Each problem's prompt, with what `grade` needs as its answer."""

    def validation(self) -> Sequence[Example]:
        """Other problems, for sweeps to optimise on."""
        return ()

    def training(self) -> Sequence[Example]:
        """Pairs that the model is fine-tuned on first. A public task has none: the model is taken as it is."""
        return ()

    def conditions(self) -> dict[str, Any]:
        """Its settings, as a row records them."""
        return self.model_dump()

    def check(self) -> None:
        """Refuse, before anything is decoded, if the answers could not be graded."""

    def answer_of(self, truth: Any) -> str:
        """A problem's `answer`, from the truth as a caller of `tracemark.grade` gives it."""
        return str(truth)

    @abstractmethod
    def grade(self, workspace: Workspace, problems: Sequence[Example], texts: Sequence[str]) -> list[str]:
        """`correct`, or why not."""


class PublicTask(Task):
    """A published task. Its YAML file gives `prompt` by `wording`, which also says how shots are chosen and written."""

    prompt: str
    """The template of a problem, with its fields in braces."""
    wording: Wording = "opencompass"
    """Whose prompts and shots: lm-evaluation-harness's, which dgMARK uses, or OpenCompass's, as LLaDA's authors do."""

    def conditions(self) -> dict[str, Any]:
        return self.dump_without_defaults("wording")


def verdict(given: object, truth: object) -> str:
    """`given` is what was read from an answer, or None."""
    if given is None:
        return NO_ANSWER
    return CORRECT if given == truth else WRONG


def within_context(problem: Example, codec: Codec, answer_tokens: int) -> Example | None:
    """The problem with as many of its shots as the context holds; None if even the bare prompt is too long."""
    for count in range(len(problem.shots), -1, -1):
        if len(codec.template(problem.prompt, problem.shots[:count])) + answer_tokens <= codec.context:
            return replace(problem, shots=problem.shots[:count])
    return None
