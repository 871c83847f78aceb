"""The part of a user's code that can affect a result: no comments, and no definition that nothing reaches.

Reach is judged by name alone, and whatever is in doubt stays in. So an edit that matters always shows.
Stored stages are named by these digests, so the rules must never change.
"""

import ast
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from tracemark.bench.hashing import canonical_json, digest, json_digest
from tracemark.bench.plugins.loading import IMPORTERS, OURS

REFLECTION = IMPORTERS | {"getattr", "attrgetter", "methodcaller", "globals", "locals", "vars", "dir", "inspect"}
REFLECTION |= {"__dict__", "__doc__", "__getattribute__", "__subclasses__", "__init_subclass__", "__globals__"}
FORMERLY_OURS = ("bench", "trainers", "evaluators")  # stored stages were hashed with these among ours
PLAIN_DECORATORS = {"property", "staticmethod", "classmethod", "cached_property", "cache"}
Function = ast.FunctionDef | ast.AsyncFunctionDef
Place = tuple[int, int]  # a line and a column


class Definition(NamedTuple):
    """An import, constant, function, class or method that does nothing unless it is named."""

    place: Place
    needs: set[str]
    """It is live once all these are named: its own name, and a method's class if that too must be named."""
    uses: set[str]


class Outline(NamedTuple):
    """Which names a file uses whatever happens, and which only through a definition."""

    uses: set[str]
    definitions: list[Definition]
    names_eval: bool
    reads_docstrings: bool


@lru_cache(maxsize=64)
def live_digest(codes: tuple[bytes, ...], roots: frozenset[str], by_method: frozenset[str] = frozenset()) -> str:
    """`roots` are the names that are used from outside these files.

    In the classes named in `by_method`, a method counts only if something live names it. Other classes count whole.
    """
    try:
        outlines = [_outline(code, frozenset(name for name in by_method if _may_define(code, name))) for code in codes]
    except (SyntaxError, ValueError):  # a compiled module, or a file that is half edited
        return digest([code.hex() for code in codes])
    reached = _reached(outlines, roots)
    live = reached | roots
    keep_all = reached & REFLECTION or any(outline.names_eval for outline in outlines)
    keep_docstrings = any(outline.reads_docstrings for outline in outlines)
    texts = []
    for code, outline in zip(codes, outlines, strict=True):
        dead = [] if keep_all else [each.place for each in outline.definitions if not each.needs <= live]
        texts.append(_live_json(code, frozenset(dead), keep_docstrings))
    return json_digest(f"[{','.join(texts)}]")


def _may_define(code: bytes, name: str) -> bool:
    """So that a file which lacks the class keeps one outline. Outside ASCII, a name has several spellings."""
    return name.encode() in code or not code.isascii()


def _reached(outlines: list[Outline], roots: frozenset[str]) -> set[str]:
    """The names that live code uses."""
    waiting = defaultdict(list)
    for outline in outlines:
        for definition in outline.definitions:
            for name in definition.needs:
                waiting[name].append(definition)
    reached = {name for outline in outlines for name in outline.uses}
    live, found = set(), [*reached, *roots]
    while found:
        name = found.pop()
        live.add(name)
        for definition in waiting.pop(name, ()):
            if definition.needs <= live:
                found += definition.uses
                reached |= definition.uses
    return reached


@cache
def _outline(code: bytes, by_method: frozenset[str]) -> Outline:
    tree = ast.parse(code)
    variables = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    optional = dict(_optional(tree, variables, by_method))
    definitions = [Definition(_place(node), needs, _names(node, optional)) for node, needs in optional.items()]
    uses = _names(tree, optional)
    reads_docstrings = "__doc__" in uses or any("__doc__" in each.uses for each in definitions)
    return Outline(uses, definitions, "eval" in variables, reads_docstrings)


def _optional(
    tree: ast.Module, variables: set[str], by_method: frozenset[str]
) -> Iterator[tuple[ast.stmt | ast.alias, set[str]]]:
    """The definitions that do nothing unless they are named, and the names that each needs."""
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                ours = (getattr(node, "module", None) or alias.name).partition(".")[0] in (*OURS, *FORMERLY_OURS)
                if name != "*" and (ours or name in variables):  # one that is never used is there for its effect
                    yield alias, {name}
        if defined := _inert_definition(node):
            yield node, {defined}
        if isinstance(node, ast.ClassDef) and node.name in by_method:
            for member in node.body:
                if isinstance(member, Function) and _inert_definition(member):
                    yield member, {member.name, defined} if defined else {member.name}


def _inert_definition(node: ast.stmt) -> str | None:
    """The name that a statement defines, if it does nothing else."""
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


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _place(node: ast.stmt | ast.alias) -> Place:
    return node.lineno, node.col_offset


def _names(top: ast.AST, skipped: Container[object]) -> set[str]:
    """The names and strings in a piece of code, less those in the `skipped` parts of it."""
    names, nodes = set(), [top]
    while nodes:
        node = nodes.pop()
        hook = isinstance(node, Function) and node.name.startswith("__")
        for field in ("name",) if hook or isinstance(node, ast.alias) else ("id", "attr", "value", "module"):
            if isinstance(name := getattr(node, field, None), str):
                names.add(name)
        nodes += (each for each in ast.iter_child_nodes(node) if each not in skipped and not _is_docstring(each))
    return names


@cache
def _live_json(code: bytes, dead: frozenset[Place], keep_docstrings: bool) -> str:
    """A file's syntax tree. Unlike `ast.dump`, it leaves out empty fields, to which each release of Python adds."""

    def kept(node: object) -> bool:
        if not isinstance(node, ast.stmt | ast.alias):
            return True
        if isinstance(node, ast.Import | ast.ImportFrom):
            return any(map(kept, node.names))
        return keep_docstrings if _is_docstring(node) else _place(node) not in dead

    def dump(node: object) -> object:
        if isinstance(node, list):
            return [dump(each) for each in node if kept(each)]
        if not isinstance(node, ast.AST):
            return repr(node)
        fields = ((name, dump(value)) for name, value in ast.iter_fields(node) if value is not None)
        return [type(node).__name__, {name: value for name, value in fields if value != []}]

    return canonical_json(dump(ast.parse(code)))
