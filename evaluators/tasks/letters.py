"""The option that an answer to a multiple-choice question chooses. It is read without knowing the right one."""

import re

from tracemark.bench.words import spaced_out
from tracemark.evaluators.tasks.replies import first_reply

BEFORE, AFTER = 60, 200  # characters around a letter that can bear on it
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
NAMED = re.compile(r"\b(?:option|choice) $", re.IGNORECASE)
DENIED = re.compile(rf"(?:\bnot|n't|\b(?:wrong|incorrect) (?:answer|option|choice) is){_OPTION}", re.IGNORECASE)
LISTED = re.compile(r"\b[A-D]\W{0,3}(?:,| or| and| nor)\W{0,4}(?:option |choice |boxed\{)?$")

# What comes after it
IN_A_PHRASE = re.compile(r" (?!(?:is|was|seems|would|because|since|which|as|or|and)\b)[a-z]")  # "B cells", "a prime"
IN_A_NAME = re.compile(r" (?:cells?|lymphocytes?|vitamins?|major|minor|flat|sharp)\b")
LINKING = re.compile(  # words that never follow the article "A"
    r" (?:based|due|given (?:the|that|its?|this)|according|considering|owing|here|for|from|by|in|on|with|per|if|but|so"
    r"|then|too|therefore|though|although)\b"
)
CONFIRMED = re.compile(
    r"\W{0,3}is (?:the )?(?:correct|right|best|answer)\b| (?:best|correctly|(?:most )?accurately) [a-z]+[^\Ws]s\b"
)
REJECTED = re.compile(
    r"\W{0,3}(?:is|was|seems) (?:incorrect|wrong|false|not\b)|\W{0,3}isn't"
    r"| (?:fails|contradicts|incorrectly|wrongly|cannot|does not|\w+n't)\b"
)
HEDGED = re.compile(
    r"[^\w\n]{0,3}(?:(?:or|and)(?: maybe| possibly| perhaps)?|[,/&])[^\w\n]{0,3}(?:option |boxed\{)?[A-D]\b"
    r"(?! (?:is|are) (?:incorrect|wrong|not)|,? (?:and|or) [A-D] are (?:incorrect|wrong|not))"
)
HEDGED_IN_FULL = re.compile(  # with each option's text: "B) 4 or C) 5", "A) 3 B) 4 C) 5"
    r"(?P<mark>[.):] | \(| - )(?:(?!\b[A-D]\b|\. ).)+ or (?:maybe |possibly |perhaps )?(?:[Oo]ption )?\(?[A-D](?P=mark)"
    r"|(?P<sign>[.):] ).+? \(?B(?P=sign).+? \(?C(?P=sign)"
)
_ITEM = r"\W{0,4}(?:(?i:option|choice) \(?)?"
ALL_OPTIONS = re.compile(rf"^{_ITEM}A[.):].*\n+{_ITEM}B[.):].*(?:\n+{_ITEM}[CD][.):].*)*", re.MULTILINE)


def chosen_letter(text: str) -> str | None:
    """The last letter that is stated as the answer; else the one that opens it; else the only one that it puts forward.

    None if it offers several.
    """
    offered = _offered(first_reply(text, has_answer=lambda part: bool(_offered(part))))
    return offered.pop() if len(offered) == 1 else None


def _offered(text: str) -> set[str | None]:
    """The letters that are put forward most firmly. None stands for a hedge."""
    text = LABEL.sub("", STYLING.sub("", spaced_out(text))).strip()
    text = ALL_OPTIONS.sub(_without_bare_list, text)
    if re.fullmatch(r"[A-D\s]+", text) and len(set(text.split())) > 1:
        return {None}
    stated, confirmed, opening, mentioned, discussed = (list[str | None]() for _ in range(5))
    for found in LETTER.finditer(text):
        before, after = text[max(found.start() - BEFORE, 0) : found.start()], text[found.end() : found.end() + AFTER]
        if DENIED.search(before) or REJECTED.match(after):
            continue
        is_hedged = HEDGED.match(after) or HEDGED_IN_FULL.match(after) or LISTED.search(before)
        letter = None if is_hedged else found[0].upper()
        if _is_a_word(found[0], before, after):
            if found[0] in "ABCD" and NAMED.search(before):  # "Option B describes it"
                discussed.append(letter)
        elif STATED.search(before):
            stated.append(letter)
        elif re.fullmatch(_OPTION, before, re.IGNORECASE) and found[0] in "ABCDabcd":
            opening.append(letter)
        elif found[0] in "ABCD" and (INTRODUCED.search(before) or letter is None):
            kind = confirmed if CONFIRMED.match(after) else mentioned
            kind.append(letter)
    return set(stated[-1:] or confirmed or opening or mentioned or discussed)


def _is_a_word(letter: str, before: str, after: str) -> bool:
    if letter.islower():
        return not re.match(r" ?(?:[.,)\]}<\n]|$)", after)
    if CONFIRMED.match(after):
        return False
    if STATED.search(before) and LINKING.match(after):
        return False
    if letter != "A" and STATED.search(before.rpartition("\n")[2]):
        return bool(IN_A_NAME.match(after))
    is_article = letter == "A" and re.match(r" [A-Z][a-z]", after)
    return bool(is_article or IN_A_PHRASE.match(after))


def _without_bare_list(options: re.Match[str]) -> str:
    """To repeat the options is to choose none, unless one is called right."""
    lines = options[0].split("\n")
    return "\n".join(line for line in lines if re.search(r"\b(?<!not )correct\b|answer is|boxed", line, re.IGNORECASE))
