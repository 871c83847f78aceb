"""HumanEval: pass@1 of model-written code, run in a sandbox."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from tracemark.bench.data.base import Example, PromptSet
from tracemark.bench.data.public import load_rows
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.tasks.base import PublicTask
from tracemark.evaluators.tasks.programs import program
from tracemark.evaluators.tasks.sandbox import Sandbox

FIELDS = ("task_id", "prompt", "entry_point", "test")
AT_ONCE = 4
TESTING = """
_tests = {{"__name__": "tests"}}
exec({stub!r}, _tests)
_tests[{entry!r}] = {entry}
exec({tests!r}, _tests)
_tests["check"]({entry})
"""  # the tests call the stub's own helpers, even if the answer has written others of their names


class HumanEval(PublicTask):
    """HumanEval's 164 Python functions. An answer is right if its tests pass, in a sandbox."""

    kind = "humaneval"
    sandbox: Sandbox = Sandbox()

    def test(self) -> PromptSet:
        rows, source = load_rows("humaneval", FIELDS, "openai/openai_humaneval", None, "test")
        problems = (Example(name, self.prompt.replace("{code}", rest[0]), json.dumps(rest)) for name, *rest in rows)
        return PromptSet(tuple(problems), source, "human")

    def check(self) -> None:
        self.sandbox.check()

    def answer_of(self, truth: Any) -> str:
        record = truth.to_dict() if hasattr(truth, "to_dict") else truth
        needed = FIELDS[1:]
        if not isinstance(record, Mapping) or not all(isinstance(record.get(field), str) for field in needed):
            raise TracemarkError(f"the truth for {self.name} is the problem's record, with {', '.join(needed)}")
        return json.dumps([record[field] for field in needed])

    def grade(self, workspace: Workspace, problems: Sequence[Example], texts: Sequence[str]) -> list[str]:
        programs = []
        for problem, text in zip(problems, texts, strict=True):
            stub, entry, tests = json.loads(problem.answer)
            programs.append([*program(stub, entry, text), TESTING.format(stub=stub, entry=entry, tests=tests)])

        def work(batch: list[int]) -> Arrays:
            with ThreadPoolExecutor(AT_ONCE) as pool:
                return {"verdict": np.array(list(pool.map(self.sandbox.run, (programs[i] for i in batch))))}

        compute = partial(workspace.in_batches, "grade", lengths=[0] * len(programs), work=work, size=32)
        stage = workspace.store.stage("grade", {"version": self.version, **self.sandbox.identity()})
        return stage.collect([digest(sources) for sources in programs], compute)["verdict"].tolist()
