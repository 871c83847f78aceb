"""The interface of an attack."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from tracemark.bench.hashing import digest, generator
from tracemark.bench.models.codec import Codec
from tracemark.bench.settings import Method
from tracemark.bench.store.batch_files import Arrays

if TYPE_CHECKING:
    from tracemark.bench.workspace import Workspace

Rate = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Means:
    """What an attacker has. The key is not among it."""

    workspace: Workspace
    codec: Codec
    seed: int
    donors: Sequence[str]
    """The data set's own texts, from a part that no negative comes from."""

    def stream(self, text: str) -> np.random.Generator:
        """Randomness of the text's own, so that equal texts are attacked alike under any condition."""
        return generator("attack", self.seed, text)


class Attack(Method):
    """An edit of texts that may remove their watermark. Its annotated fields are its settings."""

    runs_model: ClassVar[bool] = False
    """It is costly, and keeps its results through `stored`."""

    @abstractmethod
    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        """One text for each, in order."""

    def fetch(self, workspace: Workspace) -> None:
        """Download what `apply` will need. A job calls it before it decodes."""

    @property
    def label(self) -> str:
        return self.kind

    @property
    def amount(self) -> float | None:
        """The one number that says how hard it is, for tables and plots."""
        return None


class NoAttack(Attack):
    kind = "none"

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        return list(texts)


def with_amount(label: str, amount: float | None) -> str:
    """An attack's name in a table, such as `delete 0.3`."""
    return label if amount is None else f"{label} {amount:g}"


def stored(
    identity: dict[str, Any], texts: Sequence[str], means: Means, rewrite: Callable[[list[str]], list[str]]
) -> list[str]:
    """The attack stage, for attacks that run a model. Empty texts stay as they are."""
    workspace, filled = means.workspace, [text for text in texts if text.strip()]

    def work(batch: list[int]) -> Arrays:
        return {"text": np.array(rewrite([filled[index] for index in batch]), dtype=str)}

    compute = partial(workspace.in_batches, identity["kind"], lengths=list(map(len, filled)), work=work)
    found = workspace.store.stage("attack", identity).collect([digest(text) for text in filled], compute)
    rewritten = dict(zip(filled, found["text"].tolist() if filled else [], strict=True))
    return [rewritten.get(text, text) for text in texts]
