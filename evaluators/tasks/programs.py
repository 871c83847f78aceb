"""The program in an answer to a coding problem. The text is parsed here, and never run."""

import ast
import re
import symtable
import sys
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from evaluators.tasks.replies import reply

FENCE = re.compile(
    r"""(?P<string>\"\"\".*?\"\"\"|'''.*?''')|(?:`{3,}|^~{3,})[\w+-]*"""
    r"|</?(?:answer|code|reasoning)>|^\[(?:BEGIN|DONE|/?PYTHON)\]",
    re.DOTALL | re.MULTILINE,
)
CONTINUATION = re.compile(r"\s|$|[#)\]}]|(?:else|elif|except|finally)\b.*:")
CODE = re.compile(r"(?:def|class|import|from|if|for|while|try|with|return)\b|@|[\w.\[\], ]{1,80}?(?::.{1,80}?)?[+-]?=")
MOST_JOINED = 50  # unindented lines inside one statement, as in a long string


@dataclass(frozen=True, eq=False)
class Statement:
    """An unindented line, and the lines that belong to it. Prose has no tree."""

    text: str
    tree: ast.Module | None


def program(stub: str, entry: str, answer: str) -> list[str]:
    """The sources to run in order. The answer may be a whole function, or only the body that follows the stub.

    One solution is run: the last that was written out. What it does not need, such as examples, is left out.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the answer's own style, such as its escapes
        text = reply(answer)
        blocks = [_statements(_unindented(block, entry)) for block in _blocks(text)]
        if solution := _solution(blocks, entry, cut_off=text.count("```") % 2 == 1):
            others = [each for block in blocks for each in block if each is solution or not _defines(each, entry)]
            return [stub, _needed(others, solution, entry)]
        completed = stub.rstrip("\n") + "\n" + _body(text.rpartition("<answer>")[2])
        solution = Statement(completed, _parsed(completed))
        helpers = [each for block in blocks for each in block if _is_declaration(each)]
        return [_needed([solution, *helpers], solution, entry)]


def _blocks(text: str) -> Iterator[str]:
    """What lies between fences, code or not: a model may leave out the opening fence, or the closing one."""
    start = 0
    for fence in FENCE.finditer(text):
        if not fence["string"]:
            yield text[start : fence.start()]
            start = fence.end()
    yield text[start:]


def _unindented(block: str, entry: str) -> str:
    """Code in a Markdown list is indented as a whole."""
    indents = re.findall(rf"^( *)def {re.escape(entry)}\(", block, re.MULTILINE)
    depth = min(map(len, indents), default=0)
    return re.sub(rf"^ {{0,{depth}}}", "", block, flags=re.MULTILINE) if depth else block


def _parsed(source: str) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _statements(block: str) -> list[Statement]:
    groups: list[list[str]] = []
    for line in block.split("\n"):
        if groups and CONTINUATION.match(line):
            groups[-1].append(line)
        else:
            groups.append([line])
    pieces = ["\n".join(group) for group in groups]
    statements, start = [], 0
    while start < len(pieces):
        statement, count = _joined(pieces[start : start + MOST_JOINED])
        statements.append(statement)
        start += count
    return statements


def _joined(pieces: list[str]) -> tuple[Statement, int]:
    """The first piece, with as many more as it needs to close a string or bracket, or to follow a decorator."""
    first = pieces[0]
    is_open = first.startswith("@") or first.count('"""') % 2 or first.count("'''") % 2
    is_open = is_open or sum(map(first.count, "([{")) > sum(map(first.count, ")]}"))
    for count in range(1, len(pieces) + 1 if is_open and CODE.match(first) else 2):
        text = "\n".join(pieces[:count])
        if tree := _parsed(text):
            return Statement(text, tree), count
    return Statement(first, None), 1


def _defines(statement: Statement, entry: str) -> bool:
    name = re.escape(entry)
    pattern = rf"^(?:def {name} ?\(|{name} ?= ?lambda\b|from \S+ import .*\b{name}\b)"
    return bool(re.search(pattern, statement.text, re.MULTILINE))


def _solution(blocks: list[list[Statement]], entry: str, cut_off: bool) -> Statement | None:
    """The last definition. One that only repeats the stub does not count, nor does one that the answer's end cuts."""
    statements = [each for block in blocks for each in block]
    found = [each for each in statements if _defines(each, entry) and not _is_placeholder(each)]
    if len(found) > 1 and found[-1] is statements[-1] and (cut_off or not found[-1].tree):
        found.pop()
    return found[-1] if found else None


