"""status.json: how far a job has come, and which files in its folder are its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.execution.launchers import leads
from tracemark.bench.execution.progress import log
from tracemark.bench.files import write_json
from tracemark.evaluators.runtime.folders import STATUS, refuse_overwriting, status_of


@dataclass(frozen=True)
class Status:
    """The list of files is kept in the file alone, since another process of the job may add to it."""

    folder: Path
    overrides: list[str]
    _users: set[Path] = field(default_factory=set)
    """What the folders that it reserved held already."""

    def start(self) -> None:
        self._write("running", [])

    def reserve(self, path: Path) -> None:
        """List a file or folder before it is written, so that even a killed job's files are told from the user's."""
        listed, name = self._listed(), path.relative_to(self.folder).as_posix()
        if name not in listed:
            refuse_overwriting([path])
            self._users.update(path.rglob("*"))
            self._write("running", [*listed, name])

    def finish(self) -> None:
        self._write("finished", self._written())

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            try:
                self._write("failed", self._listed(), error=first_line(error))
            except TracemarkError:  # a full disk must not hide the first error
                log.warning("Could not mark %s as failed", self.folder)
            raise

    def _listed(self) -> list[str]:
        return list(status_of(self.folder).get("files", ()))

    def _written(self) -> list[str]:
        """With each folder as its files, so that one which the user adds later is not taken for the job's."""
        places = (self.folder / name for name in self._listed())
        files = {file for place in places for file in (place, *place.rglob("*")) if file.is_file()}
        return sorted(file.relative_to(self.folder).as_posix() for file in files - self._users)

    def _write(self, state: str, files: list[str], **cause: str) -> None:
        if leads():
            write_json(self.folder / STATUS, {"status": state, "overrides": self.overrides, **cause, "files": files})
