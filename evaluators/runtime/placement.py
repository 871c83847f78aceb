"""Where a command's run is written, so that finished results are replaced only by finished ones.

A folder with no results is written in place. Otherwise the whole run, with Hydra's own files, is an attempt in a
folder of its own under .pending/, and takes the earlier run's place once it has finished.
"""

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.launchers import leads
from tracemark.bench.execution.progress import log
from tracemark.bench.files import write_text
from tracemark.evaluators.runtime import folders
from tracemark.evaluators.runtime.folders import HYDRAS, PLAN, SWEEP, has_results, holds_job, job_files, status_of
from tracemark.evaluators.runtime.swap import PENDING, files_under, require_links, settle, swap

NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


@dataclass(frozen=True)
class Target:
    """The folder that a command names, and what it will write there."""

    folder: Path
    jobs: Sequence[Path] | None
    """Each job's folder. None where a sweeper chooses its jobs as it goes."""
    inputs: Sequence[Any]
    """The jobs' settings, any of which may name a file."""
    dry: bool


@contextmanager
def placed(target: Target) -> Iterator[Path]:
    """Yield the folder for Hydra to write to."""
    folder = target.folder
    try:
        with ExitStack() as held:
            alone = leads() and _take(_lock(folder, "folder"), held)
            if alone:
                settle(folder)
            if not target.dry:
                _refuse_losses(target)
            if alone and not target.dry:
                _remove_attempts(folder, with_results=False)
            if alone and _is_free(target):
                yield from _in_place(target)
                return
        with _attempt(target) as attempt:
            yield attempt
    finally:
        with suppress(OSError):  # an attempt is kept there
            (folder / PENDING).rmdir()


def _earlier_jobs(folder: Path, jobs: Sequence[Path] | None) -> list[Path]:
    """Those that a run of these jobs replaces. A job that hydra.sweep.subdir named otherwise is not among them."""
    return list(filter(holds_job, dict.fromkeys([folder, *folders.numbered_jobs(folder), *(jobs or ())])))


def _earlier_files(folder: Path, jobs: Sequence[Path] | None) -> list[Path]:
    files = []
    for job in _earlier_jobs(folder, jobs):
        files += [*(job / name for name in HYDRAS), *job_files(job)]
    if folders.numbered_jobs(folder):
        files.append(folder / SWEEP)
    return [file for file in files if file.is_file()]


def _refuse_losses(target: Target) -> None:
    for job in target.jobs or ():
        folders.refuse_users_results(job)
    folders.refuse_replacing_inputs(_earlier_files(target.folder, target.jobs), target.inputs)


def _is_free(target: Target) -> bool:
    """Whether Hydra can write here, and leave nothing that describes a run which it does not belong to."""
    earlier = _earlier_jobs(target.folder, target.jobs)
    if target.dry and earlier:
        return False
    swept = list(target.folder.iterdir()) if (target.folder / SWEEP).is_file() else []
    return not any(map(has_results, [*earlier, *swept]))


def _in_place(target: Target) -> Iterator[Path]:
    """Any earlier jobs here have no results. They go at once, as a new sweep may have fewer or be cut short."""
    if target.dry:
        yield target.folder
        return
    folders.delete(_earlier_files(target.folder, target.jobs), target.folder)
    yield target.folder
    _remove_attempts(target.folder, with_results=True)


@contextmanager
def _attempt(target: Target) -> Iterator[Path]:
    folder = target.folder
    attempt = folder / PENDING / f"{datetime.now():%Y-%m-%d-%H-%M-%S-%f}-{os.getpid()}"
    with ExitStack() as held:
        _take(lock := _lock(folder, attempt.name), held)
        if leads() and not target.dry:
            _require_links(folder, Path(lock.lock_file))
        try:
            yield attempt
        except BaseException:
            try:
                _conclude(target, attempt, stopped=True)
            except (OSError, TracemarkError) as second:  # it must not hide the first
                log.warning("%s", second)
            raise
        _conclude(target, attempt, stopped=False)


