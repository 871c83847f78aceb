"""The interface of an attack."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from tracemark.bench.hashing import digest, generator
from tracemark.bench.models.codec import Codec
from tracemark.bench.settings import Method
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.store.collection import Batches

if TYPE_CHECKING:
    from tracemark.bench.auxiliary_model import AuxiliaryModel
    from tracemark.bench.models.base import Model
    from tracemark.bench.models.network_size import NetworkSize
    from tracemark.bench.workspace import Workspace

Rate = Annotated[float, Field(ge=0, le=1)]
INSTRUCTION = 48  # tokens of a paraphraser's instruction and template


@dataclass(frozen=True)
class Means:
    """What an attacker has. The key is not among it."""

    workspace: Workspace
    """The job's store and device, for an attack that runs a model."""
    codec: Codec
    """The tokenizer of the model that wrote the texts."""
    seed: int
    """The job's `seed`."""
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

    def true_spans(self, texts: Sequence[str], attacked: Sequence[str], means: Means) -> list[tuple[int, int] | None]:
        """For an attack that sets each text among others' words: its [start, end) in the characters of the result."""
        return [None] * len(texts)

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
    """Leaves each text as it is."""

    kind = "none"

    def apply(self, texts: Sequence[str], means: Means) -> list[str]:
        return list(texts)


def with_amount(label: str, amount: float | None) -> str:
    """An attack's name in a table, such as `delete 0.3`."""
    return label if amount is None else f"{label} {amount:g}"


def paraphrase_bytes(shape: NetworkSize, tokens: int, growth: float) -> int:
    """The memory for one text of that length, whose paraphrase may be `growth` times as long."""
    return shape.row_bytes(INSTRUCTION + tokens + int(growth * tokens), 1, True)


def stored(
    identity: dict[str, Any],
    texts: Sequence[str],
    means: Means,
    rewrite: Callable[[list[str]], list[str]],
    paraphraser: AuxiliaryModel | None = None,
    growth: float = 1.0,
    filler: Model | None = None,
) -> list[str]:
    """The attack stage, for attacks that run a model. Empty texts stay as they are.

    With a `paraphraser`, or a `filler` of masks, batches are as large as its weights leave room for.
    """
    workspace, filled = means.workspace, [text for text in texts if text.strip()]

    def work(batch: list[int]) -> Arrays:
        return {"text": np.array(rewrite([filled[index] for index in batch]), dtype=str)}

    def compute(missing: list[int]) -> Batches:
        size = None
        if paraphraser:
            shape, dtype = paraphraser.size()
            row = paraphrase_bytes(shape, max(map(len, means.codec.encode_all(filled))), growth)
            size = workspace.fitting_size(len(filled), row, shape.weight_bytes(dtype))
        elif filler:
            tokens = max(map(len, means.codec.encode_all(filled)))
            size = workspace.reading_size(filler, len(filled), tokens, tokens // 4)
        return workspace.in_batches(identity["kind"], missing, list(map(len, filled)), work, size=size)

    found = workspace.store.stage("attack", identity).collect([digest(text) for text in filled], compute)
    rewritten = dict(zip(filled, found["text"].tolist() if filled else [], strict=True))
    return [rewritten.get(text, text) for text in texts]
