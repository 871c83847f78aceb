"""What the checks share."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracemark.bench.errors import TracemarkError, first_line

Check = Callable[[], str | None]
"""Returns what is wrong and how to fix it, or None."""
UNSEEDED = "It uses unseeded random numbers, or keeps state between calls"


def attempt(subject: str, name: str, check: Check) -> dict[str, Any]:
    """A crash fails its own check, and is traced to the user's line where there is one."""
    try:
        problem = check()
    except TracemarkError as error:
        problem = str(error)
    except Exception as error:
        frame = _last_frame_of_user(error)
        problem = f"{type(error).__name__} at {Path(frame.filename).name}, line {frame.lineno}: {first_line(error)}"
    return {"subject": subject, "check": name, "passed": problem is None, "fix": problem}


def _last_frame_of_user(error: Exception) -> traceback.FrameSummary:
    """The last frame of all, if none is the user's."""
    frames = traceback.extract_tb(error.__traceback__)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame, module in reversed(list(zip(frames, modules, strict=True))):
        if "site-packages" not in frame.filename and not module.startswith("tracemark."):
            return frame
    return frames[-1]
