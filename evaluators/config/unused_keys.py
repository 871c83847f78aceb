"""Keys and environment variables that nothing reads. Most are misspellings, which must not pass in silence."""

import os
import re
from collections.abc import Container, Iterable
from difflib import get_close_matches
from functools import cache

import yaml
from omegaconf import DictConfig, OmegaConf

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.evaluators.config.build import Unread
from tracemark.evaluators.config.recommended import RECOMMENDED
from tracemark.evaluators.config.search_path import CONF, user_folders

VARIABLES = ("KEY", "DATA", "STORE", "CONF")


def refuse_unused(composed: DictConfig, overrides: list[str], added: Iterable[str], passed: Container[str]) -> None:
    """Those that no class of settings would see. One that an interpolation uses is read."""
    unused = [str(key) for key in composed if key not in top_level_keys() and key not in passed]
    without_class = ["sampling", "mode"]
    if "rule" not in composed.get("watermark", ()):
        without_class.append("watermark")
    for key in added:
        group, *inner = key.split(".")
        if inner and (group in without_class or RECOMMENDED in inner):
            unused.append(key)
    for key in unused:
        if not _interpolated(key, [str(OmegaConf.to_container(composed)), *overrides]):
            raise Unread(key)


def check_environment() -> None:
    """A near miss is refused: TRACEMARK_KEYS, say, would leave texts watermarked with the public key."""
    for name in os.environ:
        ending = re.fullmatch(r"TRACE_?MARKS?_*(.*)", name.upper())
        if not ending or name in (f"TRACEMARK_{each}" for each in VARIABLES) or _interpolated(name, []):
            continue
        near = [each for each in VARIABLES if each in ending[1]] or get_close_matches(ending[1], VARIABLES, 1)
        if near and f"TRACEMARK_{near[0]}" not in os.environ:
            raise TracemarkError(f"tracemark does not read the variable {name}. Set TRACEMARK_{near[0]}, or unset it")
        notice(f"tracemark does not read the variable {name}")


def _interpolated(key: str, texts: list[str]) -> bool:
    """In any file that could be chosen, since another job or point of the same command may be the one that uses it."""
    files = (file for folder in (CONF, *user_folders()) for file in folder.rglob("*.yaml") if file.is_file())
    use = re.compile(rf"\$\{{\s*(?:[\w.]+:\s*['\"]?)?\.*{re.escape(key)}(?![\w-])")
    return any(map(use.search, texts)) or any(use.search(file.read_text("utf-8", "replace")) for file in files)


@cache
def top_level_keys() -> set[str]:
    keys = yaml.safe_load((CONF / "config.yaml").read_text(encoding="utf-8"))
    return {*keys, *(group.name for group in CONF.iterdir() if group.is_dir())}
