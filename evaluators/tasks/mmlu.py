"""MMLU, answered by generation."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from tracemark.bench.data.base import Corpus, Example
from tracemark.bench.data.public import load_rows
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.tasks.base import CORRECT, NO_ANSWER, WRONG, Worded
from tracemark.evaluators.tasks.letters import chosen_letter

LETTERS = "ABCD"
FIELDS = ("question", "subject", "choices", "answer")
DESCRIPTION = "The following are multiple choice questions (with answers) about {}.\n\n"  # the harness's


class MMLU(Worded):
    """The shots are the subject's own dev questions. Accuracy is over questions, not a mean of subjects."""

    kind = "mmlu"
    shots: Annotated[int, Field(ge=0, le=5)] = 5

    def test(self) -> Corpus:
        worked, seen, problems = defaultdict(list), Counter[str](), []
        for row in load_rows("mmlu-dev", FIELDS, "cais/mmlu", "all", "dev")[0] if self.shots else ():
            worked[row[1]].append((self._ask(*row[:3]), LETTERS[row[3]]))
        rows, source = load_rows("mmlu-test", FIELDS, "cais/mmlu", "all", "test")
        for row in rows:
            name = f"mmlu-{digest(row)[:12]}"
            seen[name] += 1  # the set repeats a few rows, and published scores count each
            shots = tuple(worked[row[1]][: self.shots])
            problem = Example(f"{name}-{seen[name]}", self._ask(*row[:3]), LETTERS[row[3]], shots)
            problems.append(self._described(problem, row[1]))
        return Corpus(tuple(problems), source, "human")

    def validation(self) -> Sequence[Example]:
        """The dev questions, each with its subject's others as its shots."""
        rows = load_rows("mmlu-dev", FIELDS, "cais/mmlu", "all", "dev")[0]
        asked = {self._ask(*row[:3]): row for row in rows}
        problems = []
        for prompt, row in asked.items():
            shots = [
                (other, LETTERS[each[3]]) for other, each in asked.items() if each[1] == row[1] and each is not row
            ]
            problem = Example(f"mmlu-dev-{digest(row)[:12]}", prompt, LETTERS[row[3]], tuple(shots[: self.shots]))
            problems.append(self._described(problem, row[1]))
        return problems

    def answer_of(self, truth: Any) -> str:
        if not isinstance(truth, str) or truth.strip().upper() not in tuple(LETTERS):
            raise TracemarkError(f"the truth for {self.name} is a letter from A to D, and {truth!r:.40} is not one")
        return truth.strip().upper()

    def grade(self, workspace: Workspace, problems: Sequence[Example], texts: Sequence[str]) -> list[str]:
        pairs = zip(map(chosen_letter, texts), problems, strict=True)
        return [NO_ANSWER if given is None else CORRECT if given == each.answer else WRONG for given, each in pairs]

    def _described(self, problem: Example, subject: str) -> Example:
        """The harness names the subject once, before the first turn."""
        if self.wording != "harness":
            return problem
        description = DESCRIPTION.format(subject.replace("_", " "))
        if not problem.shots:
            return replace(problem, prompt=description + problem.prompt)
        (question, letter), *rest = problem.shots
        return replace(problem, shots=((description + question, letter), *rest))

    def _ask(self, question: str, subject: str, choices: Sequence[str]) -> str:
        question = question.strip() if self.wording == "harness" else question
        listed = "\n".join(f"{letter}. {choice}" for letter, choice in zip(LETTERS, choices, strict=True))
        parts = {"subject": subject.replace("_", " "), "question": question, "choices": listed}
        return re.sub(r"\{(subject|question|choices)\}", lambda found: parts[found[1]], self.prompt)