def _is_placeholder(definition: Statement) -> bool:
    if definition.tree is None:
        return "\n" not in definition.text.strip()
    node = definition.tree.body[0]
    if isinstance(node, ast.FunctionDef):
        return all(map(_does_nothing, node.body))
    return isinstance(node, ast.ImportFrom)


def _does_nothing(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _is_declaration(statement: Statement) -> bool:
    kinds = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
    return bool(statement.tree and statement.tree.body and isinstance(statement.tree.body[0], kinds))


def _body(text: str) -> str:
    """The first stretch of code that returns a value, indented; failing that, the first stretch."""
    bodies = [body for block in _blocks(text) if block.strip() for body in _readings(block)]
    for body in bodies:
        tree = _parsed(f"def function():\n{body}")
        if tree and any(isinstance(node, ast.Return | ast.Yield) for node in ast.walk(tree)):
            return body
    return bodies[0] if bodies else ""


def _readings(block: str) -> Iterator[str]:
    """As a body: indented, or not at all, or with only its first line's indent stripped. Prose may surround it."""
    statements = [each for each in _statements(block) if each.text.strip()]
    while len(statements) > 1 and not statements[0].tree and not re.search(r"^[ \t]+\S", statements[0].text, re.M):
        statements.pop(0)
    first = statements[0].text.strip("\n")
    opening, _, rest = first.partition("\n")
    if opening[:1].isspace() or opening.startswith("#"):
        yield first
    elif rest.strip() and not CODE.match(opening) and not _parsed(opening):  # prose, then the code
        yield rest
    code = [statements[0].text]
    for statement in statements[1:]:
        if not statement.tree and not CODE.match(statement.text):
            break
        code.append(statement.text)
    yield textwrap.indent("\n".join(code), "    ")
    yield f"    {first.lstrip()}"


def _needed(statements: list[Statement], solution: Statement, entry: str) -> str:
    """The solution, the standard library's imports, and each statement that sets a name which those kept read."""
    setters, kept = defaultdict(list), {solution}
    for statement in statements:
        if statement.tree and _imports_standard_library(statement.tree):
            kept.add(statement)
        elif statement.tree and not _is_example(statement, entry):
            for name in _names_set(statement.tree):
                setters[name].append(statement)
    wanted = [entry, *_globals_read(solution), "sys"]  # sys, for a raised recursion limit
    while wanted:
        for statement in setters.pop(wanted.pop(), []):
            if statement not in kept:
                kept.add(statement)
                wanted += _globals_read(statement)
    texts = [statement.text for statement in statements if statement in kept]
    return "\n".join(sorted(texts, key=lambda text: not text.startswith("from __future__")))


def _imports_standard_library(tree: ast.Module) -> bool:
    match tree.body:
        case [ast.Import(names), *_]:
            modules = [alias.name for alias in names]
        case [ast.ImportFrom(str(module)), *_]:
            modules = [module]
        case _:
            return False
    return all(module.partition(".")[0] in sys.stdlib_module_names for module in modules)


def _is_example(statement: Statement, entry: str) -> bool:
    """Whether it tries the solution out, or is the main block of a script."""
    calls = re.search(rf"\b(?:{re.escape(entry)}|sys\.exit)\(|\b__name__ *==", statement.text)
    return bool(calls) and not _is_declaration(statement)


def _names_set(node: ast.AST) -> set[str]:
    """The module's names that this binds, or may change in place."""
    names, waiting = set(), [node]
    while waiting:
        match node := waiting.pop():
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.add(name)
                continue
            case ast.alias(name, asname):
                names.add(asname or name.partition(".")[0])
            case ast.Name(name, ast.Store()) | ast.Attribute(ast.Name(name)) | ast.Subscript(ast.Name(name)):
                names.add(name)
        waiting += ast.iter_child_nodes(node)
    return names


def _globals_read(statement: Statement) -> list[str]:
    try:
        tables = [symtable.symtable(statement.text, "<solution>", "exec")]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # running it reports the error
    for table in tables:
        tables += table.get_children()
    return [symbol.get_name() for table in tables for symbol in table.get_symbols() if symbol.is_global()]
