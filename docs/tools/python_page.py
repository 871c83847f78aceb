"""reference/python.md: every name in `tracemark`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from textwrap import dedent

import griffe

import tracemark
from docs.tools.docstrings import field_meaning, module_source, source_of, text_of
from docs.tools.markdown import code, page, prose, table
from docs.tools.options import Option, groups, options_of

OPENING = """\
Every name here is imported from `tracemark`. [Use Python](../python.md) shows the calls at work, and
[Your own method](../api.md) the classes.

In shapes, B is the batch, L the answer's length, M the masked positions of a step, K the tokens tried at each,
N the responses and T the steps."""
SECTIONS = {
    "Functions": """load_model load_watermark generate stepper logits_processor attack detect attribute
        load_trajectories grade run load_results paper_table""",
    "Results": "LoadedModel KeyedWatermark Answers Answer Stepper Detection Trajectories Attribution TracemarkError",
    "Classes to subclass": """Rule Channel Steering TextChannel Attack Metric Feature Scorer
        Model MaskedLM Decoder BlockDecoder""",
}
SHOWN_METHODS = {  # these classes have more, which only tracemark calls
    "BlockDecoder": "",
    "Channel": "idle steering powerless check",
    "Codec": "size template encode decode spell answer_ids",
    "Decoder": "",
    "Denoiser": "hidden logits",
    "Draws": "again",
    "Key": "at is_public fingerprint",
    "LoadedModel": "device codec",
    "Model": "make_codec make_denoiser",
    "Rule": "green cells detectors green_everywhere",
    "SentenceEncoder": "vector",
    "Trajectories": "shape need in_answer rounded noisy save",
    "Watermark": "message_bits detector",
}
BUILT_IN = "# The other classes that the YAML files in conf/ name"
"""The comment in `__init__.pyi` after which the built-in components stand."""
LINE = 100


def python_page() -> str:
    stub = Path(tracemark.__file__).with_suffix(".pyi").read_text(encoding="utf-8")
    imports = re.findall(r"from (\S+) import (\w+)", stub)
    modules = {name: f"tracemark{module}" for module, name in imports}
    built_in = re.findall(r"import (\w+)", stub.split(BUILT_IN)[1])
    sections = {title: names.split() for title, names in SECTIONS.items()}
    placed = {*built_in, *(name for names in sections.values() for name in names)}
    sections["Building blocks"] = sorted(set(dir(tracemark)) - placed, key=str.lower)

    parts = [OPENING]
    for title, names in sections.items():
        parts += [f"## {title}", *(part for name in names for part in _entry(name, modules[name]))]
    return page("Python API", "the docstrings of the names in tracemark/__init__.pyi", [*parts, *_built_in(built_in)])


def _entry(name: str, module: str) -> Iterator[str]:
    thing = getattr(tracemark, name)
    yield f"### `{name}`"
    if inspect.isclass(thing):
        yield from _class(thing)
    elif callable(thing):
        yield from _function(source_of(thing))
    else:
        yield prose(text_of(module_source(module)[name]))


def _function(function: griffe.Function, owner: str = "") -> Iterator[str]:
    yield f"```python\n{_signature(function, owner)}\n```"
    if not function.docstring:
        yield prose("")
        return
    for section in function.docstring.parse(warnings=False):
        if section.kind is griffe.DocstringSectionKind.parameters:
            yield table(["Argument", "Is"], [[code(each.name), prose(each.description)] for each in section.value])
        else:
            yield from _paragraphs(section.value)


def _signature(function: griffe.Function, owner: str) -> str:
    arguments: list[str] = []
    for each in function.parameters:
        if each.name in ("self", "cls"):
            continue
        if each.kind is griffe.ParameterKind.keyword_only and not any(given[0] == "*" for given in arguments):
            arguments.append("*")
        stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}.get(each.kind, "")
        default = "" if stars or each.default is None else f" = {each.default}"
        arguments.append(f"{stars}{each.name}: {each.annotation}{default}")
    name, returns = f"{owner}.{function.name}".lstrip("."), f" -> {function.returns}"
    if len(line := f"{name}({', '.join(arguments)}){returns}") <= LINE:
        return line
    return "\n".join([f"{name}(", *(f"    {each}," for each in arguments), f"){returns}"])


def _class(kind: type) -> Iterator[str]:
    definition, name = source_of(kind), kind.__name__
    yield from _paragraphs(text_of(definition))
    if parents := [each.__name__ for each in kind.__mro__[1:] if each.__name__ in dir(tracemark)]:
        yield f"A subclass of [`{parents[0]}`](#{parents[0].lower()})."
    fields = {*getattr(kind, "model_fields", ()), *getattr(kind, "__dataclass_fields__", ())}
    shown = SHOWN_METHODS[name].split() if name in SHOWN_METHODS else list(definition.members)
    rows, methods = [], []
    for member in definition.members.values():
        if member.is_alias or member.name.startswith("_"):
            continue
        is_code = member.is_function or "property" in member.labels
        if member.name in fields:
            rows.append([code(member.name), _type(member), prose(field_meaning(kind, member.name))])
        elif text_of(member) and (member.name in shown or not is_code):
            if member.is_function:
                methods.append(member)
            else:
                rows.append([code(member.name), _type(member), prose(text_of(member))])
    yield table(["Attribute", "Type and default", "Is"], rows)
    for method in methods:
        yield from _function(method, name)


def _type(attribute: griffe.Attribute) -> str:
    """In words that need no bar, which a table cannot hold."""
    kinds = str(attribute.annotation or "").split(" | ")
    if any(each.count("[") != each.count("]") for each in kinds):
        kinds = [str(attribute.annotation)]
    text = " or ".join(code(each) for each in kinds if each)
    is_default = attribute.annotation and "class-attribute" in attribute.labels and attribute.value is not None
    is_default = is_default and not str(attribute.value).lower().startswith("field(")
    return f"{text} = `{attribute.value}`" if is_default else text


def _paragraphs(text: str) -> Iterator[str]:
    """An indented paragraph is an example."""
    for paragraph in text.split("\n\n"):
        yield f"```python\n{dedent(paragraph)}\n```" if paragraph.startswith("    ") else prose(paragraph)


def _built_in(names: list[str]) -> Iterator[str]:
    users: dict[str, list[Option]] = {name: [] for name in names}
    for option in (option for group in groups() for option in options_of(group)):
        for name in set(re.findall(r"'_target_': 'tracemark\.(\w+)'", str(option.node))) & users.keys():
            users[name].append(option)
    yield "## Built-in components"
    yield "The classes that the files of `conf/` name as `_target_`. Their arguments are [config keys](config.md)."
    for group in groups():
        rows = []
        for name in sorted(name for name in names if users[name][0].group == group):
            options = [code(option.name) for option in users[name]]
            listed = ", ".join(options[:3]) + (f" and {len(options) - 3} more" if len(options) > 3 else "")
            rows.append([code(name), prose(text_of(source_of(getattr(tracemark, name)))), listed])
        if rows:
            yield f"### For `{group}=`"
            yield table(["Class", "Is", "Used by"], rows)
