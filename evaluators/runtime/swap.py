"""Exchanges one set of a folder's files for another, in a single step. The folder's other files are not touched.

A rename moves only one file. So each name first becomes a symbolic link that leads, through one shared link, to the
content that it has. Renaming the shared link turns them all at once, and then they become plain files again.
Wherever this is cut short, the folder reads as all of the old set or all of the new one, and `settle` tidies it.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PENDING = ".pending"
"""Inside a run's folder: the runs that wait to replace it, and the means of the exchange."""
SWAP = f"{PENDING}/swap"
OLD, CURRENT, NAMES = f"{SWAP}/old", f"{SWAP}/current", f"{SWAP}/names"


def swap(folder: Path, old: Iterable[Path], source: Path) -> None:
    """Replace the files `old` by those under `source`. An OSError means that nothing was replaced."""
    names = list(dict.fromkeys([*(file.relative_to(folder) for file in old), *files_under(source)]))
    try:
        (folder / OLD).mkdir(parents=True)
        (folder / NAMES).write_bytes(b"\0".join(map(os.fsencode, names)))
        _point(folder, folder / CURRENT, folder / OLD)
        for name in names:
            _route(folder, name)
        _point(folder, folder / CURRENT, source)
    finally:
        with suppress(OSError):  # the links read as well as plain files, and the next command tries again
            settle(folder)


def settle(folder: Path) -> None:
    """Turn the links of an exchange back into plain files, of whichever set they lead to."""
    source = (folder / CURRENT).resolve()
    if (folder / CURRENT).is_symlink() and (folder / PENDING).resolve() in source.parents:
        for name in map(os.fsdecode, (folder / NAMES).read_bytes().split(b"\0")):
            place = folder / name
            if place.is_symlink() and place.readlink().as_posix().endswith(f"{CURRENT}/{Path(name).as_posix()}"):
                if os.path.lexists(source / name):
                    (source / name).replace(place)
                else:
                    place.unlink()
            remove_empty_parents(place, folder)
        (folder / CURRENT).unlink()
        shutil.rmtree(source, ignore_errors=True)
    if (folder / SWAP).exists():
        shutil.rmtree(folder / SWAP)


def require_links(folder: Path, file: Path) -> None:
    """Raise OSError if the file system cannot make the links of an exchange. `file` is any file of ours."""
    probe = folder / PENDING / f"{file.name}.probe"
    for make in (probe.hardlink_to, probe.symlink_to):
        make(file)
        probe.unlink()


def files_under(folder: Path) -> list[Path]:
    """By their names within it. A link counts as a file."""
    found = (file for file in folder.rglob("*") if file.is_symlink() or file.is_file())
    return sorted(file.relative_to(folder) for file in found)


def remove_empty_parents(file: Path, top: Path) -> None:
    for parent in file.relative_to(top).parents[:-1]:
        with suppress(OSError):  # it holds something else
            (top / parent).rmdir()


def _route(folder: Path, name: Path) -> None:
    """Make the name a link through the shared one, without changing what it reads as."""
    place, kept = folder / name, folder / OLD / name
    if place.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.hardlink_to(place.resolve())
    place.parent.mkdir(parents=True, exist_ok=True)
    _point(folder, place, folder / CURRENT / name)


def _point(folder: Path, link: Path, target: Path) -> None:
    """The link is relative, so that it survives a move of the folder."""
    scratch = folder / SWAP / "link"
    way_back = os.path.relpath(folder.resolve(), link.parent.resolve())
    scratch.symlink_to(Path(way_back, target.relative_to(folder)))
    scratch.replace(link)
