"""What the pages that colour tokens share."""

from importlib.resources import files

LEGEND = """<p><span class="for">Blue, underlined</span> tokens count for the mark, and <span class="against">orange, \
dotted</span> ones against it. Unmarked text has some of each by chance.</p>
"""


def asset(name: str) -> str:
    return (files("tracemark.evaluators.figures") / name).read_text(encoding="utf-8")
