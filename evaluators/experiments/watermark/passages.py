"""The texts that a detector is tested on, and their scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from tracemark.bench.data.base import SplitPart
from tracemark.bench.generation import Generation
from tracemark.bench.models.codec import Codec
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.bench.watermarks.keys import Key
from tracemark.evaluators.stats.scores import Scores, UnscoredNegatives

Kind = Literal["marked", "unmarked", "human"]


@dataclass(frozen=True, slots=True)
class Passage:
    id: str | int
    kind: Kind
    part: SplitPart
    prompt: str
    text: str
    key: Key | None
    """That it is tested under. A negative has the key of the watermarked answer to its prompt."""
    group: str | int
    """Equal for texts that answer one prompt, which count together in an interval."""
    token_ids: list[int] | None = None
    """As the detector gets them."""
    score: float = math.nan
    evidence: Evidence | None = None
    is_tested: bool = False
    """Whether a detector has seen it, if only to find it too short."""
    bears_key: bool = False
    """Whether its key had a part in writing it."""
    written_ids: tuple[int, ...] | None = None
    """Of the text before any attack, where that is known."""
    original: str | None = None
    """The text before the attack, once there has been one."""
    true_span: tuple[int, int] | None = None
    message: int | None = None
    fields: Mapping[str, float] = field(default_factory=dict)

    @property
    def written(self) -> str:
        """Its text before any attack of ours."""
        return self.text if self.original is None else self.original

    @property
    def known_score(self) -> float | None:
        return None if math.isnan(self.score) else float(self.score)


def passages_of(
    generation: Generation, kind: Kind, part: SplitPart, keys: Mapping[str | int, Key] | None = None
) -> list[Passage]:
    """`keys` are by prompt. By default they are the generation's own."""
    own = generation.keys if keys is None else [keys.get(example.id) for example in generation.examples]
    bears_key, messages = kind == "marked" and bool(generation.settings["watermark"]), generation.messages
    return [
        Passage(
            *(example.id, kind, part, example.prompt, generation.texts[index], own[index] if own else None, example.id),
            bears_key=bears_key,
            written_ids=tuple(generation.codec.answer_ids(generation.arrays["token_ids"][index])),
            message=messages[index] if messages and kind == "marked" else None,
        )
        for index, example in enumerate(generation.examples)
    ]


def tokenised(passages: Sequence[Passage], codec: Codec) -> list[Passage]:
    """As a detector gets them: tokenised afresh, unless they have their ids."""
    if all(each.token_ids is not None for each in passages):
        return list(passages)
    encoded = codec.encode_all([each.text for each in passages])
    return [replace(each, token_ids=ids) for each, ids in zip(passages, encoded, strict=True)]


def scored(detector: Detector, passages: Sequence[Passage], tokens: int | None = None) -> list[Passage]:
    """Tokenised passages with the scores of their first `tokens`. One that is too short to test has NaN."""
    found = []
    for each in passages:
        assert each.key and each.token_ids is not None
        evidence = detector.test(each.key, each.token_ids[:tokens])
        found.append(replace(each, score=evidence.score if evidence else math.nan, evidence=evidence, is_tested=True))
    return found


def scores_of(passages: Sequence[Passage], unscored_negatives: UnscoredNegatives = "left_out") -> Scores:
    labels = np.array([each.kind == "marked" for each in passages], bool)
    values = np.array([each.score for each in passages])
    return Scores([each.group for each in passages], labels, values, key_indices(passages), unscored_negatives)


def key_indices(passages: Sequence[Passage]) -> np.ndarray | None:
    """Where they have several keys."""
    indices = [each.key.index for each in passages if each.key]
    return np.array(indices) if len(set(indices)) > 1 else None
