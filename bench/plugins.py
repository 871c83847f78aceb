"""Users' own methods: loading them by path, and telling when their code has changed."""

import hashlib
import inspect
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from bench.errors import TracemarkError, first_line
from bench.hashing import digest, file_digest

PREFIX = "tracemark_user_"
OURS = ("tracemark", "bench", "trainers", "evaluators", "pydantic", "abc", "builtins")
_neighbours: dict[str, list[Path]] = {}  # the modules beside each user's file that were imported with it


def load_class(file: Path, name: str) -> Any:
    """The module is named after the file's content, so it shadows nothing and an edit is always seen."""
    code = file.read_bytes()
    module_name = PREFIX + hashlib.sha256(code).hexdigest()[:32]
    if module_name not in sys.modules:
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__file__ = str(file)
        sys.path.append(str(file.parent))  # last, and only for now: the file may import its neighbours
        try:
            exec(compile(code, file, "exec", dont_inherit=True), module.__dict__)
        except Exception as error:
            del sys.modules[module_name]
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
            line = lines[-1] if lines else getattr(error, "lineno", "?")
            raise TracemarkError(f"{file}, line {line}: {type(error).__name__}: {first_line(error)}") from error
        finally:
            sys.path.remove(str(file.parent))
        _neighbours[module_name] = _imported_from(file.parent)
    if not hasattr(sys.modules[module_name], name):
        raise TracemarkError(f"{file} defines no {name}")
    return getattr(sys.modules[module_name], name)


def _imported_from(folder: Path) -> list[Path]:
    found = []
    for name, module in sorted(sys.modules.items()):
        top, file = name.partition(".")[0], vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if (
            file
            and top not in OURS
            and (file == str(folder / f"{top}.py") or file.startswith(f"{folder / top}{os.sep}"))
        ):
            found.append(Path(file))
    return found


def is_foreign(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in OURS


def source_digest(kind: type) -> str | None:
    """A digest of the user's files that define a class and its parents; None for one of ours."""
    parts = [[each.__qualname__, _source(each)] for each in kind.__mro__ if is_foreign(each)]
    return digest(parts) if parts else None


def _source(kind: type) -> Any:
    if kind.__module__.startswith(PREFIX):
        return [kind.__module__, *map(file_digest, _neighbours[kind.__module__])]
    with suppress(OSError, TypeError):
        return file_digest(Path(inspect.getfile(kind)))
    functions = (each for each in vars(kind).values() if inspect.isfunction(each))  # a notebook's class has no file
    return [_compiled(function.__code__) for function in functions]


def _compiled(code: Any) -> Any:
    constants = [_compiled(each) if inspect.iscode(each) else repr(each) for each in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]
