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

from tracemark.evaluators.tasks.replies import END_TOKEN, reply

FENCE = re.compile(
    r"""(?P<string>\"\"\".*?\"\"\"|'''.*?''')|(?:`{3,}|^~{3,})[\w+-]*"""
    r"|</?(?:answer|code|reasoning)>|^\[(?:BEGIN|DONE|/?PYTHON)\]",
    re.DOTALL | re.MULTILINE,
)
CONTINUATION = re.compile(r"\s|$|[#)\]}]|\.\.\.$|(?:else|elif|except|finally)\b.*:")
CODE = re.compile(r"(?:def|class|import|from|if|for|while|try|with|return)\b|@|[\w.\[\], ]{1,80}?(?::.{1,80}?)?[+-]?=")
PROSE = re.compile(r"\n(?=#{2,} |[ \t]+(?:[-+*•>] |\d+[.)] |\*\*|[A-Z][a-z]* [a-z]+ ))")  # a heading, list or sentence
ELLIPSIS = re.compile(r"(?:\.\.\.|…)[^\n\"']{0,80}\Z")
MOST_CUTS = 50  # lines that look like prose inside one statement, as in a docstring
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
        statements = _without_quotations([each for block in blocks for each in block], stub)
        if not END_TOKEN.search(answer):
            statements = _without_cut_off(statements, entry, in_fence=text.count("```") % 2 == 1)
        if solutions := [each for each in statements if _is_solution(each, entry)]:
            solution = solutions[-1]
            others = [each for each in statements if each is solution or not _defines(each, entry)]
            return [stub, _needed(others, solution, entry)]
        completed = stub.rstrip("\n") + "\n" + _body(text.rpartition("<answer>")[2])
        solution = Statement(completed, _parsed(completed))
        helpers = [each for each in statements if _is_declaration(each) and not _defines(each, entry)]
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
    pieces = [piece for group in groups for piece in _apart_from_prose("\n".join(group))]
    statements, start = [], 0
    while start < len(pieces):
        statement, count = _joined(pieces[start : start + MOST_JOINED])
        statements.append(statement)
        start += count
    return statements


def _apart_from_prose(text: str) -> list[str]:
    """Where no fence ends the code, a heading or an indented list after it looks like more of it."""
    cuts = list(PROSE.finditer(text))[:MOST_CUTS]
    if cuts and not _is_code(text):
        for cut in cuts:
            if _is_code(text[: cut.start()]):
                return [text[: cut.start()], text[cut.end() :]]
    return [text]


def _is_code(text: str) -> bool:
    return bool(_parsed(text) or _parsed(f"def function():\n{text}"))


def _joined(pieces: list[str]) -> tuple[Statement, int]:
    """The first piece, with as many more as it needs to close a string or bracket, or to follow a decorator."""
    first = pieces[0]
    is_open = first.startswith("@") or first.count('"""') % 2 or first.count("'''") % 2
    is_open = is_open or sum(map(first.count, "([{")) > sum(map(first.count, ")]}"))
    most = len(pieces) if is_open and CODE.match(first) else 1
    for count in range(1, most + 1):
        text = "\n".join(pieces[:count])
        if tree := _parsed(text):
            return Statement(text, tree), count
    return Statement(first, None), 1


def _defines(statement: Statement, entry: str) -> bool:
    name = re.escape(entry)
    pattern = rf"^(?:def {name} ?\(|{name} ?= ?lambda\b|from \S+ import .*\b{name}\b)"
    return bool(re.search(pattern, statement.text, re.MULTILINE))


def _is_solution(statement: Statement, entry: str) -> bool:
    return _defines(statement, entry) and not _is_placeholder(statement)


def _without_quotations(statements: list[Statement], stub: str) -> list[Statement]:
    """An explanation may quote a function in part. That does not replace the one that is written in full."""
    in_full = {_name(each) for each in [*_statements(stub), *statements] if _name(each) and not _is_partial(each)}
    return [each for each in statements if not (_name(each) in in_full and _is_partial(each))]


def _without_cut_off(statements: list[Statement], entry: str, in_fence: bool) -> list[Statement]:
    """A new version that the length limit cuts short does not replace an earlier one."""
    solutions = [each for each in statements if _is_solution(each, entry)]
    if len(solutions) < 2 or solutions[-1] is not statements[-1]:
        return statements
    is_cut_off = not _ends_in_return(solutions[-1]) if in_fence else not solutions[-1].tree
    return statements[:-1] if is_cut_off else statements


def _name(statement: Statement) -> str | None:
    found = re.search(r"^(?:def|class) (\w+)", statement.text, re.MULTILINE)
    return found[1] if found else None


def _is_partial(definition: Statement) -> bool:
    """Whether it has no body, or dots in place of some of it."""
    nodes = ast.walk(definition.tree.body[0]) if definition.tree and definition.tree.body else ()
    has_gap = any(isinstance(node, ast.Expr) and getattr(node.value, "value", None) is ... for node in nodes)
    trails_off = ELLIPSIS.search(definition.text.rstrip()) and not _ends_in_return(definition)
    return bool(has_gap or trails_off or _is_placeholder(definition))


def _ends_in_return(definition: Statement) -> bool:
    if not definition.tree or not definition.tree.body:
        return False
    steps = [node for node in ast.walk(definition.tree.body[0]) if isinstance(node, ast.stmt)]
    last = max(steps, key=lambda node: (node.lineno, node.col_offset))
    return isinstance(last, ast.Return | ast.Raise) or isinstance(getattr(last, "value", None), ast.Lambda | ast.Yield)


def _is_placeholder(definition: Statement) -> bool:
    if not definition.tree or not definition.tree.body:
        return "\n" not in definition.text.strip()
    node = definition.tree.body[0]
    if isinstance(node, ast.FunctionDef):
        return all(map(_does_nothing, node.body))
    return isinstance(node, ast.ImportFrom)


def _does_nothing(node: ast.stmt) -> bool:
    if isinstance(node, ast.Raise):
        return "NotImplemented" in ast.unparse(node)
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass | ast.Import)


def _is_declaration(statement: Statement) -> bool:
    kinds = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
    return bool(statement.tree and statement.tree.body and isinstance(statement.tree.body[0], kinds))


def _body(text: str) -> str:
    """The first stretch of code that returns a value, indented; failing that, the first stretch."""
    bodies = [body for block in _blocks(text) if block.strip() for body in _readings(block)]
    for body in bodies:
        tree = _parsed(f"def function():\n{body}")
        if tree and _returns(tree.body[0]):
            return body
    return bodies[0] if bodies else ""


def _returns(function: ast.stmt) -> bool:
    """Whether it does so itself, and not only in a function that it defines."""
    steps = [step for step in ast.iter_child_nodes(function) if not isinstance(step, ast.FunctionDef | ast.ClassDef)]
    return any(isinstance(node, ast.Return | ast.Yield) for step in steps for node in ast.walk(step))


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
