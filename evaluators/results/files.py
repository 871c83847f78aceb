"""The files that hold a run's results."""

import json
import math
import platform
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tracemark
from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.files import check_format, write_json, write_jsonl, write_text
from tracemark.evaluators.results.corrections import CORRECTIONS
from tracemark.evaluators.results.rows import Matrix, Outcome, Row
from tracemark.evaluators.results.tables import write_csv
from tracemark.evaluators.stats.score_metrics import RATES

FORMAT_VERSION = 1
AT_RATES = [f"{side}_at_{rate}" for side in ("tpr", "fpr") for rate in RATES]
METRICS = ("auc", "accuracy", *AT_RATES, "tpr", "fpr", "ppl", "task_accuracy")
"""Every row that has a key has these in results.json, null where they do not apply."""
LIBRARIES = ("tracemark", "torch", "transformers", "lightning", "datasets", "peft", "numpy", "scikit-learn")


def write_results(
    folder: Path,
    outcome: Outcome,
    matrices: list[Matrix],
    config: dict[str, Any],
    cost: dict[str, Any],
    row_configs: Sequence[dict[str, Any]] = (),
) -> None:
    """results.json comes last: where it exists, the other files are whole."""
    write_jsonl(folder / "scores.jsonl", _score_lines(outcome))
    if outcome.metrics:
        write_jsonl(folder / "metrics.jsonl", _metric_lines(outcome))
    if outcome.samples:
        write_jsonl(folder / "samples.jsonl", outcome.samples)
    if matrices:
        write_text(folder / "matrices.json", json.dumps([asdict(each) for each in matrices], allow_nan=False))
    write_csv(folder / "results.csv", outcome.table)
    provenance = {**_code_state(), "python": platform.python_version(), **outcome.provenance}
    provenance["versions"] = {name: version(name) for name in LIBRARIES}
    provenance["corrections"] = [each.name for each in CORRECTIONS]
    contents = {"config": config, "provenance": provenance, "cost": cost, "rows": list(map(_filled, outcome.rows))}
    contents["arms"] = {row.values["arm"]: row.key.stored() for row in outcome.rows if row.key}
    contents["metrics"] = outcome.metrics
    contents["row_configs"] = list(row_configs)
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
    return row.values | {name: None for name in names if row.key and name not in row.values}


def _score_lines(outcome: Outcome) -> Iterator[dict[str, Any]]:
    for index, row in enumerate(outcome.rows):
        if scores := row.scores:
            keys = [None] * len(scores.ids) if scores.keys is None else scores.keys.tolist()
            for name, label, value, key in zip(scores.ids, scores.labels, scores.values.tolist(), keys, strict=True):
                line = {"row": index, "id": name, "label": int(label), "score": None if math.isnan(value) else value}
                yield line if key is None else line | {"key_index": key}


def _metric_lines(outcome: Outcome) -> Iterator[dict[str, Any]]:
    for index, row in enumerate(outcome.rows):
        for metric, measured in row.measured.items():
            own = measured.samples
            keys = [None] * len(own.ids) if own.keys is None else own.keys.tolist()
            columns = own.ids, own.values.tolist(), own.weights.tolist(), keys, own.prompts or own.ids
            for name, value, weight, key, prompt in zip(*columns, strict=True):
                line = {"row": index, "metric": metric, "id": name, "value": value, "weight": weight}
                if key is not None:
                    line["key_index"] = key
                yield line if prompt == name else line | {"prompt": prompt}


def _code_state() -> dict[str, Any]:
    """The checkout's commit. An installed copy has none, even inside someone else's repository."""
    root = Path(tracemark.__file__).parents[1]

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=True).stdout

    try:
        if (root / ".git").exists():
            return {"commit": git("rev-parse", "HEAD").strip(), "dirty": bool(git("status", "--porcelain"))}
    except (OSError, subprocess.CalledProcessError):
        pass
    return {"commit": None, "dirty": None}
