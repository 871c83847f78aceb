"""MMLU, answered by generation."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from tracemark.bench.data.base import Example, PromptSet
from tracemark.bench.data.public import load_rows
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.tasks.base import PublicTask, verdict
from tracemark.evaluators.tasks.letters import chosen_letter

LETTERS = "ABCD"
DESCRIPTION = "The following are multiple choice questions (with answers) about {}.\n\n"  # the harness's


class Question(NamedTuple):
    question: str
    subject: str
    choices: Sequence[str]
    answer: int


def _questions(split: str) -> tuple[list[Question], str]:
    rows, source = load_rows(f"mmlu-{split}", Question._fields, "cais/mmlu", "all", split)
    return [Question(*row) for row in rows], source


class MMLU(PublicTask):
    """MMLU's multiple-choice questions. Accuracy is over questions, not a mean of subjects.

    The shots are the subject's own dev questions.
    """

    kind = "mmlu"
    shots: Annotated[int, Field(ge=0, le=5)] = 5
    """How many worked problems precede each question."""

    def test(self) -> PromptSet:
        dev = _questions("dev")[0] if self.shots else []
        worked = defaultdict(list)
        for question in dev:
            worked[question.subject].append(self._shot(question))
        questions, source = _questions("test")
        seen, problems = Counter[str](), []
        for question in questions:
            name = f"mmlu-{digest(question)[:12]}"
            seen[name] += 1  # the set repeats a few rows, and published scores count each
            problems.append(self._problem(f"{name}-{seen[name]}", question, worked[question.subject]))
        return PromptSet(tuple(problems), source, "human")

    def validation(self) -> Sequence[Example]:
        """The dev questions, each with its subject's others as its shots."""
        distinct = {self._ask(question): question for question in _questions("dev")[0]}.values()
        problems = []
        for question in distinct:
            others = [self._shot(each) for each in distinct if each.subject == question.subject and each != question]
            problems.append(self._problem(f"mmlu-dev-{digest(question)[:12]}", question, others))
        return problems

    def answer_of(self, truth: Any) -> str:
        if not isinstance(truth, str) or truth.strip().upper() not in tuple(LETTERS):
            raise TracemarkError(f"the truth for {self.name} is a letter from A to D, and {truth!r:.40} is not one")
        return truth.strip().upper()

    def grade(self, workspace: Workspace, problems: Sequence[Example], texts: Sequence[str]) -> list[str]:
        return [verdict(chosen_letter(text), problem.answer) for text, problem in zip(texts, problems, strict=True)]

    def _problem(self, name: str, question: Question, worked: list[tuple[str, str]]) -> Example:
        turns = [*worked[: self.shots], self._shot(question)]
        if self.wording == "harness":  # it names the subject once, before the first turn
            prompt, letter = turns[0]
            turns[0] = DESCRIPTION.format(question.subject.replace("_", " ")) + prompt, letter
        return Example(name, *turns[-1], tuple(turns[:-1]))

    def _shot(self, question: Question) -> tuple[str, str]:
        return self._ask(question), LETTERS[question.answer]

    def _ask(self, asked: Question) -> str:
        question = asked.question.strip() if self.wording == "harness" else asked.question
        listed = "\n".join(f"{letter}. {choice}" for letter, choice in zip(LETTERS, asked.choices, strict=True))
        parts = {"subject": asked.subject.replace("_", " "), "question": question, "choices": listed}
        return re.sub(r"\{(subject|question|choices)\}", lambda found: parts[found[1]], self.prompt)
