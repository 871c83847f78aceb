"""Checks of an attack."""

import tempfile
from collections.abc import Sequence

from tracemark.bench.attacks.base import Means
from tracemark.bench.data.builtin import word_problems
from tracemark.bench.store.stages import Store
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.checks.base import UNSEEDED, Check
from tracemark.evaluators.config.run_config import RunConfig


class AttackChecks:
    def __init__(self, config: RunConfig, workspace: Workspace) -> None:
        self.config, self.workspace = config, workspace
        texts = [f"{each.prompt} {each.answer}" for each in word_problems()[:24]]
        self.texts, self.donors = texts[:4], texts[4:]

    def all(self) -> dict[str, Check]:
        return {
            "determinism": self.determinism,
            "batch invariance": self.batch_invariance,
            "short input": self.short_input,
        }

    def apply(self, texts: Sequence[str]) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:  # a stored result would hide any difference
            self.workspace.store = Store(folder)
            return self.config.attack.apply(list(texts), Means(self.workspace, self.config.model.codec, 0, self.donors))

    def determinism(self) -> str | None:
        if self.apply(self.texts) != self.apply(self.texts):
            return f"Two calls differ. {UNSEEDED}: draw from `means.stream(text)`"
        return None

    def batch_invariance(self) -> str | None:
        if [changed for text in self.texts for changed in self.apply([text])] != self.apply(self.texts):
            return (
                "A text's result depends on the others in its batch. "
                "Give each its own random stream, `means.stream(text)`"
            )
        return None

    def short_input(self) -> str | None:
        for texts in ([], [""], [" ", "a", "a b"]):
            changed = self.apply(texts)
            if len(changed) != len(texts) or not all(isinstance(text, str) for text in changed):
                return f"Given {texts}, it must return one string for each text, in order"
        return None
