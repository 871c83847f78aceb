"""`grade`."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from tracemark.api.arguments import is_one_text, option, workspace
from tracemark.api.generation import Answer
from tracemark.bench.data.base import Example
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.devices import choose_device
from tracemark.bench.execution.progress import own_notices
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.tasks.base import CORRECT


@own_notices()
def grade(task: str, answer: str | Answer, truth: Any, **settings: Any) -> bool:
    """Whether an answer is right, as `experiment=tasks` grades it.

        grade("gsm8k", r"So she makes \\boxed{1,250} dollars.", "1250")

    Args:
        task: An option of `task=`.
        answer: The model's text as it stands, or an answer from `generate`.
        truth: A number or its text for `gsm8k` and `builtin`, a letter for `mmlu`, and the problem's record for
            `humaneval`, whose code runs in a sandbox.
        **settings: Its `task.*` keys, such as `sandbox={"seconds": 3}`.
    """
    config = _config(option("task", task), Path.cwd())
    grader = (config.updated("task", settings) if settings else config).task
    if not is_one_text(answer):
        raise TracemarkError(f"the answer must be one text, not {answer!r:.40}")
    text = answer if isinstance(answer, str) else answer.text
    problem = Example(0, "", grader.answer_of(truth))
    return grader.grade(workspace(None, choose_device("cpu")), [problem], [text]) == [CORRECT]


@lru_cache(16)
def _config(choice: str, folder: Path) -> RunConfig:
    """Composing takes far longer than grading. The working folder may hold the user's own options."""
    return RunConfig.compose([choice])
