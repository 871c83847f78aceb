"""reference/config.md: every group, option and key."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from hydra.utils import get_class
from pydantic import BaseModel

import tracemark
from docs.tools.docstrings import source_of, text_of
from docs.tools.keys import REQUIRED, Key, as_yaml, keys_of, sentence
from docs.tools.markdown import code, page, prose, table
from docs.tools.options import PRIMARY, Option, comments, default_options, groups, merged, options_of, read_yaml
from tracemark.bench.attribution.features import Effects
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.evaluators.config import recommended
from tracemark.evaluators.config.general import General, Logger
from tracemark.evaluators.config.recommended import RECOMMENDED
from tracemark.evaluators.experiments.speed.experiment import TimedDecoder
from tracemark.evaluators.quality.perplexity import PerplexityModel
from tracemark.evaluators.quality.similarity import Similarity
from tracemark.trainers.recipe import Recipe
from tracemark.trainers.scenarios import Scenario

OPENING = """\
`GROUP=OPTION` chooses a file of `conf/`, and `KEY=VALUE` then changes one of its settings. This prints every value
that a command would run with:

```bash
tracemark run experiment=watermark watermark=kgw watermark.strength=3 --cfg job --resolve
```

- **Default** is the value in the group's default option, or else in most of those that have the key.
  Any other value is under the option's **Sets**, where `.KEY` is `GROUP.KEY`.
- `${KEY}` stands for the value of that key, and `${oc.select:KEY,VALUE}` for VALUE where there is no such key.
- Hydra needs a `+` before a key that the chosen option's file lacks. Keys shown with `+` are in no file.
- A group's `recommended` keys are defaults for other groups. To change one, set the key that it names.
- **Options** names those that have the key, unless all do.

The [glossary](glossary.md) defines the terms."""
FIRST = (  # the other groups follow in alphabetical order
    *("experiment", "scale", "model", "data", "length", "sampling", "decoding", "mode"),
    *("watermark", "attack", "metric", "task", "trainer", "scenario", "feature", "effects", "attribution"),
)
SCHEMAS: dict[str, type[BaseModel]] = {  # of the nodes that name no `_target_`
    "decoding": Decoding,
    "effects": Effects,
    "judge": PerplexityModel,
    "length": Length,
    "logger": Logger,
    "meaning": Similarity,
    "scenario": Scenario,
    "trainer": Recipe,
    "watermark": tracemark.Watermark,
}
LONGEST_VALUE = 70  # characters; a longer one is left to `--cfg job`
FEW = 3


def config_page() -> str:
    ordered = [*FIRST, *(group for group in groups() if group not in FIRST)]
    parts = [OPENING, *_general(), *(part for group in ordered for part in _group(group)), *_nested_classes()]
    return page("Configuration", "the comments in conf/ and the docstrings of the settings' fields", parts)


def option_keys(option: Option) -> list[Key]:
    if option.group == "watermark" and "rule" not in option.node:
        return []
    node = merged(read_yaml(PRIMARY).get(option.group, {}), option.node)
    recommends = node.pop(RECOMMENDED, {})
    path = f"metric.{option.name}" if option.group == "metric" else option.group
    keys = list(keys_of(path, node, SCHEMAS.get(option.group)))
    if option.group in recommended.SCHEMAS:
        keys += keys_of(f"{path}.{RECOMMENDED}", recommends, recommended.SCHEMAS[option.group])
    return keys


def option_meaning(option: Option) -> str:
    """The comment that opens its file, or else the first paragraph of its class's docstring."""
    if option.header or "_target_" not in option.node:
        return option.header
    return text_of(source_of(get_class(option.node["_target_"]))).partition("\n\n")[0]


def _general() -> Iterator[str]:
    primary = read_yaml(PRIMARY)
    own = {key: value for key, value in primary.items() if key not in ("defaults", "hydra", *groups())}
    keys = list(keys_of("", {key: value for key, value in own.items() if key not in SCHEMAS}, General))
    keys += [each for key, value in own.items() if key in SCHEMAS for each in keys_of(key, value, SCHEMAS[key])]
    yield "## Keys outside the groups"
    yield _plain_table(keys)
    folders = [[code(f"hydra.{mode}.dir"), code(primary["hydra"][mode]["dir"])] for mode in ("run", "sweep")]
    yield "The keys under `hydra` are Hydra's own. These two name the folder of a job and of a sweep:"
    yield table(["Key", "Default"], folders)


