"""Any text as pdflatex can set it with no further package, and how wide it will be."""

import re
import unicodedata
from functools import cache

PIECE = re.compile(r".{1,12}$|.{1,11}[-_=/+.\]]|.{1,12}")  # a longer word may break, best after punctuation
MATHS = {"−": "-", "×": r"\times", "≈": r"\approx", "†": r"\dagger", "∞": r"\infty", "±": r"\pm", "<": "<", ">": ">"}
MATHS |= {"|": "|", "≤": r"\leq", "≥": r"\geq", "→": r"\to", "⟨": r"\langle", "⟩": r"\rangle", "·": r"\cdot"}
MATHS |= {"~": r"\sim", "\\": r"\backslash", "{": r"\{", "}": r"\}", "µ": r"\mu", "ς": r"\varsigma"}
GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
MATHS |= dict(zip("αβγδεζηθικλμνξπρστυφχψω", (f"\\{name}" for name in f"{GREEK} omega".split()), strict=True))
MATHS |= {char: "\\" + MATHS[char.lower()][1:].capitalize() for char in "ΓΔΘΛΞΠΣΥΦΨΩ"}
LETTERS = {"ß": "ss", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ı": "i"}
SPELLINGS = {
    **{char: f"\\{char}" for char in "&%#_"},
    **{char: f"${{{command}}}$" for char, command in MATHS.items()},
    **{char: f"\\{command}{{}}" for char, command in LETTERS.items()},
    **{"$": r"$\$$", "^": r"\^{}", "`": r"\`{}", "–": "{--}", "—": "{---}", "…": "..."},
    **{"\u2018": "{`}", "\u2019": "'", "“": "{``}", "”": "''"},
}
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
WIDTHS = {" ,.:;![]il'": 2.9, "()-fjrst_": 3.8, "0123456789acegovxyz": 4.5, "bdhknpqu": 4.8, "mw": 7.1, "MW—…∞ÆŒ→": 9}
"""Points in Computer Modern at 8 pt, rounded up. The fonts of the venues' styles are narrower."""
OTHER_WIDTH, BOLDER = 7.2, 1.17


def escape(text: str) -> str:
    """A character that the standard fonts lack is named, as [U+4E2D]."""
    words = (["".join(map(_spelt, piece)) for piece in word] for word in _words(text))
    return " ".join(r"\allowbreak{}".join(pieces) for pieces in words)


def width(text: str) -> float:
    """On one line."""
    return sum(_width(char) for char in _settable(text))


def least_width(text: str) -> float:
    """Of the longest piece that cannot break."""
    return max((sum(map(_width, piece)) for word in _words(text) for piece in word), default=0)


def _settable(text: str) -> str:
    return "".join(map(_printable, unicodedata.normalize("NFC", " ".join(text.split()))))


@cache
def _printable(char: str) -> str:
    base, *accents = list(unicodedata.normalize("NFD", char))
    known = char in SPELLINGS or (base.isascii() and base.isprintable() and set(accents) <= ACCENTS.keys())
    return char if known and len(accents) < 2 and (base.isalpha() or not accents) else f"[U+{ord(char):04X}]"


def _words(text: str) -> list[list[list[str]]]:
    """Each word's unbreakable pieces, as characters. A hyphen before another is kept from joining it into a dash."""
    found = []
    for word in _settable(text).split():
        pieces = PIECE.findall(word)
        found.append(
            [["-{}" if piece[p : p + 2] == "--" else char for p, char in enumerate(piece)] for piece in pieces]
        )
    return found


@cache
def _spelt(char: str) -> str:
    if char in SPELLINGS or char.isascii():
        return SPELLINGS.get(char, char)
    base, *accents = list(unicodedata.normalize("NFD", char))
    return f"\\{ACCENTS[accents[0]]}{{{base}}}" if accents else SPELLINGS.get(base, base)


@cache
def _width(char: str) -> float:
    return next((points for chars, points in WIDTHS.items() if char[0] in chars), OTHER_WIDTH)
