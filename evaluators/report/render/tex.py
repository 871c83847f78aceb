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
MATHS |= {mark: "\\" + MATHS[mark.lower()][1:].capitalize() for mark in "ΓΔΘΛΞΠΣΥΦΨΩ"}
LETTERS = {"ß": "ss", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ı": "i"}
SPELLINGS = {
    **{mark: f"\\{mark}" for mark in "&%#_"},
    **{mark: f"${{{command}}}$" for mark, command in MATHS.items()},
    **{mark: f"\\{command}{{}}" for mark, command in LETTERS.items()},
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
    return " ".join(r"\allowbreak{}".join("".join(map(_spelt, piece)) for piece in word) for word in _words(text))


def width(text: str) -> float:
    """On one line."""
    return sum(_width(mark) for mark in _marks(text))


def least_width(text: str) -> float:
    """Of the longest piece that cannot break."""
    return max((sum(map(_width, piece)) for word in _words(text) for piece in word), default=0)


def _marks(text: str) -> str:
    return "".join(map(_printable, unicodedata.normalize("NFC", " ".join(text.split()))))


@cache
def _printable(mark: str) -> str:
    base, *accents = list(unicodedata.normalize("NFD", mark))
    known = mark in SPELLINGS or (base.isascii() and base.isprintable() and set(accents) <= ACCENTS.keys())
    return mark if known and len(accents) < 2 and (base.isalpha() or not accents) else f"[U+{ord(mark):04X}]"


def _words(text: str) -> list[list[list[str]]]:
    """Each word's unbreakable pieces, as characters. A hyphen before another is kept from joining it into a dash."""
    found = []
    for word in _marks(text).split():
        pieces = PIECE.findall(word)
        found.append(
            [["-{}" if piece[p : p + 2] == "--" else mark for p, mark in enumerate(piece)] for piece in pieces]
        )
    return found


@cache
def _spelt(mark: str) -> str:
    if mark in SPELLINGS or mark.isascii():
        return SPELLINGS.get(mark, mark)
    base, *accents = list(unicodedata.normalize("NFD", mark))
    return f"\\{ACCENTS[accents[0]]}{{{base}}}" if accents else SPELLINGS.get(base, base)


@cache
def _width(mark: str) -> float:
    return next((points for marks, points in WIDTHS.items() if mark[0] in marks), OTHER_WIDTH)
