"""The pieces of Markdown that the reference pages share."""

from collections.abc import Iterable, Sequence

MISSING = "UNDESCRIBED"
"""Stands where the source gives no meaning, and fails a test."""
GENERATED = "<!-- `make reference` writes this page from {source}. Edit those, not this. -->"


def page(title: str, source: str, parts: Iterable[str]) -> str:
    return "\n\n".join([f"# {title}", GENERATED.format(source=source), *filter(None, parts)]) + "\n"


def code(text: object) -> str:
    return f"`{text}`"


def prose(text: str) -> str:
    """A docstring or comment, in which a tag outside backticks, such as <answer>, is text."""
    pieces = text.split("`")
    pieces[::2] = [piece.replace("<", "&lt;") for piece in pieces[::2]]
    return "`".join(pieces) or MISSING


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Columns that are empty in every row are left out."""
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join("| " + " | ".join(_cell(line[column]) for column in used) + " |" for line in lines)


def _cell(text: str) -> str:
    """A bar would end the cell. GitHub and the site escape it differently in backticks, so there HTML serves."""
    pieces = " ".join(text.split()).split("`")
    for place in range(1, len(pieces), 2):
        piece = pieces[place]
        pieces[place] = f"<code>{piece.replace('<', '&lt;')}</code>" if "|" in piece else code(piece)
    return "".join(pieces).replace("|", "&#124;")
