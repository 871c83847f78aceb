"""What the pages that colour tokens share."""

from importlib.resources import files

TOKEN_KEY = """<p>The secret key decides which tokens the watermark favours. <span class="for">Blue, underlined</span> \
tokens count for the watermark, and <span class="against">orange, dotted</span> ones against it. Plain tokens are not \
counted, for example because they repeat an earlier one. Unwatermarked text has both colours by chance.</p>
"""


def asset(name: str) -> str:
    return (files("tracemark.evaluators.figures") / name).read_text(encoding="utf-8")
