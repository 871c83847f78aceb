"""Users' own methods: loading them by path, and finding the files that their code lies in."""

import ast
import hashlib
import inspect
import os
import sys
import traceback
from dataclasses import dataclass
from functools import cache
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.hashing import digest
from tracemark.bench.upgrades import upgrade_step

PREFIX = "tracemark_user_"
OURS = ("tracemark", "pydantic", "abc", "builtins")
IMPORTERS = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module", "exec"}
Files = dict[str, tuple[Path, bytes]]
"""By module name."""


@dataclass(frozen=True)
class Origin:
    """The code of a user's module, as it was read."""

    file: Path
    code: bytes
    neighbours: Files
    """The modules beside it that it imports, directly or not."""
    bystanders: tuple[Path, ...] | None = None
    """For a file loaded by path: every module beside it that anything had imported by then."""


_by_module: dict[str, Origin] = {}
_by_class = WeakKeyDictionary[type, Origin]()
_imported: Files = {}  # the neighbours that are in sys.modules, as they were when they got there


def load_class(file: Path, name: str) -> Any:
    """The module is named after its code and its neighbours', so it shadows nothing and an edit is always seen."""
    code = file.read_bytes()
    beside = _neighbours(file, code, file.parent)
    codes = [code, *(each for _, each in beside.values())]
    module_name = PREFIX + digest([str(file), *(hashlib.sha256(each).hexdigest() for each in codes)])
    if any(_imported.get(each, now) != now for each, now in beside.items()):
        _forget([*beside])
        sys.modules.pop(module_name, None)
    if module_name not in sys.modules:
        _imported.update(beside)
        _execute(module_name, file, code)
        _by_module[module_name] = Origin(file, code, beside, _imported_from(file.parent))
    if not hasattr(sys.modules[module_name], name):
        raise TracemarkError(f"{file} defines no {name}")
    return getattr(sys.modules[module_name], name)


def is_users_class(kind: type) -> bool:
    """Whether the class is a user's own."""
    return kind.__module__.partition(".")[0] not in OURS


def origin(kind: type) -> Origin | None:
    """None for a class that has no file, such as a notebook's."""
    if kind.__module__ in _by_module:
        return _by_module[kind.__module__]
    if kind not in _by_class:
        try:
            file = Path(inspect.getfile(kind))
            code = file.read_bytes()
        except (OSError, TypeError):
            return None
        root = file.parents[kind.__module__.count(".") + (file.stem == "__init__")]
        installed = root.name in ("site-packages", "dist-packages") or root == Path(os.__file__).parent
        only = kind.__module__.partition(".")[0] if installed else None
        _by_class[kind] = Origin(file, code, _neighbours(file, code, root, only))
    return _by_class[kind]


def _execute(module_name: str, file: Path, code: bytes) -> None:
    module = sys.modules[module_name] = ModuleType(module_name)
    module.__file__ = str(file)
    borrowed = str(file.parent) not in sys.path
    if borrowed:
        sys.path.append(str(file.parent))  # last, and only for now: the file may import its neighbours
    caching, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # a .pyc misses an edit within its second
    invalidate_caches()
    try:
        exec(compile(code, file, "exec", dont_inherit=True), module.__dict__)
    except Exception as error:
        del sys.modules[module_name]
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        line = lines[-1] if lines else getattr(error, "lineno", "?")
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise TracemarkError(f"{file}, line {line}: {cause}{upgrade_step(cause)}") from error
    finally:
        if borrowed:
            sys.path.remove(str(file.parent))
        sys.dont_write_bytecode = caching


def _forget(names: list[str]) -> None:
    """So that the next import reads them again. A library that has a neighbour's name stays."""
    for name in names:
        if name in _imported and getattr(sys.modules.get(name), "__file__", None) == str(_imported[name][0]):
            module = sys.modules.pop(name)
            package, _, attribute = name.rpartition(".")
            if getattr(sys.modules.get(package), attribute, None) is module:  # a folder with no __init__.py stays
                delattr(sys.modules[package], attribute)


def _neighbours(file: Path, code: bytes, root: Path, only: str | None = None) -> Files:
    """From the import statements, wherever they stand, so that it does not matter what is loaded already."""
    found: Files = {}
    waiting, seen = [(file, code)], set[str]()
    while waiting:
        importer, text = waiting.pop()
        names = _imports(text, importer.relative_to(root).parts[:-1]) - seen
        seen |= names
        for parts in {parts for name in names for parts in _modules(name, root)}:
            module = ".".join(parts)
            if module in found or parts[0] in OURS or only not in (None, parts[0]):
                continue
            path = root.joinpath(*parts, "__init__.py")
            if not path.is_file():
                path = root.joinpath(*parts[:-1], f"{parts[-1]}.py")
            if path != file and path.is_file():
                found[module] = path, path.read_bytes()
                waiting.append(found[module])
    return dict(sorted(found.items()))


def _modules(name: str, root: Path) -> list[tuple[str, ...]]:
    """A module and the packages above it. `*` is any module, for an import whose name is computed."""
    if name != "*":
        parts = tuple(name.split("."))
        return [parts[:count] for count in range(1, len(parts) + 1)]
    files = list(root.glob("*.py"))
    for package in root.glob("*/__init__.py"):
        files += package.parent.rglob("*.py")
    modules = (each.parent if each.stem == "__init__" else each.with_suffix("") for each in files)
    return [each.relative_to(root).parts for each in modules if each != root]


@cache
def _imports(code: bytes, package: tuple[str, ...]) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):  # running it will name the line
        return set()
    names = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            names |= {".".join(filter(None, [*above, node.module, alias.name])) for alias in node.names}
        elif getattr(node, "id", None) in IMPORTERS or getattr(node, "attr", None) in IMPORTERS:
            names.add("*")
    return names


def _imported_from(folder: Path) -> tuple[Path, ...]:
    found = []
    for name, module in sorted(sys.modules.items()):
        top = name.partition(".")[0]
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if not file or top in OURS:
            continue
        if file == f"{folder / top}.py" or file.startswith(f"{folder / top}{os.sep}"):
            found.append(Path(file))
    return tuple(found)