def _require_links(folder: Path, file: Path) -> None:
    try:
        require_links(folder, file.absolute())
    except OSError as error:
        if error.errno not in NO_LINKS:
            raise
        raise TracemarkError(
            f"{folder} holds a run, which cannot be replaced safely on a file system without links. "
            "Choose another folder"
        ) from error


def _conclude(target: Target, attempt: Path, stopped: bool) -> None:
    """Put the attempt in the earlier run's place, or keep it aside."""
    folder = target.folder
    begun = [place for place in (attempt, *attempt.rglob("*/")) if holds_job(place)]
    if not begun:  # a dry run, or a process that another leads
        for plan in attempt.rglob(PLAN):
            write_text(folders.home_of(plan), plan.read_text(encoding="utf-8"))
        shutil.rmtree(attempt, ignore_errors=True)
        return
    if any(map(has_results, begun)):
        with ExitStack() as held:
            if not _take(lock := _lock(folder, "folder"), held):
                log.warning("Waiting for the command that is writing to %s", folder)
                _take(lock, held, wait=True)
            settle(folder)
            if _may_replace(target, begun, stopped):
                _replace(folder, attempt, begun)
                return
    log.warning("%s is unchanged. This unfinished attempt to replace it is in %s", folder, attempt)


def _may_replace(target: Target, begun: list[Path], stopped: bool) -> bool:
    """If every job finished; or if all have ended, and each that it replaces with results has finished anew."""
    ended = [job for job in begun if status_of(job).get("status") != "running"]
    finished = [job for job in ended if has_results(job) and status_of(job).get("status") != "failed"]
    if target.jobs is None:
        return not stopped and finished == begun
    if len(finished) == len(target.jobs):
        return True
    earlier = filter(has_results, _earlier_jobs(target.folder, target.jobs))
    redone = [_overrides(job) for job in finished]
    return len(ended) == len(target.jobs) and all(_overrides(job) in redone for job in earlier)


def _overrides(job: Path) -> list[str] | None:
    status = status_of(job)
    return sorted(status["overrides"]) if status else None


def _replace(folder: Path, attempt: Path, begun: list[Path]) -> None:
    earlier = _earlier_files(folder, [folders.home_of(job) for job in begun])
    names = files_under(attempt)
    try:
        folders.refuse_overwriting({folder / name for name in names if not _is_hydras(name)} - set(earlier))
        for name in names:
            if name.name in ("hydra.yaml", SWEEP):
                _record_home(attempt / name, attempt)
        swap(folder, earlier, attempt)
    except (OSError, TracemarkError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise TracemarkError(f"the new run is in {attempt}, as it could not replace {folder}: {cause}") from error
    _remove_attempts(folder, with_results=True)


def _is_hydras(name: Path) -> bool:
    """Hydra itself would overwrite these, whatever the user has named them."""
    return name.suffix in (".log", ".yaml") or name.name == PLAN or any(part.startswith(".") for part in name.parts)


def _record_home(file: Path, attempt: Path) -> None:
    """Hydra's record names the attempt's folder, which is about to go."""
    write_text(file, file.read_text(encoding="utf-8").replace(f"/{PENDING}/{attempt.name}", ""))


def _remove_attempts(folder: Path, with_results: bool) -> None:
    """Those that no living command holds."""
    for attempt in folders.attempts(folder):
        if with_results or not any(attempt.rglob("results.json")):
            with ExitStack() as held, suppress(OSError):  # it may be another user's
                if _take(_lock(folder, attempt.name), held):
                    shutil.rmtree(attempt)
    for file in (folder / PENDING).glob("*.lock"):  # of a command that was killed
        with ExitStack() as held, suppress(OSError):
            _take(FileLock(file), held)


def _lock(folder: Path, name: str) -> Any:
    """The system frees it if its holder is killed."""
    return FileLock(folder / PENDING / f"{name}.lock")


def _take(lock: Any, held: ExitStack, wait: bool = False) -> bool:
    """Hold the lock until `held` closes, and then remove its file."""
    try:
        held.enter_context(lock.acquire(blocking=wait))
    except Timeout:
        return False
    held.callback(Path(lock.lock_file).unlink, missing_ok=True)
    return True
