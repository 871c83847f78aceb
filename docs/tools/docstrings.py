"""What the source says of a class, a function or a field, as griffe reads it."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

import griffe


@cache
def module_source(name: str) -> griffe.Module:
    file = Path(str(sys.modules[name].__file__))
    return griffe.visit(name, file, file.read_text(encoding="utf-8"), docstring_parser="google")


def source_of(thing: Any) -> Any:
    """The definition of a class or function."""
    return module_source(thing.__module__)[thing.__name__]


def text_of(definition: Any) -> str:
    """Its own docstring, or "". Pydantic and dataclasses make up a `__doc__`, so that is not read."""
    return definition.docstring.value if definition.docstring else ""


def field_meaning(kind: type, name: str) -> str:
    """The docstring under a field, in the nearest class that gives it one."""
    for parent in kind.__mro__:
        if parent.__module__.startswith("tracemark."):
            field = source_of(parent).members.get(name)
            if field is not None and text_of(field):
                return text_of(field)
    return ""
