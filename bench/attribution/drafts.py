"""Turns responses' drafts into trajectories without confidences, in which `commit_step` holds the lock steps.

The lock step is the draft from which a position no longer changes. A position of a text is a word of its last draft.
"""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tracemark.bench.attribution.draft_alignment import aligned
from tracemark.bench.attribution.trajectories import Trajectories
from tracemark.bench.data.formats.drafts import LARGEST_ID, DraftedResponse, read_response
from tracemark.bench.errors import TracemarkError

NOTHING = -1  # a mask, no write, or a position past an answer's end
MOST_CELLS = 250_000_000  # of one set, once its responses are padded to one shape: a gigabyte


class _Writes(NamedTuple):
    """Of one response: each token that a draft shows and the draft before it did not, in order."""

    steps: np.ndarray
    positions: np.ndarray
    tokens: np.ndarray
    starts: np.ndarray
    """For each draft, the first position that it writes, or 0."""
    size: int

    @property
    def span(self) -> int:
        return int((self.positions - self.starts[self.steps]).max(initial=0)) + 1


def from_drafts(rows: Iterable[tuple[str, Any]], source: str) -> Trajectories:
    """From each response's place, for messages, and its record."""
    names, prompts, texts, found = [], [], [], []
    steps = span = size = 1
    for number, (place, record) in enumerate(rows):
        response = read_response(record, place)
        names.append(number if response.id is None else response.id)
        prompts.append(response.prompt)
        texts.append(response.text)
        if (response.text is None) != (texts[0] is None):
            raise TracemarkError(f"{place}: some responses are text and some are token ids. Give them all in one form")
        writes = _writes(response)
        found.append(writes)
        steps, span, size = max(steps, len(writes.starts)), max(span, writes.span), max(size, writes.size)
        if len(found) * max(steps * span, size) > MOST_CELLS:
            raise TracemarkError(
                f"{place}: {len(found):,} responses of up to {steps:,} drafts and {size:,} positions are over the "
                f"limit of {MOST_CELLS:,} cells. Give fewer responses at a time, or leave out the longest"
            )
    if not found:
        raise TracemarkError(f"{source} holds no responses")

    is_text = texts[0] is not None
    are_numbers = all(type(name) is int and abs(name) < 2**63 for name in names)
    settings = {"drafts": "text", "tokenizer": "words"} if is_text else {"drafts": "token ids"}
    return Trajectories(
        **_padded(found, steps, span, size),
        id=np.array(names if are_numbers else list(map(str, names))),
        prompt=None if None in prompts else np.array(prompts),
        text=np.array(texts) if is_text else None,
        settings={**settings, "end_ids": [NOTHING]},
        source=source,
    )


def _padded(found: list[_Writes], steps: int, span: int, size: int) -> dict[str, Any]:
    token_ids = np.full((len(found), size), NOTHING, np.int32)
    commit_step = np.zeros_like(token_ids)
    block_start = np.full((len(found), steps), size, np.int32)
    writes = np.full((len(found), steps, span), NOTHING, np.int32)
    for row, each in enumerate(found):
        block_start[row, : len(each.starts)] = each.starts
        writes[row, each.steps, each.positions - each.starts[each.steps]] = each.tokens
        np.maximum.at(commit_step[row], each.positions, each.steps)
        last = each.steps == commit_step[row, each.positions]
        token_ids[row, each.positions[last]] = each.tokens[last]
    return {"token_ids": token_ids, "commit_step": commit_step, "block_start": block_start, "writes": writes}


def _writes(response: DraftedResponse) -> _Writes:
    parts, steps_before, size = [], 0, 0
    for drafts in response.blocks:
        shown = _shown_ids(drafts) if response.text is None else _shown_words(drafts)
        is_new = (np.diff(shown, axis=0, prepend=NOTHING) != 0) & (shown != NOTHING)
        steps, positions = np.nonzero(is_new)
        parts.append(np.stack([steps + steps_before, positions + size, shown[is_new]]).astype(np.int32))
        steps_before, size = steps_before + len(drafts), size + shown.shape[1]
    steps, positions, tokens = np.concatenate(parts, axis=1)
    starts = np.zeros(steps_before, np.int32)
    writing, first = np.unique(steps, return_index=True)
    starts[writing] = positions[first]
    return _Writes(steps, positions, tokens, starts, size)


def _shown_ids(drafts: list[list[int | None]]) -> np.ndarray:
    """[T, L] for a last draft of L ids. An id's position is its place in its draft."""
    size = len(drafts[-1])
    shown = np.full((len(drafts), size), NOTHING, np.int64)
    for row, draft in zip(shown, drafts, strict=True):
        row[: len(draft)] = [NOTHING if each is None else each for each in draft[:size]]
    return shown


def _shown_words(drafts: list[list[str | None]]) -> np.ndarray:
    """[T, L] for a last draft of L words. A word's id is its hash, so that it is the same in every file."""
    rows = aligned(drafts)
    ids = {word: NOTHING if word is None else _word_id(word) for word in set().union(*rows)}
    return np.array([[ids[word] for word in row] for row in rows], np.int64)


def _word_id(word: str) -> int:
    return zlib.crc32(word.encode(errors="surrogatepass")) & LARGEST_ID
