"""The texts that a detector is tested on, and their scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tracemark.bench.data.base import SplitPart
from tracemark.bench.generation import Generation
from tracemark.bench.models.codec import Codec
from tracemark.bench.watermarks.detectors import Detector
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
    score: float = math.nan


def passages_of(
    generation: Generation, kind: Kind, part: SplitPart, keys: Mapping[str | int, Key] | None = None
) -> list[Passage]:
    """`keys` are by prompt. By default they are the generation's own."""
    own = generation.keys if keys is None else [keys.get(example.id) for example in generation.examples]
    answers = zip(generation.examples, generation.texts, own, strict=True)
    return [Passage(example.id, kind, part, example.prompt, text, key, example.id) for example, text, key in answers]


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
        found.append(replace(each, score=evidence.score if evidence else math.nan))
    return found


def scores_of(passages: Sequence[Passage], unscored_negatives: UnscoredNegatives = "left_out") -> Scores:
    labels = np.array([each.kind == "marked" for each in passages], bool)
    values = np.array([each.score for each in passages])
    return Scores([each.group for each in passages], labels, values, key_indices(passages), unscored_negatives)


def key_indices(passages: Sequence[Passage]) -> np.ndarray | None:
    """Where they have several keys."""
    indices = [each.key.index for each in passages if each.key]
    return np.array(indices) if len(set(indices)) > 1 else None
