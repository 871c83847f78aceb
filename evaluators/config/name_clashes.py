"""A user's config file that has the name of one of ours. Hydra would read ours, so a job that needs it is refused."""

import filecmp
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.types import RunMode

from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.config.overrides import parse
from tracemark.evaluators.config.search_path import CONF, user_folders
from tracemark.evaluators.config.unused_keys import top_level_keys


def refuse_hidden_files(hydra: Any, primary: str, overrides: Sequence[str]) -> None:
    """Of the files that these overrides compose. An unchanged copy of ours does no harm."""
    hidden = [(folder, name) for folder in user_folders() for name in _changed_copies(folder)]
    main = next(source.path for source in hydra.config_loader.get_sources() if source.provider == "main")
    if not hidden or Path(main).resolve() != CONF:  # --config-path reads another folder in place of ours
        return
    defaults = hydra.config_loader.compute_defaults_list(primary, list(overrides), RunMode.RUN).defaults
    composed = {each.config_path.removesuffix(".yaml") for each in defaults}
    chosen = {f"{each.key_or_group}/{each.value()}" for each in map(parse, overrides)}
    for folder, name in hidden:
        if name.with_suffix("").as_posix() in (chosen if _is_another_apps(folder) else composed):
            fix = "choose it with --config-name" if name.stem == "config" else "choose it by its new name"
            raise TracemarkError(
                f"{folder / name} has the name of a file of tracemark's own, which would be read in its place. "
                f"Rename yours, and {fix}"
            )


def _changed_copies(folder: Path) -> list[Path]:
    names = (file.relative_to(folder) for pattern in ("*.y*ml", "*/*.y*ml") for file in folder.glob(pattern))
    twins = {name: CONF / name.with_suffix(".yaml") for name in names}
    return [name for name, ours in twins.items() if ours.is_file() and _differ(folder / name, ours)]


def _differ(file: Path, ours: Path) -> bool:
    """In more than comments and layout."""
    return file.is_file() and not filecmp.cmp(file, ours, shallow=False) and _read(file) != _read(ours)


def _is_another_apps(folder: Path) -> bool:
    """The user's own Hydra app may keep its files in conf/ too, and its logger/wandb.yaml is not meant for us."""
    primary = _read(folder / "config.yaml")
    if not isinstance(primary, dict):
        return False
    entries = (entry for entry in primary.get("defaults") or () if isinstance(entry, dict))
    groups = {str(group).split()[-1].strip("/").partition("/")[0] for entry in entries for group in entry}
    return not {*primary, *groups} <= top_level_keys()


def _read(file: Path) -> Any:
    """None if it cannot be read as YAML."""
    try:
        return yaml.safe_load(file.read_bytes())
    except (OSError, yaml.YAMLError):
        return None
