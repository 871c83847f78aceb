"""A run's folder may have been used before. What an earlier job wrote there goes, and nothing else does."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.errors import TracemarkError
from bench.files import PARTIAL, remove
from bench.progress import log

STATUS, SWEEP, PLAN = "status.json", "multirun.yaml", "plan.json"
RESULT_FILES = ("results.json", "results.csv", "scores.jsonl", "samples.jsonl", "matrices.json")
HYDRAS = ("tracemark.log", ".hydra/config.yaml", ".hydra/hydra.yaml", ".hydra/overrides.yaml")
SUFFIX = r"(-(cma|ira|cca|multi|family|quantised|custom)-\w+-t\d+_b\w+)?"
UNLISTED = re.compile(
    rf"""attacked\.jsonl | trajectories\.npz | trajectories{SUFFIX}/[^/]+-(reference|calibration|test)\.npz
    | tables/((table1|table2|table8|commits|modes|ranking)\.md | (table2|(open_set|spectra|confusion){SUFFIX})\.csv)
    | figures/(marked_text\.html | (loss|auc|roc_bands|effect_sweeps|forgery|watermark_roc|length|quality|commits)\.png
      | robustness(_auc)?\.png | (attribution_roc|spectra|confusion|pooling){SUFFIX}\.png
      | (ddm|confidence|filtered|history|summaries)_heatmap{SUFFIX}\.png)""",
    re.VERBOSE,
)
"""Cleared where a job left no list of its files: it was killed, or is of the first release."""


def clear_job(folder: Path, inputs: Iterable[Any] = ()) -> None:
    """`inputs` are the new job's settings, any of which may name a file."""
    stale = _left_in(folder)
    if taken := [folder / name for name in (STATUS, *RESULT_FILES) if (folder / name).exists() and not stale]:
        raise TracemarkError(f"{taken[0]} is not from a run, and would be overwritten. Choose another folder")
    _spare(stale, inputs)
    _delete(stale + [folder / PLAN] * _is_plan(folder / PLAN), folder)


def earlier_jobs(folder: Path) -> list[Path]:
    """The folders of the numbered jobs of a sweep that ran here."""
    if not (folder / SWEEP).is_file():
        return []
    return [job for job in folder.iterdir() if job.name.isdigit() and not job.is_symlink() and _left_in(job)]


def clear_jobs(jobs: list[Path], inputs: Iterable[Any] = ()) -> None:
    """Before a new sweep's first job, as it may have fewer or be cut short."""
    _spare([file for job in jobs for file in _left_in(job)], inputs)
    for job in jobs:
        _delete(_left_in(job) + [job / name for name in HYDRAS], job.parent)
    if jobs:
        log.warning(
            "Removed the results of %d earlier jobs from %s; their stages are stored", len(jobs), jobs[0].parent
        )


def holds_job(folder: Path) -> bool:
    return bool(_left_in(folder))


def written_since(folder: Path, places: Iterable[Path], start: int) -> list[str]:
    """The files at or in `places` that are no older than `start`, in nanoseconds."""
    files = (file for place in places for file in (place, *place.rglob("*")) if file.is_file())
    return sorted({os.path.relpath(file, folder) for file in files if file.stat().st_mtime_ns >= start})


def _left_in(folder: Path) -> list[Path]:
    """results.json comes first and status.json last, so that a clearing that is cut short misleads nobody."""
    status, results = _json(folder / STATUS), {}
    if not (isinstance(status, dict) and {"status", "overrides"} <= status.keys()):
        status, results = {}, _json(folder / "results.json")
        if not (isinstance(results, dict) and {"format_version", "rows"} <= results.keys()):
            return []
    places = [folder, *(each for name in ("figures", "tables", "trajectories*") for each in folder.glob(name))]
    nearby = [file for place in places if place.is_dir() for file in place.iterdir()]
    if "files" in status:
        listed = [folder / name for name in status["files"] if ".." not in Path(name).parts and name[:1] != "/"]
    else:
        listed = [file for file in nearby if UNLISTED.fullmatch(file.relative_to(folder).as_posix())]
    listed += [file for file in nearby if file.name.startswith(PARTIAL)]
    return [file for file in (*(folder / name for name in RESULT_FILES), *listed, folder / STATUS) if file.is_file()]


def _spare(stale: list[Path], inputs: Iterable[Any]) -> None:
    doomed = {os.path.realpath(file) for file in stale}
    for value in inputs if doomed else ():
        if isinstance(value, str) and os.path.realpath(re.sub("^~(?=/)", lambda _: str(Path.home()), value)) in doomed:
            raise TracemarkError(
                f"this job reads {value}, and would replace the run that holds it. Choose another folder"
            )


def _delete(files: list[Path], top: Path) -> None:
    for file in files:
        remove(file)
        for parent in file.parents[: len(file.parts) - len(top.parts) - 1]:
            with suppress(OSError):  # it holds something else
                parent.rmdir()


def _is_plan(file: Path) -> bool:
    lines = _json(file)
    return isinstance(lines, list) and bool(lines) and all(isinstance(each, dict) and "stage" in each for each in lines)


def _json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
