"""From a text as it was saved to a detector's evidence, or the reason why there is none."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tracemark.api.keyring import Keyring
from tracemark.bench.data.padding import ids_without_padding, without_padding
from tracemark.bench.data.reader import Record
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.bench.models.codec import Codec
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.evaluators.results.samples import Coloured, colour

BATCH, BATCH_CHARACTERS = 32, 100_000  # a tokenizer takes about 100 bytes a character


@dataclass(frozen=True)
class Tested:
    record: Record
    status: str
    evidence: Evidence | None = None
    key_index: int | None = None


@dataclass(frozen=True)
class Scoring:
    codec: Codec
    detector: Detector
    keys: Keyring

    def test_each(self, records: Iterable[Record]) -> Iterator[Tested]:
        vocabulary = range(self.codec.size)
        for batch in _batches(records):
            texts = [self._text(record) for record in batch]
            for record, text, ids in zip(batch, texts, self.codec.encode_all(texts), strict=True):
                if record.token_ids is None:
                    yield self._test_text(record, text, ids)
                else:
                    yield self._test_ids(record, vocabulary)

    def coloured(self, record: Record, evidence: Evidence | None) -> Coloured:
        """What the detector saw of the record."""
        if record.token_ids is None:
            return colour(self.codec, self._text(record), evidence)
        marks = evidence.marks.astype(int).tolist() if evidence else None
        return Coloured(self.codec.pieces(self._ids(record)), marks)

    def _text(self, record: Record) -> str:
        return without_padding(record.text, self.codec.padding_spellings)

    def _ids(self, record: Record) -> list[int]:
        return ids_without_padding(record.token_ids or [], self.codec.padding_ids)

    def _test_text(self, record: Record, text: str, ids: list[int]) -> Tested:
        if not text.strip():
            return Tested(record, "empty")
        if self._unknown_share(text, ids) >= 0.5:  # the model cannot have written it
            return Tested(record, "unknown_tokens")
        return self._test(record, record.text, ids)

    def _test_ids(self, record: Record, vocabulary: range) -> Tested:
        ids = self._ids(record)
        if (outside := next((each for each in ids if each not in vocabulary), None)) is not None:
            raise TracemarkError(
                f"{record.place}: the token id {outside} is outside the vocabulary, which is 0 to {vocabulary[-1]}. "
                "Name the model that wrote these ids, or give the text"
            )
        if not ids:
            return Tested(record, "empty")
        if ids.count(self.codec.tokenizer.unk_token_id) >= len(ids) / 2:
            return Tested(record, "unknown_tokens")
        return self._test(record, self.codec.decode(ids) if self.keys.makers else "", ids)

    def _test(self, record: Record, text: str, ids: list[int]) -> Tested:
        """By its `text`, the keyring knows one that a run wrote."""
        evidence, key_index = self.keys.test(self.detector, text, ids)
        if evidence is None:
            return Tested(record, "too_short")
        if not evidence.tokens_scored and not evidence.p_value < 1:
            return Tested(record, "nothing_to_count")
        if not math.isfinite(evidence.score + evidence.p_value):
            cause = f"detector={self.detector.name} gave NaN or infinity"
            raise TracemarkError(f"{record.place}: {cause}. Fix the detector")
        return Tested(record, "ok", evidence, key_index)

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
