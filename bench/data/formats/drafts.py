"""A response as its list of drafts: what a streaming service showed at each step, as text or as token ids."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracemark.bench.data.formats.lines import Rows, fold
from tracemark.bench.data.formats.paths import own_id
from tracemark.bench.data.formats.sources import RowReader, suffix_format
from tracemark.bench.errors import TracemarkError
from tracemark.bench.words import spaced_out

MOST_CELLS = 4_000_000  # of one response: its drafts, times the words or ids of its longest
LARGEST_ID = 2**31 - 1
USUAL_MASKS = r"(?i:<mask>|\[mask\]|<\|(?:mdm_)?mask\|>)"
WORD = re.compile(r"\w+|[^\w ]")
EXAMPLE = '{"drafts": ["The a", "The cat"]}'
ADVICE = {  # the readers' own names options that only other commands have
    ". If an item spans lines": ". If a response spans lines, end the file's name in .json",
    ", or name its encoding": "",
    ". Split the text": ". Longer responses go in a .json file, as a list",
}


@dataclass(frozen=True)
class DraftedResponse:
    """One record. A draft is a list of words or of ids, in which None is a mask."""

    id: Any
    prompt: str | None
    blocks: list[list[list[Any]]]
    """The drafts of each block. Drafts of the whole answer are one block."""
    text: str | None
    """The finished answer. None if the drafts are ids."""


def is_drafts_file(path: str) -> bool:
    return path == "-" or suffix_format(Path(path)) in ("jsonl", "json")


def is_drafted(record: Any) -> bool:
    """Whether a value in memory is a response's record, as opposed to an array of confidences."""
    if not isinstance(record, list | tuple) or not record:
        return isinstance(record, Mapping)
    return isinstance(record[0], str) or _are_ids(_plain(record[0]))


def draft_rows(path: str) -> Rows:
    try:
        yield from RowReader(path, "drafts", None, "jsonl" if path == "-" else None).rows()
    except TracemarkError as error:
        for theirs, ours in ADVICE.items():
            if theirs in str(error):
                raise TracemarkError(str(error).partition(theirs)[0] + ours) from None
        raise


def read_response(record: Any, place: str) -> DraftedResponse:
    """From an object with `drafts` or `blocks`, or from a bare list of drafts."""
    fields = {fold(str(name)): each for name, each in record.items()} if isinstance(record, Mapping) else {}
    blocks = [_drafts(each, place) for each in _blocks(record, fields, place)]
    kinds = {isinstance(draft, str) for block in blocks for draft in block}
    if len(kinds) > 1:
        raise TracemarkError(f"{place}: some drafts are text and some are token ids. Give them all in one form")
    is_text, mask, prompt = kinds.pop(), fields.get("mask"), fields.get("prompt")
    if mask is not None and (mask == "" or type(mask) is not (str if is_text else int)):
        wanted = "the placeholder's text" if is_text else "the mask's token id"
        raise TracemarkError(f"{place}: 'mask' must be {wanted}, found {mask!r:.40}")

    split = [[_words(each, mask) if is_text else _ids(each, mask) for each in block] for block in blocks]
    if any(None in block[-1] for block in split):
        raise TracemarkError(
            f"{place}: the last draft still holds a mask. End with the finished answer, or if the answer really "
            "contains that word, name the real placeholder as 'mask'"
        )
    steps, longest = sum(map(len, split)), sum(max(map(len, block)) for block in split)
    if steps * longest > MOST_CELLS:
        raise TracemarkError(
            f"{place}: {steps:,} drafts of up to {longest:,} {'words' if is_text else 'ids'} are over the limit of "
            f"{MOST_CELLS:,} for their product. Keep fewer drafts of every response, or only the start of each"
        )
    text = "".join(block[-1] for block in blocks) if is_text else None
    return DraftedResponse(own_id(fields), prompt if isinstance(prompt, str) else None, split, text)


def _blocks(record: Any, fields: dict[str, Any], place: str) -> list[Any]:
    if not isinstance(record, Mapping):
        return [record]
    drafts, blocks = fields.get("drafts"), fields.get("blocks")
    if (drafts is None) == (blocks is None):
        found = ", ".join(name for name, each in fields.items() if each is not None) or "no field"
        raise TracemarkError(f"{place}: expected either 'drafts' or 'blocks', as in {EXAMPLE}; found {found:.200}")
    if blocks is None:
        return [drafts]
    # A streamer's `put` is also called with the prompt, which leaves a block with no drafts.
    filled = [each for each in blocks if _plain(each) != []] if isinstance(blocks, list | tuple) else []
    if not filled:
        raise TracemarkError(f"{place}: 'blocks' must hold a list of drafts for each block, found {blocks!r:.40}")
    return filled


def _drafts(given: Any, place: str) -> list[Any]:
    """Without the nulls, and the empty drafts at the end, which are a stream's opening and closing messages."""
    given = given.tolist() if hasattr(given, "tolist") else given
    drafts = [_plain(each) for each in given if each is not None] if isinstance(given, list | tuple) else []
    if not drafts:
        raise TracemarkError(f"{place}: expected a response's list of drafts, as in {EXAMPLE}; found {given!r:.40}")
    for number, draft in enumerate(drafts, 1):
        if not isinstance(draft, str) and not _are_ids(draft):
            raise TracemarkError(
                f"{place}: draft {number} must be one text, or a list of token ids from 0; found {draft!r:.40}"
            )
    while len(drafts) > 1 and not drafts[-1]:
        drafts.pop()
    return drafts


def _plain(draft: Any) -> Any:
    """transformers' streamer is given a tensor, with a batch of one."""
    draft = draft.tolist() if hasattr(draft, "tolist") else draft
    return draft[0] if isinstance(draft, list) and len(draft) == 1 and isinstance(draft[0], list) else draft


def _are_ids(draft: Any) -> bool:
    if not isinstance(draft, list | tuple):
        return False
    return all(each is None or (type(each) is int and 0 <= each <= LARGEST_ID) for each in draft)


def _ids(draft: list[int | None], mask: Any) -> list[int | None]:
    return [None if each == mask else each for each in draft]


def _words(draft: str, mask: Any) -> list[str | None]:
    words: list[str | None] = []
    for piece in re.split(USUAL_MASKS if mask is None else re.escape(mask), draft):
        words += WORD.findall(piece if piece.isascii() else spaced_out(unicodedata.normalize("NFC", piece)))
        words.append(None)
    return words[:-1]
