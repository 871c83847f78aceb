"""What an experiment finds, and the files that hold it."""

import json
import math
import platform
import subprocess
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from bench.errors import TracemarkError, first_line
from bench.files import check_format, write_json, write_jsonl, write_text
from bench.hashing import digest
from evaluators.arms import Arm
from evaluators.metrics import RATES, Scores
from evaluators.tables import write_csv

FORMAT_VERSION = 1
AT_RATES = [f"{side}_at_{rate}" for side in ("tpr", "fpr") for rate in RATES]
METRICS = ("auc", "accuracy", *AT_RATES, "tpr", "fpr", "ppl", "task_accuracy")
"""Every row of a compared arm has these in results.json, null where they do not apply."""
LIBRARIES = ("tracemark", "torch", "transformers", "lightning", "datasets", "peft", "numpy", "scikit-learn")


@dataclass
class Row:
    values: dict[str, Any]
    scores: Scores | None = None
    arm: Arm | None = None

    def __post_init__(self) -> None:
        if self.arm:
            self.values["arm"] = digest(asdict(self.arm))[:16]


@dataclass(frozen=True)
class Matrix:
    kind: Literal["heatmap", "confusion"]
    title: str
    values: list[list[float]]
    """Steps × positions; or sources × choices, both in the order of `names`."""
    names: list[str] = field(default_factory=list)


@dataclass
class Outcome:
    rows: list[Row] = field(default_factory=list)
    samples: list[dict[str, Any]] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)

    def extend(self, other: "Outcome") -> None:
        self.rows += other.rows
        self.samples += other.samples
        for key, value in other.provenance.items():
            earlier = self.provenance.get(key)
            self.provenance[key] = earlier | value if isinstance(earlier, dict) else value

    def drop_repeats(self) -> None:
        """Arms share controls and texts. Keep each once, and put the controls last."""
        controls = {row.values["generation"]: row for row in self.rows if row.values["watermark"] == "none"}
        self.rows = [row for row in self.rows if row.values["watermark"] != "none"] + list(controls.values())
        samples: dict[tuple[str, Any], dict[str, Any]] = {}
        for sample in self.samples:
            samples.setdefault((sample["generation"], sample["id"]), sample)
        self.samples = list(samples.values())

    @property
    def table(self) -> list[dict[str, Any]]:
        return [row.values for row in self.rows]


def write_results(
    folder: Path, outcome: Outcome, matrices: list[Matrix], config: dict[str, Any], cost: dict[str, Any]
) -> None:
    """results.json comes last: where it exists, the other files are whole."""
    write_jsonl(folder / "scores.jsonl", _score_lines(outcome))
    if outcome.samples:
        write_jsonl(folder / "samples.jsonl", outcome.samples)
    if matrices:
        write_text(folder / "matrices.json", json.dumps([asdict(each) for each in matrices], allow_nan=False))
    write_csv(folder / "results.csv", outcome.table)
    provenance = {**_code_state(), "python": platform.python_version(), **outcome.provenance}
    provenance["versions"] = {name: version(name) for name in LIBRARIES}
    contents = {"config": config, "provenance": provenance, "cost": cost, "rows": list(map(_filled, outcome.rows))}
    contents["arms"] = {row.values["arm"]: asdict(row.arm) for row in outcome.rows if row.arm}
    write_json(folder / "results.json", {"format_version": FORMAT_VERSION, **contents})


def read_results(folder: Path) -> dict[str, Any]:
    file = folder / "results.json"
    try:
        results = json.loads(file.read_bytes())
        check_format(results["format_version"], FORMAT_VERSION, file)
    except FileNotFoundError:
        raise TracemarkError(f"{folder} has no results.json. Give the folder of one finished run") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise TracemarkError(f"{file} is not a whole results file ({first_line(error)})") from error
    return results


def _filled(row: Row) -> dict[str, Any]:
    names = (name + end for name in METRICS for end in ("", "_lo", "_hi"))
    return row.values | {name: None for name in names if row.arm and name not in row.values}


def _score_lines(outcome: Outcome) -> Iterator[dict[str, Any]]:
    for index, row in enumerate(outcome.rows):
        if scores := row.scores:
            for name, label, value in zip(scores.ids, scores.labels, scores.values.tolist(), strict=True):
                yield {
                    "row": index,
                    "id": name,
                    "label": int(label),
                    "score": None if math.isnan(value) else value,
                }


def _code_state() -> dict[str, Any]:
    """The checkout's commit. An installed copy has none, even inside someone else's repository."""
    root = Path(__file__).parents[1]

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=True).stdout

    try:
        if (root / ".git").exists():
            return {"commit": git("rev-parse", "HEAD").strip(), "dirty": bool(git("status", "--porcelain"))}
    except (OSError, subprocess.CalledProcessError):
        pass
    return {"commit": None, "dirty": None}
