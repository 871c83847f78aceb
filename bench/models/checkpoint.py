"""A checkpoint that a job needs: its size before its weights are fetched, and their download."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tracemark.bench.downloads import refused
from tracemark.bench.models import hub


class File(NamedTuple):
    size: int | None
    """None if the hub does not say."""
    is_there: bool


@dataclass(frozen=True)
class Checkpoint:
    path: str
    revision: str | None = None
    weights: bool = True
    pickled: bool = False
    """PyTorch's own files serve, where it has no safetensors."""
    modules: bool = False
    """It is a sentence encoder, with modules in subfolders."""

    def small_files(self) -> Path:
        """Its folder, once that has its config and tokenizer."""
        return hub.locate(self.path, self.revision, weights=False)

    def download(self) -> None:
        if self.pickled:
            hub.locate_pickled(self.path, self.revision)
        else:
            hub.locate(self.path, self.revision, self.weights)
        if self.modules:
            hub.locate_modules(self.path)

    def files(self) -> dict[str, File]:
        """Those that `download` leaves in the cache."""
        folder = self.small_files()
        sizes = self._listed(folder)
        patterns = list(hub.SMALL_FILES)
        if self.weights:
            has_safetensors = any(_matches(name, "*.safetensors") for name in sizes)
            patterns += hub.WEIGHT_FILES if has_safetensors or not self.pickled else [hub.PICKLED_FILES]
        if self.modules:
            patterns += hub.module_patterns(folder)
        found = {}
        for name, size in sizes.items():
            if any(_matches(name, pattern) for pattern in patterns):
                file = folder / name
                found[name] = File(file.stat().st_size, True) if file.exists() else File(size or None, False)
        return found

    def _listed(self, folder: Path) -> dict[str, int | None]:
        """Every file of the repository, with its size. The hub is asked only if the cache cannot say."""
        from huggingface_hub import HfApi, RepoFile

        if (kept := hub.kept_listing(self.path, folder)) is not None:
            return {file.path: file.size for file in kept}
        if not self.weights or hub.is_local(self.path, self.revision, self.pickled):
            return {file.relative_to(folder).as_posix(): None for file in folder.rglob("*") if file.is_file()}
        hub.ask_for(self.path, self.revision)
        try:
            listed = list(HfApi().list_repo_tree(self.path, revision=self.revision, recursive=True))
        except Exception as error:  # those of the client and of its HTTP library share no base class
            raise refused(self.path, self.revision, "model", error) from error
        return {file.path: file.size for file in listed if isinstance(file, RepoFile)}


def _matches(name: str, pattern: str) -> bool:
    """A pattern without a folder is for the top one alone."""
    return fnmatchcase(name, pattern) and ("/" in pattern or "/" not in name)
