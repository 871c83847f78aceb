"""The part of a model's text that is its reply."""

import re

from bench.data.padding import without_padding

END_TOKEN = re.compile(
    r"<\|(?:endoftext|end_of_text|eot_id|eom_id|im_end|role_end|end|eos|return)\|>"
    r"|<｜end▁of▁sentence｜>|</s>|<eos>|<end_of_turn>|<turn\|>|\[SEP\]"
)
NEXT_QUESTION = re.compile(r"\n[ \t]*(?:Question|Q):")


def reply(text: str) -> str:
    """The text up to its first spelt-out end token, less any thinking that an answer follows."""
    text = without_padding(END_TOKEN.split(text, maxsplit=1)[0]).replace("\r\n", "\n")
    after_thinking = text.rpartition("</think>")[2]
    return after_thinking if after_thinking.strip() else text


def first_reply(text: str) -> str:
    """The reply, up to any question that the model goes on to pose itself."""
    return NEXT_QUESTION.split(reply(text), maxsplit=1)[0]
