"""The option that an answer to a multiple-choice question chooses. It is read without knowing the right one."""

import re

from bench.words import spaced_out
from evaluators.tasks.replies import first_reply

REACH = 60  # characters before or after a letter that can bear on it
STYLING = re.compile(r"\\(?:text[a-z]{0,2}|math[a-z]{2})\b|\\[()\[\]]|[*_`$\"]")
LABEL = re.compile(r"^ *A ?[:：](?=\W{0,9}[A-D]\b(?! [a-z]))", re.MULTILINE)  # the A of "Q: … A: C" is no choice
LETTER = re.compile(r"(?<![\w'’.°/+-])[A-Ha-d](?![\w'’+#-]|\.\w)")

# What comes before a letter
_OPTION = r"\W*(?:(?:option|choice|letter)\W*)?$"
STATED = re.compile(
    r"(?:boxed\{|<answer>|(?:answer|option|choice)(?: ?[:：]|(?: to [\w ]{1,30})? (?:is|(?:would|should|must) be)\b)"
    rf"(?:\W*(?:therefore|thus|clearly|probably|most likely)\b)?){_OPTION}",
    re.IGNORECASE,
)
INTRODUCED = re.compile(
    r"(?:^|[^\w ]|[^\x00-\x7f]|\b(?:answer|option|choice|is|it's|be|so|thus|therefore|hence|but|think|choose|pick"
    r"|select|say|with)) *$",
    re.IGNORECASE,
)
DENIED = re.compile(rf"(?:\bnot|n't|\b(?:wrong|incorrect) (?:answer|option|choice) is){_OPTION}", re.IGNORECASE)
LISTED = re.compile(r"\b[A-D]\W{0,3}(?:,| or| and| nor)\W{0,4}(?:option |choice |boxed\{)?$")

# What comes after it
IN_A_PHRASE = re.compile(r" (?!(?:is|was|seems|would|because|since|which|as|or|and)\b)[a-z]")  # "B cells", "a prime"
CONFIRMED = re.compile(r"\W{0,3}is (?:the )?(?:correct|right|best|answer)\b")
REJECTED = re.compile(r"\W{0,3}(?:is|was|seems) (?:incorrect|wrong|false|not\b)|\W{0,3}isn't")
HEDGED = re.compile(
    r"[^\w\n]{0,3}(?:(?:or|and)(?: maybe| possibly| perhaps)?|[,/&])[^\w\n]{0,3}(?:option |boxed\{)?[A-D]\b"
    r"(?! (?:is|are) (?:incorrect|wrong|not)|,? (?:and|or) [A-D] are (?:incorrect|wrong|not))"
)
ALL_OPTIONS = re.compile(r"^\W{0,4}A[.):].*\n+\W{0,4}B[.):].*(?:\n+\W{0,4}[CD][.):].*)*", re.MULTILINE)


def chosen_letter(text: str) -> str | None:
    """The last letter that is stated as the answer; else the one that opens it; else the only one that it puts forward.

    None if it offers several.
    """
    text = LABEL.sub("", STYLING.sub("", spaced_out(first_reply(text)))).strip()
    text = ALL_OPTIONS.sub(_without_bare_list, text)
    if re.fullmatch(r"[A-D\s]+", text) and len(set(text.split())) > 1:
        return None
    stated, confirmed, opening, mentioned = (list[str | None]() for _ in range(4))
    for found in LETTER.finditer(text):
        before, after = text[max(found.start() - REACH, 0) : found.start()], text[found.end() : found.end() + REACH]
        if _is_a_word(found[0], after) or DENIED.search(before) or REJECTED.match(after):
            continue
        letter = None if HEDGED.match(after) or LISTED.search(before) else found[0].upper()
        if STATED.search(before):
            stated.append(letter)
        elif re.fullmatch(_OPTION, before, re.IGNORECASE) and found[0] in "ABCDabcd":
            opening.append(letter)
        elif found[0] in "ABCD" and (INTRODUCED.search(before) or letter is None):
            (confirmed if CONFIRMED.match(after) else mentioned).append(letter)
    offered = set(stated[-1:] or confirmed or opening or mentioned)
    return offered.pop() if len(offered) == 1 else None


def _is_a_word(letter: str, after: str) -> bool:
    if letter.islower():
        return not re.match(r" ?(?:[.,)\]}<\n]|$)", after)
    is_article = letter == "A" and re.match(r" [A-Z][a-z]", after)
    return bool(is_article or IN_A_PHRASE.match(after))


def _without_bare_list(options: re.Match[str]) -> str:
    """To repeat the options is to choose none, unless one is called right."""
    lines = options[0].split("\n")
    return "\n".join(line for line in lines if re.search(r"\b(?<!not )correct\b", line, re.IGNORECASE))
