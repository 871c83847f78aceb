"""The part of a model's text that is its reply."""

import re
from collections.abc import Callable

from tracemark.bench.data.padding import without_padding

END_TOKEN = re.compile(
    r"<\|(?:endoftext|end_of_text|eot_id|eom_id|im_end|role_end|end|eos|return)\|>"
    r"|<｜end▁of▁sentence｜>|</s>|<eos>|<end_of_turn>|<turn\|>|\[SEP\]"
)
QUESTION = re.compile(
    r"""
    ^[ \t\#*_]{0,12} (?: (?:new|next|another|follow-up)[ ] )? (?: (?:question|problem|exercise) (?:[ ]\d+)? | Q )
    [*_]{0,2} (?: : | [ ]*$ ) [\s*_]*
    (?: (?! \banswer(?:[ ]is|:) | \bA: | \\boxed ) [^?\n] )*  # what it asks
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def reply(text: str) -> str:
    """The text up to its first spelt-out end token, less any thinking that an answer follows or that never ends."""
    text = without_padding(END_TOKEN.split(text, maxsplit=1)[0]).replace("\r\n", "\n")
    after_thinking = text.rpartition("</think>")[2]
    if not after_thinking.strip():
        return text
    before, _, thinking = after_thinking.partition("<think>")
    return after_thinking if "<answer>" in thinking else before


def first_reply(text: str, has_answer: Callable[[str], bool]) -> str:
    """The reply, less a question that the model restates before it answers, and those that it poses afterwards."""
    parts = QUESTION.split(reply(text))
    if len(parts) == 1:
        return parts[0]
    return next(filter(has_answer, parts), "".join(parts))
