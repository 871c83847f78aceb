"""The files of one training run in the store.

`step-N/` is an ordinary Hugging Face folder, or a peft adapter. `resume-N/` adds the optimiser's
state, for the latest step only. Each has a manifest of digests, so damage is seen and redone.
"""

import json
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError

from bench.files import atomic, remove, write_json
from bench.hashing import file_digest
from bench.progress import log

MANIFEST = "manifest"
Curve = list[dict[str, float]]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def weights(self, step: int) -> Path:
        return self.folder / f"step-{step}"

    def has(self, step: int) -> bool:
        return _intact(self.weights(step))

    def curve(self, step: int) -> Curve:
        """The losses up to a stored step."""
        return json.loads((self.weights(step) / MANIFEST).read_bytes())["curve"]

    def save(self, step: int, write: Callable[[Path], None], curve: Curve) -> None:
        if not self.has(step):
            _write(self.weights(step), write, curve)

    def save_resume(self, step: int, write: Callable[[Path], None], curve: Curve) -> None:
        """Keep only the furthest state. A rerun for an earlier checkpoint leaves that one alone."""
        if step > self.furthest():
            older = self._resume_points()
            _write(self.folder / f"resume-{step}", lambda folder: write(folder / "state.ckpt"), curve)
            for folder in older.values():
                remove(folder)

    def furthest(self) -> int:
        return max(self._resume_points(), default=0)

    def resume_before(self, step: int) -> tuple[Path | None, Curve]:
        """The latest state from which `step` can still be reached."""
        for number, folder in sorted(self._resume_points().items(), reverse=True):
            if number < step and _intact(folder):
                return folder / "state.ckpt", json.loads((folder / MANIFEST).read_bytes())["curve"]
        return None, []

    def _resume_points(self) -> dict[int, Path]:
        return {int(folder.name.removeprefix("resume-")): folder for folder in self.folder.glob("resume-*")}


def _write(folder: Path, write: Callable[[Path], None], curve: Curve) -> None:
    with atomic(folder) as scratch:
        scratch.mkdir()
        try:
            write(scratch)
        except (SafetensorError, RuntimeError) as error:  # how these libraries report a full disk
            raise OSError(str(error)) from error
        files = {file.name: file_digest(file) for file in scratch.iterdir()}
        write_json(scratch / MANIFEST, {"files": files, "curve": curve})


def _intact(folder: Path) -> bool:
    if not folder.exists():
        return False
    try:
        files = json.loads((folder / MANIFEST).read_bytes())["files"]
        if all(file_digest(folder / name) == expected for name, expected in files.items()):
            return True
    except (FileNotFoundError, ValueError, KeyError):
        pass
    log.warning("%s is damaged and will be redone", folder)
    remove(folder)
    return False
