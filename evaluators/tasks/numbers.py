"""The number that an answer gives. It is read without knowing the right one."""

import re
from fractions import Fraction

from tracemark.bench.words import spaced_out
from tracemark.evaluators.tasks.arithmetic import NUMBER, plain, value
from tracemark.evaluators.tasks.replies import first_reply

REACH = 400  # characters before or after a statement that can bear on it
FULL_WIDTH = str.maketrans("０１２３４５６７８９．－：", "0123456789.-:")
MARKER = re.compile(
    r"(?P<box>(?:boxed|\\fbox) ?\{)|(?P<tag><answer>)"
    r"|(?P<phrase>\banswer (?:to (?:the|this|your) \w+ )?(?:is|would be|should be)\b|\\boxed (?=\d))"
    r"|(?P<label>\banswer[* ]{0,3}[:=]|^[#* ]{0,9}(?:final )?answer[* ]*$|####)"
    r"""|answer["']: ?(?P<field>"[^"\n]*"|(?:[^,}\n]|,\d)*)""",  # of JSON
    re.IGNORECASE | re.MULTILINE,
)
BULLET = re.compile(r"^[ \t]*[-+*•] +", re.MULTILINE)
SETTING_OUT = re.compile(r"^(?:•(?!.*=)|[#* ]*Step \d+\b(?!.*\d)|#).*", re.MULTILINE)  # the givens, or a heading
WITHDRAWN = re.compile(  # what follows a marker, if the model at once doubts its result or takes it back
    r"""
    [\s:]*+ (?: [^\n.?!] | \.\d ){1,40}?  # the result
    (?: (?<=\d) [*$}]* (?:[ ]\w+)? \? (?![ ]yes)
      | [.!,\n] [\s*]* (?: (?:but|wait|hmm|actually|oh) \W{1,3} )*
        (?: no[,.!] | that(?:'s|[ ]is)[ ](?:wrong|incorrect|not[ ]right) | I[ ]made[ ]an?[ ](?:mistake|error) )
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
CIRCUMSTANCE = re.compile(  # "from 9 eggs"
    r"\b(?:the|all|from|for|in|after|over|during|with|on|per|every) \d[\d.,]*(?= [a-z])", re.IGNORECASE
)
SMALL_NUMBERS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty",
)  # fmt: skip

# The patterns below read `plain` text.
OPENING = re.compile(r"[\s:*_\"•]*(?:(?:therefore|thus|then|about|approximately|exactly|simply|just)\b,? ?)*", re.I)
QUANTITY = re.compile(rf"(?P<amount>[-+( ]*{NUMBER}(?:[ )]*[-+*/^][-( ]*{NUMBER})*(?: ?\))*)(?P<rest>.*)", re.DOTALL)
NOT_A_UNIT = re.compile(r"[xyznkKi]\b|:\d| ?(?:[\\π√^+*<>≤≥≠]|\([^A-Za-z]|pi\b|[-/] ?$|or (?:more|less|fewer)\b)")
WORDS_BEFORE = re.compile(r"[A-Za-z][A-Za-z .,']*(?::| is\b| (?=-?\.?\d))")
ALTERING = re.compile(  # words after which a number is not the result
    r"n't|\b(?:not|or|than|least|most|over|under|above|below|up to"
    r"|half|third|quarter|twice|times|plus|root|sqrt|log)\b",
    re.IGNORECASE,
)
BARE_LIST = re.compile(r"[\s:]*(?:• -?[\d.]+(?: \w+)? ?(?:\n|$)){2}")
RANGE = re.compile(r"\d+-\d+")
CLAUSE_END = re.compile(r"[.,;](?:\s|$)|\n|(?<=\w) \(| (?:because|since|as|which|so|if|when)\b")
ANOTHER = re.compile(  # what follows a number, and makes it one of several
    r"(?: ?[A-Za-z]+){0,2}?[,.]? \(?or (?:maybe |perhaps |possibly )?-?\d|, ?-?[\d.]+ ?(?:[,.\n]|$)"
    r"| to -?\d|(?: ?[A-Za-z]+)? and -?\d| ?(?:hours?|minutes?|feet|foot|dollars?),? \d"
)
LONE_NUMBER = re.compile(rf"(?:(?<![\w)])-)?{NUMBER}(?:/{NUMBER})?")
DENIED = re.compile(r"(?:\bnot|n't|\binstead of|\brather than) $")
ASIDE = re.compile(r"(?<=[\w.]) \([^()]*\)(?! ?[-+*/=^])")
NO_RESULT_BEFORE = re.compile(r"(?:\d[ )]*[+*^]|\d ?-|\\sqrt|√|\d:|\w [<>]|[≤≥≠]) ?$")
NO_RESULT_AFTER = re.compile(r" ?(?:[-+*/=^] ?$|\\pi|π)")
ALTERNATIVE = re.compile(r"\d(?: [A-Za-z]+)?,?(?: or| maybe| perhaps| possibly)+ $|(?:\d|\bbetween \S+ \w+) and $")
CHANGE = re.compile(r"\b(?:round|increas|decreas|reduc|ris|rose|gr[eo]w|f[ae]ll|drop|goes|went|chang)", re.IGNORECASE)
TWO_UNITS = re.compile(  # "2 hours 30 minutes", with # for the second number
    r"\d ?(?:h(?:ours?|rs?)?#m(?:in|\b)|min\w*#sec|(?:feet|foot|ft)#in(?:ch|\b)|dollars?#cent"
    r"|(?:pounds?|lbs?)#o(?:unce|z)|years?#month|weeks?#day|days?#hour)"
)


def final_number(text: str) -> Fraction | None:
    """The last result that is stated as the answer, or else the last number. None if that is not one number."""
    text = BULLET.sub("• ", spaced_out(first_reply(text, _has_answer).translate(FULL_WIDTH)))
    markers = list(MARKER.finditer(text))
    for marker in reversed(markers):
        after = text[marker.end() : marker.end() + REACH]
        if withdrawal := WITHDRAWN.match(after):
            return _last(text[marker.end() + withdrawal.end() :])
        if marker["field"]:
            return _in_tag(marker["field"].strip("\"'"))
        if marker["box"]:
            content, rest = _boxed(after)
            if not _is_blank(content):
                before = text[max(marker.start() - REACH, 0) : marker.start()]
                result = _in_box(content)
                return result if all(rival == result for rival in _rivals(before, rest)) else None
        elif marker["tag"]:
            if not _is_blank(after.partition("</answer")[0]):
                return _in_tag(text[marker.end() :].partition("</answer")[0])
        elif BARE_LIST.match(plain(after)):
            return None
        elif not _is_a_list(after) and _states_a_result(statement := _opened(after), alone=bool(marker["label"])):
            return _leading(statement)
    conclusion = _conclusion(text, markers[-1]) if markers else None
    return _last(conclusion or text)


def _has_answer(text: str) -> bool:
    """Whether it has a marked result, or any number that does more than set the problem out."""
    text = BULLET.sub("• ", text)
    openings = (_opened(text[marker.end() : marker.end() + REACH]) for marker in MARKER.finditer(text))
    if any(_states_a_result(opening, alone=True) for opening in openings):
        return True
    return bool(re.search(r"\d|boxed", SETTING_OUT.sub("", text)))


def _is_a_list(text: str) -> bool:
    return bool(re.match(r"[\s:*]*•.*\n+•.*\d", text))


def _conclusion(text: str, marker: re.Match[str]) -> str | None:
    """The one sentence that is given as the answer, less its circumstances. None if a whole solution follows."""
    sentence, _, rest = text[marker.end() :].lstrip("*:").lstrip().partition("\n")
    is_final = "final answer" in text[max(marker.start() - len("final "), 0) : marker.end()].lower()
    if "answer" not in marker[0].lower() or re.search(r"[.:] .*\d", sentence):
        return None
    if re.search(r"\d", rest) and (not is_final or sentence.startswith("•") or "=" in sentence):
        return None
    shorter = CIRCUMSTANCE.sub("", sentence)
    return next((each for each in (shorter, sentence) if re.search(r"\d", each)), None)


def _boxed(text: str) -> tuple[str, str]:
    """What a box holds, and what follows it. One that is never closed ends with its line."""
    text, depth = text.partition("</answer")[0].lstrip(), 1
    for place, character in enumerate(text):
        depth += {"{": 1, "}": -1}.get(character, 0)
        if not depth:
            return text[:place], text[place + 1 :]
    return text.partition("\n")[0].removesuffix(">"), ""


def _is_blank(content: str) -> bool:
    """Models leave placeholders, such as `\\boxed{...}`."""
    return plain(content).strip(" \n.…?").lower() in ("", "answer", "<answer>", "your answer", "your answer here")


def _opened(text: str) -> str:
    text = plain(text.partition("</answer")[0])
    opening = OPENING.match(text)
    return text[opening.end() :] if opening else text


def _states_a_result(statement: str, alone: bool) -> bool:
    """`####` also opens a heading, and `Answer:` a whole solution. So their number must be `alone` on its line."""
    line = statement.partition("\n")[0]
    if _spelt_out(line) is not None:
        return True
    if not re.match(rf"(?:[A-Za-z] ?= ?)?[-+( ]*{NUMBER}", line):
        return False
    if not alone:
        return not re.match(r"[\d./ ]+ of \d", line)  # "1/2 of 36" is working
    if re.search(r"^\d+[.):] \w|[.:] .*\d", line):  # a numbered step, or several sentences
        return False
    is_working = re.search(r"=|\d [A-Za-z]+ (?!or |to |and )[^(]*\d", line)
    more_follows = re.search(r"\d", statement[len(line) :])
    return not (is_working and more_follows)


def _spelt_out(text: str) -> Fraction | None:
    word = text.strip(" \n.").lower()
    return Fraction(SMALL_NUMBERS.index(word)) if word in SMALL_NUMBERS else None


def _in_box(content: str) -> Fraction | None:
    """A box holds one quantity, or words or an equation that lead up to one."""
    result = plain(content).rpartition("=")[2].strip()
    words = WORDS_BEFORE.match(result)
    if words and not ALTERING.search(words[0].rpartition(" is ")[2]):
        result = result[words.end() :].strip()
    found = QUANTITY.fullmatch(result)
    if found and re.search(r"\d|^!", found["rest"]):
        return None
    return _quantity(result)


def _rivals(before: str, after: str) -> list[Fraction | None]:
    """What is offered beside a box: a number joined to it by "or", or another box in one list with it."""
    before = before.removesuffix("\\")
    joined = re.search(rf"({LONE_NUMBER.pattern})(?: [A-Za-z]+)? ?,? or ?$", plain(before))
    following = re.match(rf"(?: ?[A-Za-z]+)? ?,? or ({LONE_NUMBER.pattern})", plain(after))
    rivals = [value(found[1]) for found in (joined, following) if found]
    _, box, inside = before.rpartition("boxed{")
    content, between = _boxed(inside)
    if box and plain(between).strip(" ") in (",", "and", ", and"):
        rivals.append(_in_box(content))
    return rivals


def _in_tag(content: str) -> Fraction | None:
    statement = _opened(content).strip()
    if "\n" not in statement and _states_a_result(statement, alone=False):
        return _leading(statement)
    return _leading(statement) if _states_a_result(statement, alone=True) else _last(content)


def _leading(statement: str) -> Fraction | None:
    """The quantity that opens a sentence, or the end of the equation that does."""
    clause = CLAUSE_END.split(statement, maxsplit=1)[0]
    start = clause.rfind("=") + 1
    found = QUANTITY.match(statement[start:])
    if found and ANOTHER.match(found["rest"]):
        return None
    return _quantity(clause[start:].strip())


def _quantity(text: str) -> Fraction | None:
    """An amount, with or without its unit."""
    found = QUANTITY.fullmatch(text)
    if not found:
        return _spelt_out(text)
    if NOT_A_UNIT.match(found["rest"]) or RANGE.fullmatch(found["amount"]):
        return None
    return value(found["amount"])


def _last(text: str) -> Fraction | None:
    """On the last line that has a number: the only one in bold, or else the last not denied or in an aside."""
    line = next((line for line in reversed(text.split("\n")) if LONE_NUMBER.search(plain(line))), "")
    bold = [plain(span).strip() for span in line.split("**")[1::2] if re.search(r"\d", span)]
    if len(bold) == 1 and _states_a_result(bold[0], alone=True) and "=" not in line.rpartition("**")[2]:
        return _leading(bold[0])
    line = plain(line)
    if LONE_NUMBER.search(without_asides := ASIDE.sub("", line)):
        line = without_asides
    for found in reversed(list(LONE_NUMBER.finditer(line))):
        before, after = line[max(found.start() - REACH, 0) : found.start()], line[found.end() : found.end() + REACH]
        if DENIED.search(before):
            continue
        is_operand = NO_RESULT_BEFORE.search(before) or NO_RESULT_AFTER.match(after)
        return None if is_operand or _is_one_of_several(before, after) else value(found[0])
    return None


def _is_one_of_several(before: str, after: str) -> bool:
    """Whether the number between these texts ends a range, a list, or an amount in two units."""
    ends_range = re.search(r"\d(?: [A-Za-z]+)? to $", before) and not CHANGE.search(before)
    ends_list = re.search(r"\d, ?$", before) and not re.match(r" [A-Za-z]", after)
    units = re.sub(r",? (?:and )?$", "", before) + "#" + after.lstrip()
    return bool(ends_range or ends_list or ALTERNATIVE.search(before) or TWO_UNITS.search(units))
