"""Where configs and users' method files are looked for. Ours come first; name_clashes.py refuses a clash."""

import os
from pathlib import Path

from tracemark import conf
from tracemark.bench.errors import TracemarkError

CONF = Path(conf.__file__).resolve().parent
VARIABLE = "TRACEMARK_CONF"


def user_folders() -> list[Path]:
    """The folders in TRACEMARK_CONF, then conf/ in the working folder."""
    named = [Path(each).expanduser() for each in os.environ.get(VARIABLE, "").split(os.pathsep) if each]
    if absent := [folder for folder in named if not folder.is_dir()]:
        raise TracemarkError(f"the config folder {absent[0]} does not exist")
    folders = dict.fromkeys(folder.resolve() for folder in (*named, Path("conf")) if folder.is_dir())
    return [folder for folder in folders if folder != CONF]


def options() -> dict[str, list[str]]:
    """Each group's options, the user's among them. sweeps/ holds W&B's files, and is no group."""
    found: dict[str, set[str]] = {}
    for folder in (CONF, *user_folders()):
        for file in folder.glob("*/[!_.]*.yaml"):
            found.setdefault(file.parent.name, set()).add(file.stem)
    return {group: sorted(found[group]) for group in sorted(found.keys() - {"sweeps"})}


def method_file(name: str, group: str) -> Path:
    """Relative to the working folder, to the folder of the YAML file's group, or to a config folder or its parent."""
    places = [Path(), *(place for each in user_folders() for place in (each / group, each, each.parent))]
    for place in places:
        if (file := place / Path(name).expanduser()).is_file():
            return file.resolve()
    raise TracemarkError(f"{name} is not in the working folder, or in or beside a config folder")
