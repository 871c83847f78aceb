"""What a store holds, and the removal of its stages."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import log
from tracemark.bench.files import reading, remove
from tracemark.bench.store.claims import claimed
from tracemark.bench.store.stage_folder import DESCRIPTION, LOCK


@dataclass(frozen=True)
class StoredStage:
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
        """False if a job uses the stage. The lock file stays, so that a job waiting on it still excludes others."""
        try:
            with FileLock(self.path / LOCK, timeout=0):
                if self.name not in claimed(self.path.parents[1]):
                    for entry in sorted(self.path.iterdir(), key=lambda entry: entry.name == DESCRIPTION):
                        if entry.name != LOCK:
                            remove(entry)
                    return True
        except Timeout:
            pass
        except OSError as error:
            raise TracemarkError(f"cannot delete {self.path}: {error.strerror}") from error
        log.warning("%s is in use, and is left alone", self.path)
        return False


def inventory(root: Path) -> list[StoredStage]:
    """Largest first. Only folders that describe themselves as stages count."""
    stages = []
    for file in root.glob(f"*/*/{DESCRIPTION}"):
        with reading(file), suppress(FileNotFoundError):  # it has just been pruned
            stages.append(StoredStage(file.parent, _size(file.parent), file.stat().st_mtime, _about(file)))
    return sorted(stages, key=lambda stage: -stage.bytes)


def _size(folder: Path) -> int:
    size = 0
    for place, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # a running job's files come and go
                size += Path(place, name).stat().st_size
    return size


def _about(file: Path) -> str:
    try:
        identity = json.loads(file.read_bytes())["identity"]
        words = [f"model {identity['model'][:6]} {identity['dtype']}"] if "dtype" in identity else []
        if length := identity.get("length"):
            words += ["t{tokens}_b{block}".format(**length), identity["decoding"]["order"]]
        if watermark := identity.get("watermark"):
            words.append(f"{watermark['rule']['kind']} by {watermark['channel']['kind']}")
        words += sorted(folder.name for folder in file.parent.glob("step-*"))
    except (OSError, ValueError, KeyError, TypeError):
        return "unreadable description"
    return ", ".join(words)
