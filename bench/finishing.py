"""The finish stage: from each prompt's candidate answers to the one that a channel on finished text gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from tracemark.bench.data.base import Example
from tracemark.bench.errors import TracemarkError
from tracemark.bench.hashing import digest, generator
from tracemark.bench.models.codec import Codec
from tracemark.bench.sentence_encoder import SentenceEncoder
from tracemark.bench.settings import inner_methods
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.store.collection import Batches, collect_across
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.text_channel import Drafts, TextChannel
from tracemark.bench.workspace import Workspace

VERSION = 1
REWRITTEN = -1  # in place of a candidate's index


def text_channel(watermark: Watermark | None) -> TextChannel | None:
    """Its channel, if that works on finished text and has something to do."""
    channel = watermark.channel if watermark else None
    return channel if isinstance(channel, TextChannel) and not channel.idle else None


def encoders_of(watermark: Watermark) -> list[SentenceEncoder]:
    """Among the settings of its rule, and then of its channel."""
    return [each for each in inner_methods(watermark) if isinstance(each, SentenceEncoder)]


def candidate_groups(count: int) -> list[range]:
    """Candidates that are decoded together: 0, 1, 2–3, 4–7 and so on. A doubled count then keeps its batches."""
    return [range(1), *(range(1 << power, min(2 << power, count)) for power in range((count - 1).bit_length()))]


def numbered(group: range) -> str:
    return f"candidate {group.stop}" if len(group) == 1 else f"candidates {group.start + 1} to {group.stop}"


def candidates_of(examples: Sequence[Example], numbers: range) -> list[Example]:
    """An id gives an answer its randomness, so every candidate but the first has one of its own."""
    return [
        replace(each, id=f"{each.id}\tcandidate {number}") if number else each
        for number in numbers
        for each in examples
    ]


@dataclass(frozen=True)
class Finishing:
    """Some prompts' candidates, and the watermark that is to finish them."""

    watermark: Watermark
    codec: Codec
    examples: Sequence[Example]
    token_ids: np.ndarray
    """[prompts, candidates, L]"""
    seed: int
    messages: list[int] | None

    def collect(self, workspace: Workspace, keys: Sequence[Key]) -> Arrays:
        """Each prompt's `choice`, and its `text` where that is `REWRITTEN`."""
        encoders = encoders_of(self.watermark)
        shared = {
            "version": VERSION,
            "tokenizer": self.codec.fingerprint,
            "encoders": [each.numerics(workspace) for each in encoders],
        }
        identities = {key: shared | {"watermark": self.watermark.identity(key)} for key in dict.fromkeys(keys)}
        stages = {key: workspace.store.stage("finish", identity) for key, identity in identities.items()}

        def compute(missing: list[int]) -> Batches:
            drafts = dict(zip(missing, self.drafts(workspace, missing), strict=True))

            def work(batch: list[int]) -> Arrays:
                found = [finished(self.watermark, keys[row], drafts[row]) for row in batch]
                return {
                    "choice": np.array([REWRITTEN if isinstance(each, str) else each for each in found]),
                    "text": np.array([each if isinstance(each, str) else "" for each in found]),
                }

            return workspace.in_batches(f"finish {self.watermark.name}", missing, [1] * len(keys), work)

        return collect_across([stages[key] for key in keys], list(map(self._item, range(len(keys)))), compute)

    def drafts(self, workspace: Workspace, rows: Sequence[int]) -> list[Drafts]:
        drafts = [
            Drafts(
                self.examples[row].prompt,
                [self.codec.decode(ids) for ids in self.token_ids[row]],
                self._answers(row),
                self.codec,
                generator("finish", self.seed, str(self.examples[row].id)),
                self.messages[row] if self.messages else None,
            )
            for row in rows
        ]
        if not (encoders := encoders_of(self.watermark)):
            return drafts
        vectors = encoders[0].embed(workspace, [text.strip() for each in drafts for text in each.texts])
        return [replace(each, vectors=own) for each, own in zip(drafts, np.split(vectors, len(rows)), strict=True)]

    def _answers(self, row: int) -> list[list[int]]:
        return [self.codec.answer_ids(ids) for ids in self.token_ids[row]]

    def _item(self, row: int) -> str:
        example, message = self.examples[row], self.messages[row] if self.messages else None
        return digest([self.seed, str(example.id), example.prompt, self._answers(row), message])


def finished(watermark: Watermark, key: Key, drafts: Drafts) -> int | str:
    """What the channel makes of them, checked."""
    channel, count = watermark.channel, len(drafts.texts)
    assert isinstance(channel, TextChannel)
    found = channel.finish(watermark.rule, key, drafts)
    if isinstance(found, str) and channel.rewrites:
        return found
    if isinstance(found, Integral) and not isinstance(found, bool) and 0 <= int(found) < count:
        return int(found)
    raise TracemarkError(
        f"{type(channel).__name__}.finish must return an index from 0 to {count - 1}, or a text if the class "
        f"sets `rewrites = True`, not {found!r:.40}"
    )


def with_rewrites(arrays: Arrays, rewrites: Sequence[str | None], codec: Codec) -> Arrays:
    """A rewritten row takes its text's tokens, and keeps its first draft's steps. All rows widen to the longest."""
    tokens = {row: codec.encode(text) for row, text in enumerate(rewrites) if text is not None}
    more = max([0, *(len(ids) - arrays["token_ids"].shape[1] for ids in tokens.values())])
    widths, end = ((0, 0), (0, more)), codec.end_ids[0]
    wide = {name: np.pad(array, widths, "edge") for name, array in arrays.items()}
    wide["token_ids"] = np.pad(arrays["token_ids"], widths, constant_values=end)
    for row, ids in tokens.items():
        wide["token_ids"][row] = end
        wide["token_ids"][row, : len(ids)] = ids
    return wide
