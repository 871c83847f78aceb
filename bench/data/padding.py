"""Padding and end tokens, which saved answers often keep. They are no evidence of anything.

They go from both ends of a text, and from its middle where several stand together. A single one in the middle stays,
as a text may mention it: taking it out would shift the later tokens, and so hide a watermark that goes by position.
"""

import re
from collections.abc import Container, Sequence
from functools import lru_cache
from itertools import groupby

SPELLINGS = re.compile(
    r"""
    <[|\uff5c] [^\s<>|\uff5c]{1,64} [|\uff5c]>  # GPT-2, Llama 3, Qwen, Phi, LLaDA, Dream; with wide bars, DeepSeek
    | \[\| \w{1,32} \|\]  # EXAONE
    | \[ (?: PAD | SEP | CLS | UNK | g?MASK | EOS | BOS ) \]  # BERT, GLM
    | </?s>  # Llama 2, Mistral, RoBERTa, T5
    | <turn\|> | <seed:(?: eos | bos | pad )>  # Gemma 4, Seed
    | <(?i: (?: pad | eos | bos | eot | eod | eop | sep | cls | unk | mask ) (?: _token )? )>
    | <(?i: (?: start | end )_of_turn )>
    """,
    re.VERBOSE,
)
CUT_OFF = re.compile(r"<[|\uff5c]?\w*\|?|\[[A-Z]*")  # the start of one, where a saved text was cut to a length
STRAY = 3  # characters: a diffusion model may unmask a last scrap of its answer among the end tokens
IGNORED_ID = -100  # transformers pads labels with it


def without_padding(text: str, own: tuple[str, ...] = ()) -> str:
    """`own` are a tokenizer's special tokens, as spelt. Those of common model families are known without it."""
    return "".join(text[start:stop] for start, stop in kept_parts(text, own))


def kept_parts(text: str, own: tuple[str, ...] = ()) -> list[tuple[int, int]]:
    """The [start, stop) of each part of the text that is not padding."""
    one, run = _patterns(own)
    runs = [(found.start(), found.end(), not one.fullmatch(found[0])) for found in run.finditer(text)]
    if not runs:
        return [(0, len(text))]
    start, stop = 0, len(text)
    if not text[: runs[0][0]].strip():
        start = runs.pop(0)[1]
    while runs:
        begins, ends, is_several = runs[-1]
        among_padding = is_several or stop < len(text)
        after = text[ends:stop].strip()
        is_scrap = len(after) <= STRAY or CUT_OFF.fullmatch(after)
        if after and not (among_padding and is_scrap):
            break
        stop = begins
        runs.pop()
    parts = []
    for begins, ends, is_several in runs:
        if is_several:
            parts.append((start, begins))
            start = ends
    if stop < len(text) and text[start:stop].endswith(" "):
        stop -= 1  # some tokenizers put a space before each token
    return [*parts, (start, stop)]


def ids_without_padding(ids: Sequence[int], special: Container[int]) -> list[int]:
    """Likewise, for token ids."""
    runs = [(is_padding, list(run)) for is_padding, run in groupby(ids, lambda i: i in special or i == IGNORED_ID)]
    kept = []
    for place, (is_padding, run) in enumerate(runs):
        is_mention = len(run) == 1 and run[0] != IGNORED_ID and 0 < place < len(runs) - 1
        if not is_padding or is_mention:
            kept += run
    return kept


@lru_cache(maxsize=8)
def _patterns(own: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For one such token, and for a run of them."""
    others = sorted((each for each in own if each.strip() and not SPELLINGS.fullmatch(each)), key=len, reverse=True)
    one = "|".join([SPELLINGS.pattern, *map(re.escape, others)])
    return re.compile(one, re.VERBOSE), re.compile(rf"(?:{one})(?:\s*+(?:{one}))*+", re.VERBOSE)
