"""What a word is, and a sentence. In a script without spaces, such as Chinese or Thai, each character is a word."""

import regex

_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Tibetan}\p{Yi}\p{Line_Break=Complex_Context}"
_THEIR_PUNCTUATION = "\u3001-\u303f\u30fb\u30fc\uff01-\uff65"
_UNSPACED = regex.compile(rf"(?=[{_SCRIPTS}{_THEIR_PUNCTUATION}])\X")  # a character with its marks
_WORD = regex.compile(rf"\s*(?:{_UNSPACED.pattern}|[^\s{_SCRIPTS}{_THEIR_PUNCTUATION}]+)")
_CLOSERS = r"""[\p{Close_Punctuation}\p{Final_Punctuation}"']*+"""
_STOP = rf"\p{{Sentence_Terminal}}{_CLOSERS}(?=\s)|[\u3002\uff01\uff1f]++{_CLOSERS}"
_SENTENCE = regex.compile(rf"((?=\S).*?(?:{_STOP}|\S(?=[^\S\n]*+(?:\n|\Z))))")


def words(text: str) -> list[str]:
    """Each with the whitespace before it."""
    return _WORD.findall(text)


def sentences(text: str) -> list[str]:
    """Whitespace and sentences by turns, whitespace first. A line break ends one, and so does an abbreviation."""
    return _SENTENCE.split(text)


def is_unspaced(text: str) -> bool:
    """Whether it starts in such a script."""
    return bool(_UNSPACED.match(text))


def after_a_word(text: str) -> str:
    """With a space in front, unless it has one or its script needs none."""
    return text if text[:1].isspace() or is_unspaced(text) else f" {text}"


def spaced_out(text: str) -> str:
    """With spaces around such characters, for patterns that look for the edges of words."""
    return _UNSPACED.sub(r" \g<0> ", text)
