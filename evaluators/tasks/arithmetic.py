"""Numbers and arithmetic as they are written in prose, Markdown and LaTeX. Values are exact."""

import ast
import operator
import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction

NUMBER = r"(?:\d+(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][+-]?\d\d?(?!\d))?"
LONGEST = 200  # characters of an expression; longer ones have no value
HIGHEST_POWER = 30
DEEPEST = 3  # fractions within fractions
SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}

_GROUP = r" ?(?:\{ ?([^{}]{1,99}?) ?\}|(\d))"  # an argument of a LaTeX command
_SEPARATOR = r"(?:\{,\}|,? ?\\[,!;: ] ?|[ ~'\u00a0\u2009\u202f])"  # of thousands, beside the comma
_THOUSANDS = re.compile(rf"(?<![\d.])\d{{1,3}}(?:,\d{{3,}}|{_SEPARATOR}\d{{3}}(?!\d))+")
_FRACTION = re.compile(rf"\\[dtc]?frac{_GROUP}{_GROUP}")
_MIXED = re.compile(r"(?<![\d./])(\d{1,9}) (\d{1,9})/([1-9]\d{0,8})")
_SCALED = re.compile(rf"(?<![\d.])(\d{{1,9}}(?:\.\d{{1,9}})?) *({'|'.join(SCALES)})\b", re.IGNORECASE)
_STYLES = re.compile(
    r"\\(?:text)?color\{\w+\}"
    r"|\\(?:text[a-z]{0,6}|math[a-z]{2,4}|mbox|boldsymbol|left|right|displaystyle|quad|boxed|fbox)(?![a-z])"
)
_SPELLINGS = (
    (r"\\?[$€£¥₹]|\\[()\[\]!]|\*\*|`|\\(?:pounds|euro)\b", ""),
    (r"(?<![\w*)])\*([^\s*](?:[^*\n]{0,80}[^\s*])?)\*(?![\w*(])", r"\1"),  # italics
    (r"\\[,;: ]|[~\u00a0\u2009\u202f]", " "),
    (r"\^\{?\\circ\}?|\\?%|°", " "),
    (r"(?<=[A-Za-z}])(?<!\d\})(?:\^\{?[23]\}?|[²³])", ""),  # of a unit, such as cm^2
    (r"[−–]", "-"),
    (r"(?<=\d )minus\b", "-"),
    (r"\b(?:[Nn]egative|[Mm]inus)[ {}]+(?=\.?\d)", "-"),
    (r"(?<!\d)!=|\\not ?=|\\neq?(?![a-z])", "≠"),
    (r"<=|\\leq?(?![a-z])", "≤"),
    (r">=|\\geq?(?![a-z])", "≥"),
    (r"\\times|\\cdot|[×·]", "*"),
    (r"\\div|÷", "/"),
    (r"\\approx|≈", "="),
    (r"²", "^2"),
    (r"³", "^3"),
    (r"\^\{(-?\d+)\}", r"^\1"),
    (r"(?<=\d):00\b", ""),  # a whole hour
)


def plain(text: str) -> str:
    """The text with its numbers in plain digits and operators: `\\$1{,}250` is `1250`, and `\\frac{7}{2}` is `7/2`."""
    text = re.sub(r"[¼-¾⅐-⅞]", lambda found: " " + unicodedata.normalize("NFKC", found[0]).replace("⁄", "/"), text)
    text = _THOUSANDS.sub(lambda found: re.sub(r"\D", "", found[0]), text)
    text = _STYLES.sub("", text)
    for spelling, meaning in _SPELLINGS:
        text = re.sub(spelling, meaning, text)
    for _ in range(DEEPEST):
        text = _FRACTION.sub(_quotient, text)
    text = re.sub(r"[ \t]+", " ", re.sub(r"[{}]", " ", text))
    text = _MIXED.sub(lambda found: str(int(found[1]) + Fraction(int(found[2]), int(found[3]))), text)
    return _SCALED.sub(lambda found: str(Fraction(found[1]) * SCALES[found[2].lower()]), text)


def _quotient(found: re.Match[str]) -> str:
    parts = found[1] or found[2], found[3] or found[4]
    top, bottom = (part if re.fullmatch(f"-?{NUMBER}", part) else f"({part})" for part in parts)
    is_mixed = found.string[found.start() - 1 : found.start()].isdigit()
    return f" {top}/{bottom}" if is_mixed else f"{top}/{bottom}"


def value(expression: str) -> Fraction | None:
    """The value of plain numbers joined by + - * / ^ and brackets; None for anything else."""
    if len(expression) > LONGEST or not re.fullmatch(rf"(?:(?>{NUMBER})|[-+*/^() ])+", expression):
        return None
    numbers = iter(map(Fraction, re.findall(NUMBER, expression)))
    skeleton = re.sub(NUMBER, " number ", expression).replace("^", "**")
    try:
        return _evaluated(ast.parse(skeleton.strip(), mode="eval").body, numbers)
    except (SyntaxError, ArithmeticError):
        return None


def _evaluated(node: ast.expr, numbers: Iterator[Fraction]) -> Fraction:
    match node:
        case ast.Name():
            return next(numbers)
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluated(operand, numbers)
        case ast.UnaryOp(ast.UAdd(), operand):
            return _evaluated(operand, numbers)
        case ast.BinOp(ast.Name() as left, ast.Pow(), right):
            base, power = _evaluated(left, numbers), _evaluated(right, numbers)
            if power.denominator == 1 and abs(power) <= HIGHEST_POWER:
                return base**power.numerator
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)](_evaluated(left, numbers), _evaluated(right, numbers))
    raise ArithmeticError("not a rational number")
