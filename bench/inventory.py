"""What a store holds, and the removal of its stages."""

import json
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from bench.errors import TracemarkError
from bench.files import remove
from bench.progress import log
from bench.store import DESCRIPTION, LOCK


@dataclass(frozen=True)
class Stored:
    path: Path
    bytes: int
    used: float
    about: str

    @property
    def kind(self) -> str:
        return self.path.parent.name

    @property
    def name(self) -> str:
        return self.path.name

    def delete(self) -> bool:
        """False if a job holds the stage. The lock file stays, so that a job waiting on it still excludes others."""
        try:
            with FileLock(self.path / LOCK, timeout=0):
                for entry in sorted(self.path.iterdir(), key=lambda entry: entry.name == DESCRIPTION):
                    if entry.name != LOCK:
                        remove(entry)
        except Timeout:
            log.warning("%s is in use, and is left alone", self.path)
            return False
        except OSError as error:
            raise TracemarkError(f"cannot delete {self.path}: {error.strerror}") from error
        return True


def inventory(root: Path) -> list[Stored]:
    """Largest first. Only folders that describe themselves as stages count."""
    stages = []
    for file in root.glob(f"*/*/{DESCRIPTION}"):
        size = sum(each.stat().st_size for each in file.parent.rglob("*") if each.is_file())
        stages.append(Stored(file.parent, size, file.stat().st_mtime, _about(file)))
    return sorted(stages, key=lambda stage: -stage.bytes)


def _about(file: Path) -> str:
    try:
        identity = json.loads(file.read_bytes())["identity"]
        words = [f"model {identity['model'][:6]} {identity['dtype']}"] if "dtype" in identity else []
        if length := identity.get("length"):
            words += ["t{tokens}_b{block}".format(**length), identity["decoding"]["order"]]
        if mark := identity.get("watermark"):
            words.append(f"{mark['rule']['kind']} by {mark['channel']['kind']}")
        words += sorted(folder.name for folder in file.parent.glob("step-*"))
    except (ValueError, KeyError, TypeError):
        return "unreadable description"
    return ", ".join(words)
