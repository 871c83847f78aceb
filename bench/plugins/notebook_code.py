"""What is hashed in place of the source of a class that has no file, such as one defined in a notebook."""

import dis
import hashlib
import inspect
from functools import cached_property
from typing import Any


def compiled_methods(kind: type) -> list[Any]:
    return [_compiled(each.__code__) for each in vars(kind).values() if inspect.isfunction(each)]


def _compiled(code: Any) -> Any:
    constants = [_compiled(each) if inspect.iscode(each) else repr(each) for each in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]


def surroundings(kind: type) -> list[Any]:
    """The other cells' functions, classes and constants that such a class uses."""
    found: list[Any] = []
    seen = {id(kind)}

    def members(owner: type, methods_known: bool) -> None:
        for name, value in vars(owner).items():
            if inspect.isfunction(value) or not (name.startswith(("__", "_abc", "model_")) or name == "kind"):
                visit(value, methods_known)

    def visit(value: Any, known: bool = False) -> None:
        if isinstance(value, str | bytes | int | float | None):
            found.append(repr(value))
        elif id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, list | tuple | dict):
                for each in (*value, *value.values()) if isinstance(value, dict) else value:
                    visit(each)
            elif isinstance(value, set | frozenset):
                found.append(sorted(map(repr, value)))
            elif isinstance(value, property | cached_property):
                visit(value.fget if isinstance(value, property) else value.func)
            elif inspect.isclass(value):
                if value.__module__ == kind.__module__:
                    members(value, False)
            elif inspect.isfunction(value) and value.__module__ == kind.__module__:
                if not known:
                    found.append(_compiled(value.__code__))
                used = [value.__globals__[name] for name in _globals(value.__code__) if name in value.__globals__]
                cells = [cell.cell_contents for cell in value.__closure__ or ()]
                for each in (*used, *cells, *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()):
                    visit(each)
            elif hasattr(value, "__wrapped__"):
                visit(value.__wrapped__)
            elif hasattr(type(value), "tolist"):
                found.append(hashlib.sha256(repr(value.tolist()).encode()).hexdigest())

    members(kind, True)
    return found


def _globals(code: Any) -> list[str]:
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return own + [name for each in code.co_consts if inspect.iscode(each) for name in _globals(each)]
