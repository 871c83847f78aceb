"""What the checks share."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.errors import TracemarkError, first_line

Check = Callable[[], str | None]
"""Returns what is wrong and how to fix it, or None."""
UNSEEDED = "It draws on an unseeded source, or keeps state between calls"
OUR_ROOT = Path(__file__).parents[2]


def attempt(subject: str, name: str, check: Check) -> dict[str, Any]:
    """A crash fails its own check, and is traced to the user's line where there is one."""
    try:
        problem = check()
    except TracemarkError as error:
        problem = str(error)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        libraries = tuple(str(OUR_ROOT / each) for each in ("bench", "evaluators", "trainers", "tracemark"))
        own = [f for f in frames if "site-packages" not in f.filename and not f.filename.startswith(libraries)]
        frame = (own or frames)[-1]
        problem = f"{type(error).__name__} at {Path(frame.filename).name}, line {frame.lineno}: {first_line(error)}"
    return {"subject": subject, "check": name, "passed": problem is None, "fix": problem}
