"""The part of a user's code that can affect a result: no comments, and no definition that nothing reaches.

Reach is judged by name alone, and whatever is in doubt stays in. So an edit that matters always shows.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache

from tracemark.bench.hashing import digest
from tracemark.bench.plugins.loading import IMPORTERS, OURS

REFLECTION = IMPORTERS | {"getattr", "attrgetter", "methodcaller", "globals", "locals", "vars", "dir", "inspect"}
REFLECTION |= {"__dict__", "__doc__", "__getattribute__", "__subclasses__", "__init_subclass__", "__globals__"}
FORMERLY_OURS = ("bench", "trainers", "evaluators")  # stored stages were hashed with these among ours
PLAIN_DECORATORS = {"property", "staticmethod", "classmethod", "cached_property", "cache"}
Function = ast.FunctionDef | ast.AsyncFunctionDef
Part = ast.stmt | ast.alias


@lru_cache(maxsize=64)
def live_digest(codes: tuple[bytes, ...], roots: frozenset[str], closed: frozenset[str] = frozenset()) -> str:
    """`roots` are the names that are used from outside these files.

    In the classes named in `closed`, a method counts only if something live names it. Other classes count whole.
    """
    try:
        trees = [ast.parse(code) for code in codes]
    except (SyntaxError, ValueError):  # a compiled module, or a file that is half edited
        return digest([code.hex() for code in codes])
    optional = {part: name for tree in trees for part, name in _optional(tree, closed)}
    live, named = set(roots), _names(trees, {})
    while not (reached := _names(trees, {p: n for p, n in optional.items() if n not in live})) <= live:
        live |= reached
    if reached & REFLECTION or any(
        isinstance(n, ast.Name) and n.id == "eval" for tree in trees for n in ast.walk(tree)
    ):
        optional = {}
    dead = {part for part, name in optional.items() if name not in live}
    return digest([_dump(_Without(dead, docstrings="__doc__" not in named).visit(tree)) for tree in trees])


def _optional(tree: ast.Module, closed: frozenset[str]) -> Iterator[tuple[Part, str]]:
    """The definitions that do nothing unless they are named."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                ours = (getattr(node, "module", None) or alias.name).partition(".")[0] in (*OURS, *FORMERLY_OURS)
                if name != "*" and (ours or name in used):  # one that is never used is there for its effect
                    yield alias, name
        elif defined := _inert_definition(node):
            yield node, defined
        if isinstance(node, ast.ClassDef) and node.name in closed:
            yield from (
                (each, each.name) for each in node.body if isinstance(each, Function) and _inert_definition(each)
            )


def _inert_definition(node: ast.stmt) -> str | None:
    if isinstance(node, Function):
        inert = _calls_nothing(node.args) and all(ast.unparse(each) in PLAIN_DECORATORS for each in node.decorator_list)
        return node.name if inert and not node.name.startswith("__") else None
    if isinstance(node, ast.ClassDef):
        inert = all(_inert_definition(each) or _is_docstring(each) for each in node.body)
        return node.name if inert and not node.decorator_list and not node.keywords else None
    if isinstance(node, ast.Assign | ast.AnnAssign) and _calls_nothing(node):
        target, *more = node.targets if isinstance(node, ast.Assign) else [node.target]
        return target.id if isinstance(target, ast.Name) and not more and not target.id.startswith("__") else None
    return None


def _calls_nothing(node: ast.AST) -> bool:
    return not any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(node))


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _names(nodes: Iterable[ast.AST], skipped: dict[Part, str]) -> set[str]:
    names = set()
    for node in nodes:
        if node not in skipped and not _is_docstring(node):
            hook = isinstance(node, Function) and node.name.startswith("__")
            fields = ("name",) if hook or isinstance(node, ast.alias) else ("id", "attr", "value", "module")
            names |= {name for field in fields if isinstance(name := getattr(node, field, None), str)}
            names |= _names(ast.iter_child_nodes(node), skipped)
    return names


class _Without(ast.NodeTransformer):
    def __init__(self, dead: set[Part], docstrings: bool) -> None:
        self.dead, self.docstrings = dead, docstrings

    def visit(self, node: ast.AST) -> ast.AST | None:
        if node in self.dead or (self.docstrings and _is_docstring(node)):
            return None
        self.generic_visit(node)
        return None if isinstance(node, ast.Import | ast.ImportFrom) and not node.names else node


def _dump(node: object) -> object:
    """Unlike `ast.dump`, it leaves out empty fields, to which each release of Python adds."""
    if isinstance(node, ast.AST):
        fields = {name: _dump(value) for name, value in ast.iter_fields(node) if value is not None and value != []}
        return [type(node).__name__, fields]
    return list(map(_dump, node)) if isinstance(node, list) else repr(node)
