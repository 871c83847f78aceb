"""What a used folder holds: which of its files are an earlier job's or sweep's, and which are the user's."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tracemark.bench.errors import TracemarkError
from tracemark.bench.files import PARTIAL, remove
from tracemark.evaluators.runtime.swap import CURRENT, PENDING, SWAP, remove_empty_parents

STATUS, SWEEP, PLAN = "status.json", "multirun.yaml", "plan.json"
RESULT_FILES = ("results.json", "results.csv", "scores.jsonl", "metrics.jsonl", "samples.jsonl", "matrices.json")
HYDRAS = ("tracemark.log", ".hydra/config.yaml", ".hydra/hydra.yaml", ".hydra/overrides.yaml")
SUFFIX = r"(-(cma|ira|cca|multi|family|quantised|custom)-\w+-t\d+_b\w+)?"
OUR_NAMES = re.compile(
    rf"""attacked\.jsonl | trajectories\.npz | trajectories{SUFFIX}/[^/]+-(reference|calibration|test)\.npz
    | tables/((table1|table2|table8|commits|modes|ranking)\.md | (table2|(open_set|spectra|confusion){SUFFIX})\.csv)
    | figures/(marked_text\.html | (loss|auc|roc_bands|effect_sweeps|forgery|watermark_roc|length|quality|commits)\.png
      | robustness(_auc)?\.png | (attribution_roc|spectra|confusion|pooling){SUFFIX}\.png
      | (ddm|confidence|filtered|history|summaries)_heatmap{SUFFIX}\.png)""",
    re.VERBOSE,
)
"""Taken for a job's where it left no list of its files, as in the first release, or listed only their folder."""


def has_results(folder: Path) -> bool:
    """results.json is written last of the results, so this holds even if the job then stopped over a figure."""
    results = _json(folder / "results.json")
    return isinstance(results, dict) and {"format_version", "rows"} <= results.keys()


def status_of(folder: Path) -> dict[str, Any]:
    """Empty where no job has left a status."""
    status = _json(folder / STATUS)
    return status if isinstance(status, dict) and {"status", "overrides"} <= status.keys() else {}


def holds_job(folder: Path) -> bool:
    return bool(status_of(folder)) or has_results(folder)


def numbered_jobs(folder: Path) -> list[Path]:
    """The folders of the numbered jobs of a sweep that ran here."""
    if not (folder / SWEEP).is_file():
        return []
    return [job for job in folder.iterdir() if job.name.isdigit() and not job.is_symlink() and holds_job(job)]


def job_files(folder: Path) -> list[Path]:
    """What the job here wrote, less Hydra's files. status.json is last, as it says which the others are."""
    plan = [folder / PLAN] if _is_plan(folder / PLAN) else []
    if not holds_job(folder):
        return plan
    places = [folder, *(each for name in ("figures", "tables", "trajectories*") for each in folder.glob(name))]
    nearby = [file for place in places if place.is_dir() for file in place.iterdir()]
    recognised = [file for file in nearby if OUR_NAMES.fullmatch(file.relative_to(folder).as_posix())]
    status = status_of(folder)
    if "files" in status:
        listed = [folder / name for name in status["files"] if ".." not in Path(name).parts and name[:1] != "/"]
        listed += [file for file in recognised if file.parent in listed]
    else:
        listed = recognised
    listed += [file for file in nearby if file.name.startswith(PARTIAL)]
    results = [folder / name for name in RESULT_FILES]
    return [file for file in (*results, *listed, *plan, folder / STATUS) if file.is_file()]


def refuse_users_results(folder: Path) -> None:
    """A file with the name of one of our results, where no job has run, is the user's own."""
    if not holds_job(folder):
        refuse_overwriting(folder / name for name in (STATUS, *RESULT_FILES))


def refuse_overwriting(files: Iterable[Path]) -> None:
    for file in files:
        if file.is_file():
            raise TracemarkError(
                f"{file} is not from a run, and would be overwritten. Move it, or choose another folder"
            )


def refuse_replacing_inputs(stale: Iterable[Path], inputs: Iterable[Any]) -> None:
    """`inputs` are the new job's settings, any of which may name a file."""
    doomed = {os.path.realpath(file) for file in stale}
    for value in inputs if doomed else ():
        if isinstance(value, str) and os.path.realpath(re.sub("^~(?=/)", lambda _: str(Path.home()), value)) in doomed:
            raise TracemarkError(
                f"this job reads {value}, and would replace the run that holds it. Choose another folder"
            )


def delete(files: Iterable[Path], folder: Path) -> None:
    """With the folders inside `folder` that this empties."""
    for file in files:
        remove(file)
        remove_empty_parents(file, folder)


def attempts(folder: Path) -> list[Path]:
    """The folders of the runs that were started to replace this one and have not, oldest first."""
    others = (folder / SWAP).resolve(), (folder / CURRENT).resolve()
    return sorted(each for each in (folder / PENDING).glob("*") if each.is_dir() and each.resolve() not in others)


def later_attempt(folder: Path) -> Path | None:
    """The last of those in which a job began. A report says that it is not the run that it shows."""
    begun = [each for each in attempts(folder) if any(each.rglob(STATUS))]
    return begun[-1] if begun else None


def home_of(folder: Path) -> Path:
    """Where a job's folder will be once its attempt has replaced the earlier run."""
    for attempt in (folder, *folder.parents):
        if attempt.parent.name == PENDING:
            return attempt.parent.parent / folder.relative_to(attempt)
    return folder


def _is_plan(file: Path) -> bool:
    lines = _json(file)
    return isinstance(lines, list) and all(isinstance(each, dict) and "stage" in each for each in lines) and bool(lines)


def _json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
