"""The options of each config group, read from conf/. Composing all of them with Hydra would take a minute."""

import re
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from tracemark.evaluators.config.search_path import CONF

PRIMARY = CONF / "config.yaml"
GLOBAL = "# @package _global_"
COMMENTED_KEY = re.compile(r"""( *)(?:- )?(?:optional )?(\w+):(?:"[^"]*"|[^#"])*(?:# (.*))?""")


@dataclass
class Option:
    """One file of a group, with the files of that group that its `defaults` list merges in."""

    group: str
    name: str
    header: str = ""
    """The comment that opens the file."""
    config: dict[str, Any] = field(default_factory=dict)
    """What it sets, from the root of the config. Interpolations are left as they are written."""
    chooses: dict[str, str] = field(default_factory=dict)
    """Its choice of option in other groups."""

    @property
    def node(self) -> dict[str, Any]:
        return self.config.get(self.group, {})


def groups() -> list[str]:
    """sweeps/ holds W&B's files, and is no group."""
    return sorted({file.parent.name for file in CONF.glob("*/*.yaml")} - {"sweeps"})


def options_of(group: str) -> list[Option]:
    return [read_option(group, name) for name in sorted(file.stem for file in CONF.glob(f"{group}/[!_]*.yaml"))]


@cache
def read_option(group: str, name: str) -> Option:
    file = CONF / group / f"{name}.yaml"
    opening = list(takewhile(lambda line: line.startswith("#"), file.read_text(encoding="utf-8").splitlines()))
    option = Option(group, name, " ".join(line.removeprefix("# ") for line in opening if line != GLOBAL))
    own = dict(read_yaml(file))
    defaults = own.pop("defaults", [])
    for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
        if entry == "_self_":
            option.config = merged(option.config, own if GLOBAL in opening else {group: own})
        elif isinstance(entry, str):
            parent = read_option(group, entry.partition("@")[0])
            option.config = merged(option.config, parent.config)
            option.chooses |= parent.chooses
        else:
            option.chooses |= {re.sub(r"^override /|@.*", "", key): choice for key, choice in entry.items()}
    return option


def default_options() -> dict[str, str | None]:
    entries = [entry for entry in read_yaml(PRIMARY)["defaults"] if isinstance(entry, dict)]
    return {group.removeprefix("optional "): name for entry in entries for group, name in entry.items()}


@cache
def read_yaml(file: Path) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(OmegaConf.load(file))
    return values


def merged(base: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in above.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


@cache
def comments() -> dict[str, str]:
    """The comment after each key in config.yaml and in the groups' files. A group's own is under `defaults.GROUP`."""
    found: dict[str, str] = {}
    for file in [PRIMARY, *(file for group in groups() for file in sorted(CONF.glob(f"{group}/*.yaml")))]:
        lines = file.read_text(encoding="utf-8").splitlines()
        parents = {} if file == PRIMARY or GLOBAL in lines else {-1: file.parent.name}
        for line in filter(None, map(COMMENTED_KEY.fullmatch, lines)):
            indent, name, comment = len(line[1]), line[2], line[3]
            parents = {depth: parent for depth, parent in parents.items() if depth < indent} | {indent: name}
            if comment:
                found.setdefault(".".join(parents.values()), comment)
    return found
