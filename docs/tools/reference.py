"""`make reference`: write the pages of docs/reference/ that come from the code.

They are committed, so that they can be read in the repository too. A test fails if they are out of date.
"""

from pathlib import Path

from docs.tools.commands_page import commands_page
from docs.tools.config_page import config_page
from docs.tools.python_page import python_page

FOLDER = Path(__file__).parents[1] / "reference"
PAGES = {"python.md": python_page, "config.md": config_page, "commands.md": commands_page}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (FOLDER / name).write_text(make(), encoding="utf-8")
