"""The one error that users are meant to see."""


class TracemarkError(Exception):
    """Bad settings or input. The message is one line that names the cause and the fix."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
