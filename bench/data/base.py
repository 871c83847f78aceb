"""A prompt set, and its split into disjoint parts."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest
from tracemark.bench.models.codec import Codec
from tracemark.bench.settings import Settings
from tracemark.bench.words import words

SplitPart = Literal["finetune", "reference", "calibration", "test"]
PARTS: tuple[SplitPart, ...] = ("finetune", "reference", "calibration", "test")


@dataclass(frozen=True)
class Example:
    """A prompt, with its answer where there is one."""

    id: str | int
    prompt: str
    answer: str = ""
    shots: tuple[tuple[str, str], ...] = ()
    """Worked prompts and answers that the model sees first."""
    instruction: str = ""
    """As a corpus's, where it differs from row to row. `prepare` moves it into the prompt."""


@dataclass(frozen=True)
class PromptSet:
    """A prompt set as it was read, before any split."""

    examples: tuple[Example, ...]
    source: str
    """Where the examples came from, for the run's provenance."""
    authors: Literal["human", "model", "unknown"] = "unknown"
    """Who wrote the answers. Only human ones serve as human negatives for a detector."""
    prose: bool = False
    """The answer continues the prompt, so what is cut from a prompt moves to its answer."""
    instruction: str = ""
    """Put before each prompt, after any cut."""


class Data(Settings):
    """The settings of a prompt set: where to read it, and how to split it."""

    name: str
    """Its label in rows and tables."""
    limit: PositiveInt | None = None
    """How many test prompts each model or condition answers. None takes all that the test part has."""
    reference_limit: NonNegativeInt | None = None
    """How many reference prompts are answered. None is `limit`, or all that their part has if that is fewer."""
    calibration_limit: NonNegativeInt | None = None
    """The same for the calibration prompts, on which thresholds are set and settings tuned."""
    prompt_tokens: PositiveInt | None = None
    """Prompts are cut at a word boundary to at most this many tokens, the template aside."""
    seed: int = 0
    """Splits the prompts into their four parts, by a hash of this and each prompt."""
    shares: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.25,) * 4
    """The sizes of the fine-tuning, reference, calibration and test parts."""

    @model_validator(mode="after")
    def _shares_add_up(self) -> Self:
        if not math.isclose(sum(self.shares), 1):
            raise ValueError("the four shares (fine-tuning, reference, calibration, test) must add up to 1")
        return self

    @abstractmethod
    def read(self) -> PromptSet: ...

    def split(self, codec: Codec, answer_tokens: int = 0) -> "Split":
        corpus = self.read()
        return Split(self, corpus, *_pools(corpus, codec, self.seed, self.shares, self.prompt_tokens))

    def prompts(self, codec: Codec, answer_tokens: int = 0) -> tuple[list[Example], dict[str, object]]:
        """What `experiment=generate` decodes, and its provenance."""
        split = self.split(codec, answer_tokens)
        return split.take("test"), split.provenance()


@dataclass(frozen=True)
class Split:
    """A prompt set, divided into its four disjoint parts."""

    data: Data
    corpus: PromptSet
    pools: dict[SplitPart, list[Example]]
    counts: dict[str, int]

    @property
    def label(self) -> str:
        subset = getattr(self.data, "subset", None)
        return f"{self.data.name}/{subset}" if subset else self.data.name

    def take(self, part: SplitPart) -> list[Example]:
        """The start of a part's pool, so that a larger limit keeps the smaller one's prompts."""
        key = "limit" if part == "test" else f"{part}_limit"
        limit, pool = getattr(self.data, key, None), self.pools[part]
        if limit is None and part != "finetune" and self.data.limit:
            limit = min(self.data.limit, max(len(pool), 1))
        if limit != 0 and len(pool) < (limit or 1):
            fix = f"Lower data.{key}" if pool else "Change data.shares"
            raise TracemarkError(
                f"the {part} part of data={self.data.name} has {len(pool)} distinct prompts, fewer than "
                f"{limit or 1}. {fix}, or supply more prompts"
            )
        return pool[:limit]

    def provenance(self) -> dict[str, object]:
        return describe(self.corpus, {**self.counts, **{part: len(self.pools[part]) for part in PARTS}})


def describe(corpus: PromptSet, counts: dict[str, int]) -> dict[str, object]:
    return {"source": corpus.source, "authors": corpus.authors, "fingerprint": _fingerprint(corpus), **counts}


@lru_cache(maxsize=4)
def _fingerprint(corpus: PromptSet) -> str:
    return digest(sorted((example.prompt, example.answer) for example in corpus.examples))


def head_of(text: str, characters: int) -> str:
    """At most that many characters, ending with a whole word where there is one."""
    if len(text) <= characters:
        return text
    ends = accumulate(map(len, words(text[: characters + 1])))
    return text[: max((end for end in ends if end <= characters), default=characters)]


def prepare(corpus: PromptSet, examples: list[Example], codec: Codec, tokens: int | None) -> tuple[list[Example], int]:
    """Cut the prompts and add the instruction. Also returns how many were cut."""
    spans = codec.spans([example.prompt for example in examples]) if tokens else []
    prepared, cut = [], 0
    for index, example in enumerate(examples):
        prompt = example.prompt
        if tokens and len(spans[index]) > tokens:
            prompt = head_of(prompt, min(spans[index][tokens - 1][1], spans[index][tokens][0]))
            cut += 1
        answer = example.prompt[len(prompt) :] + example.answer if corpus.prose else example.answer
        prompt = corpus.instruction + example.instruction + prompt
        prepared.append(replace(example, prompt=prompt, answer=answer, instruction=""))
    return prepared, cut


@lru_cache(maxsize=4)
def _pools(
    corpus: PromptSet, codec: Codec, seed: int, shares: tuple[float, ...], tokens: int | None
) -> tuple[dict[SplitPart, list[Example]], dict[str, int]]:
    """Order by a hash of the prompt, so that the split does not depend on the source's row order.

    Prompts that become equal once cut are kept only once: greedy decoding would otherwise put
    the same trajectory in the reference and test parts.
    """
    filled = [example for example in corpus.examples if example.prompt.strip()]
    distinct = {example.prompt: example for example in sorted(filled, key=lambda example: example.answer)}
    ordered = sorted(distinct.values(), key=lambda example: digest([seed, example.prompt]))
    ordered, cut = prepare(corpus, ordered, codec, tokens)
    first = {example.prompt: example for example in reversed(ordered)}
    edges = [round(len(ordered) * edge) for edge in accumulate(shares, initial=0.0)]
    pools = {
        part: [example for example in ordered[start:stop] if first[example.prompt] is example]
        for part, start, stop in zip(PARTS, edges, edges[1:], strict=False)
    }
    rows = len(corpus.examples)
    return pools, {"rows": rows, "empty": rows - len(filled), "duplicate": len(filled) - len(first), "cut": cut}
