"""The files of one training run in the store.

`step-N/` is an ordinary Hugging Face folder, or a peft adapter. `resume-N/` adds the optimiser's
state, for the latest step only. Each has a manifest of digests, so damage is seen and redone.
"""

import json
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from safetensors import SafetensorError

from tracemark.bench.execution.process_group import ProcessGroup
from tracemark.bench.execution.progress import log
from tracemark.bench.files import atomic, reading, remove, write_json
from tracemark.bench.hashing import file_digest

MANIFEST = "manifest"
Curve = list[dict[str, float]]


class Checkpoints:
    """In a process group the leader alone reads and tidies the folder, and tells the others. All call every method."""

    def __init__(self, folder: Path, group: ProcessGroup | None = None, tidy: bool = True) -> None:
        self.folder, self.group, self.tidy = folder, group or ProcessGroup(), tidy

    def weights(self, step: int) -> Path:
        return self.folder / f"step-{step}"

    def has(self, step: int) -> bool:
        return self._intact(self.weights(step))

    def curve(self, step: int) -> Curve:
        """The losses up to a stored step."""
        return self._curve(self.weights(step))

    def save(self, step: int, write: Callable[[Path], None], curve: Curve) -> None:
        if not self.has(step):
            self._write(self.weights(step), write, curve)

    def save_resume(self, step: int, write: Callable[[Path], None], curve: Curve) -> None:
        """Keep only the furthest state. A rerun for an earlier checkpoint leaves that one alone."""
        if step > self.furthest():
            older = self._resume_points()
            self._write(self.folder / f"resume-{step}", lambda folder: write(folder / "state.ckpt"), curve)
            if self.group.leads:
                for folder in older.values():
                    remove(folder)

    def furthest(self) -> int:
        return max(self._resume_points(), default=0)

    def resume_before(self, step: int) -> tuple[Path | None, Curve]:
        """The latest state from which `step` can still be reached."""
        for number, folder in sorted(self._resume_points().items(), reverse=True):
            if number < step and self._intact(folder):
                return folder / "state.ckpt", self._curve(folder)
        return None, []

    def _resume_points(self) -> dict[int, Path]:
        found = self.folder.glob("resume-*")
        return self.group.share({int(folder.name.removeprefix("resume-")): folder for folder in found})

    def _curve(self, folder: Path) -> Curve:
        with reading(folder):
            curve = json.loads((folder / MANIFEST).read_bytes())["curve"] if self.group.leads else []
        return self.group.share(curve)

    def _write(self, folder: Path, write: Callable[[Path], None], curve: Curve) -> None:
        with atomic(folder) if self.group.leads else nullcontext(folder) as scratch:
            if self.group.leads:
                scratch.mkdir()
            try:
                write(self.group.share(scratch))
            except (SafetensorError, RuntimeError) as error:  # how these libraries report a full disk
                raise OSError(str(error)) from error
            self.group.gather(None)
            if self.group.leads:
                written = (file for file in scratch.rglob("*") if file.is_file())
                files = {file.relative_to(scratch).as_posix(): file_digest(file) for file in written}
                write_json(scratch / MANIFEST, {"files": files, "curve": curve})

    def _intact(self, folder: Path) -> bool:
        with reading(folder):
            whole = self.group.leads and _matches_manifest(folder)
        if self.group.leads and self.tidy and not whole and folder.exists():
            log.warning("%s is damaged and will be redone", folder)
            remove(folder)
        return self.group.share(whole)


def _matches_manifest(folder: Path) -> bool:
    try:
        files = json.loads((folder / MANIFEST).read_bytes())["files"]
        return all(file_digest(folder / name) == expected for name, expected in files.items())
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False