def _group(group: str) -> Iterator[str]:
    options = options_of(group)
    default = (default_options().get(group) or "").lstrip("_")
    keys = {option.name: option_keys(option) for option in options}
    owners: dict[tuple[str, str], dict[str, Key]] = {}  # a path may mean different things to different options
    for name, own in keys.items():
        for key in own:
            owners.setdefault((key.path, key.meaning), {})[name] = key
    usual = {identity: _usual(by_option, default) for identity, by_option in owners.items()}

    yield f"## `{group}`"
    about = prose(sentence(comments().get(f"defaults.{group}") or comments().get(group, "")))
    yield f"{about} Unless another group chooses, it is `{default}`." if default else about
    rows = []
    for option in options:
        own = [key for key in keys[option.name] if RECOMMENDED not in key.path]
        differing = [key for key in own if key.default != usual[key.path, key.meaning]]
        rows.append([code(option.name), prose(option_meaning(option)), _sets(option, differing)])
    yield table([code(f"{group}="), "Is", "Sets"], rows)

    rows = []
    for identity, by_option in sorted(owners.items(), key=lambda each: RECOMMENDED in each[0][0]):
        key = next(iter(by_option.values()))
        path = key.path if any(each.written for each in by_option.values()) else f"+{key.path}"
        names = _names(list(by_option), [name for name in keys if keys[name]])
        rows.append([code(path), _defaults(by_option, usual[identity]), key.values, prose(key.meaning), names])
    yield table(["Key", "Default", "Values", "Meaning", "Options"], rows)


def _nested_classes() -> Iterator[str]:
    yield "## Views"
    yield "An entry of `experiment.views` or `experiment.distributions` names one of these as its `_target_`."
    for name in dir(tracemark):
        if name.endswith("View"):
            kind = getattr(tracemark, name)
            yield f"### `tracemark.{name}`"
            yield prose(text_of(source_of(kind)))
            yield _plain_table(list(keys_of("", {}, kind)))
    yield "## Timed decoders"
    yield prose(text_of(source_of(TimedDecoder)))
    yield _plain_table(list(keys_of("", {}, TimedDecoder)))


def _plain_table(keys: list[Key]) -> str:
    rows = [[code(key.path), _shown(key), key.values, prose(key.meaning)] for key in keys]
    return table(["Key", "Default", "Values", "Meaning"], rows)


def _usual(by_option: dict[str, Key], default_option: str) -> str | None:
    """The key's value in the group's default option; or else that in more than half of the options."""
    if default_option in by_option:
        return by_option[default_option].default
    ((value, count),) = Counter(key.default for key in by_option.values()).most_common(1)
    return value if 2 * count > len(by_option) else None


def _defaults(by_option: dict[str, Key], usual: str | None) -> str:
    """Recommendations are too many for the options' own table, so they are all listed here."""
    if all(key.default == name for name, key in by_option.items()):
        return "the option's name"
    parts: list[str] = []
    for default, key in {key.default: key for key in by_option.values()}.items():
        if default == usual:
            parts.insert(0, _shown(key))
        elif RECOMMENDED in key.path:
            names = [name for name, other in by_option.items() if other.default == default]
            parts.append(f"{_shown(key)} for {_names(names, list(by_option))}")
    return "; ".join(parts) or "the option's own"


def _shown(key: Key) -> str:
    if key.default == REQUIRED:
        return "required"
    return code(key.default) if _fits(key) else "see `--cfg job`"


def _fits(key: Key) -> bool:
    return not key.is_structure and len(key.default) <= LONGEST_VALUE


def _sets(option: Option, differing: list[Key]) -> str:
    """Its choices in other groups, and the values that are not the usual ones."""
    sets = []
    for group, name in option.chooses.items():
        if group in groups() and name.lstrip("_") in [each.name for each in options_of(group)]:
            sets.append(f"{group}={name.lstrip('_')}")
    for key in differing:
        if (key.path, key.default) != (f"{option.group}.name", option.name):
            sets.append(f"{key.path.removeprefix(option.group)}={key.default if _fits(key) else '…'}")
    sets += _flat({key: value for key, value in option.config.items() if key != option.group})
    return " ".join(map(code, sets))


def _flat(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif key != "_target_":
            shown = as_yaml(value)
            yield f"{prefix}{key}={shown if len(shown) <= LONGEST_VALUE else '…'}"


def _names(some: list[str], every: list[str]) -> str:
    """The shorter of a list of these options and a list of the others."""
    others = [name for name in every if name not in some]
    if not others:
        return ""
    listed, excepted = _families(some, every), _families(others, every)
    if len(excepted) + 1 < len(listed):
        return "all but " + ", ".join(map(code, excepted))
    return ", ".join(map(code, listed))


def _families(some: list[str], every: list[str]) -> list[str]:
    """With `dgmark_*` in place of all the names that begin so."""
    names = []
    for name in some:
        prefix = name.partition("_")[0] + "_"
        family = {each for each in every if each.startswith(prefix)}
        names.append(f"{prefix}*" if name in family and len(family) >= FEW and family <= set(some) else name)
    return list(dict.fromkeys(names))
