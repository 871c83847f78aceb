"""From a text as it was saved to a detector's evidence, or the reason why there is none."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tracemark.bench.data.padding import ids_without_padding, without_padding
from tracemark.bench.data.reader import Record
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.hashing import digest
from tracemark.bench.models.codec import Codec
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.bench.watermarks.keys import Key
from tracemark.bench.watermarks.spans import Span, character_span, id_span

BATCH, BATCH_CHARACTERS = 32, 100_000  # a tokenizer takes about 100 bytes a character


@dataclass(frozen=True)
class Keyring:
    """The keys that a text is tested under."""

    keys: Sequence[Key]
    makers: dict[str, set[int]] = field(default_factory=dict)
    """For texts that a run wrote, by their digests, the keys that watermarked them. No other is tried on those."""

    def test(self, detector: Detector, text: str, ids: list[int]) -> tuple[Evidence | None, int | None]:
        """The best evidence, with its p-value multiplied by the number of keys tried; and of several keys, which."""
        known = self.makers.get(digest(text)) if self.makers else None
        tried = [key for key in self.keys if known is None or key.index in known] or self.keys
        found = {key.index: evidence for key in tried if (evidence := detector.test(key, ids))}
        if not found or len(self.keys) == 1:
            return next(iter(found.values()), None), None
        best = max(found, key=lambda index: found[index].score)
        return replace(found[best], p_value=min(found[best].p_value * len(tried), 1.0)), best


@dataclass(frozen=True)
class ScoredText:
    record: Record
    status: str
    evidence: Evidence | None = None
    key_index: int | None = None


@dataclass(frozen=True)
class TextDetector:
    codec: Codec
    detector: Detector
    keys: Keyring

    def test_each(self, records: Iterable[Record]) -> Iterator[ScoredText]:
        vocabulary = range(self.codec.size)
        for batch in _batches(records):
            texts = [self.unpadded_text(record) for record in batch]
            for record, text, ids in zip(batch, texts, self.codec.encode_all(texts), strict=True):
                if record.token_ids is None:
                    yield self._test_text(record, text, ids)
                else:
                    yield self._test_ids(record, vocabulary)

    def unpadded_text(self, record: Record) -> str:
        return without_padding(record.text, self.codec.padding_spellings)

    def unpadded_ids(self, record: Record) -> list[int]:
        return ids_without_padding(record.token_ids or [], self.codec.padding_ids)

    def locate(self, record: Record, span: Span) -> Span:
        """A span of the scored tokens in the record as it was given: in its characters, or in its list of ids."""
        if record.token_ids is not None:
            return id_span(record.token_ids, self.unpadded_ids(record), span)
        return character_span(self.codec, record.text, self.codec.encode(self.unpadded_text(record)), span)

    def _test_text(self, record: Record, text: str, ids: list[int]) -> ScoredText:
        if not text.strip():
            return ScoredText(record, "empty")
        if self._unknown_share(text, ids) >= 0.5:  # the model cannot have generated it
            return ScoredText(record, "unknown_tokens")
        return self._test(record, record.text, ids)

    def _test_ids(self, record: Record, vocabulary: range) -> ScoredText:
        ids = self.unpadded_ids(record)
        outside = next((each for each in ids if each not in vocabulary), None)
        if outside is not None:
            raise TracemarkError(
                f"{record.place}: the token id {outside} is outside the vocabulary, which is 0 to {vocabulary[-1]}. "
                "Name the model that generated these ids, or give the text"
            )
        if not ids:
            return ScoredText(record, "empty")
        if ids.count(self.codec.tokenizer.unk_token_id) >= len(ids) / 2:
            return ScoredText(record, "unknown_tokens")
        return self._test(record, self.codec.decode(ids) if self.keys.makers else "", ids)

    def _test(self, record: Record, text: str, ids: list[int]) -> ScoredText:
        """By its `text`, the keyring knows one that a run wrote."""
        evidence, key_index = self.keys.test(self.detector, text, ids)
        if evidence is None:
            return ScoredText(record, "too_short")
        if not evidence.tokens_scored and not evidence.p_value < 1:
            return ScoredText(record, "nothing_to_count")
        if not math.isfinite(evidence.score + evidence.p_value):
            cause = f"detector={self.detector.name} gave NaN or infinity"
            raise TracemarkError(f"{record.place}: {cause}. Fix the detector")
        return ScoredText(record, "ok", evidence, key_index)

    def _unknown_share(self, text: str, ids: list[int]) -> float:
        """Of its characters, since a tokenizer may fuse a whole sentence into one unknown token."""
        unknown = self.codec.tokenizer.unk_token_id
        if unknown is None or unknown not in ids:
            return 0
        notice("some texts hold characters that the tokenizer does not know. Check that it is the model's own")
        spans = (span for token, span in zip(ids, self.codec.spans([text])[0], strict=True) if token == unknown)
        return sum(stop - start for start, stop in spans) / len("".join(text.split()))


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += len(record.token_ids or record.text)
        if len(batch) == BATCH or size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
