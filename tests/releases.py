"""Where the work that earlier releases stored is kept, and how to run and compare it today."""

import json
import re
from pathlib import Path

import pytest

from tests.conftest import Run

FIXTURE = Path(__file__).parent / "fixtures" / "release_0_1"
KEPT = FIXTURE.with_name("release_0_1_user")
UPGRADE = {
    r"from bench import": "from tracemark import",
    r"evaluators\.experiments\.watermark\.Watermarking": "tracemark.WatermarkExperiment",
    r"evaluators\.experiments\.tasks\.Tasks": "tracemark.TaskExperiment",
    r"evaluators\.studies\.pooling\.Pooling": "tracemark.PoolingView",
    r"_target_: evaluators\.studies\.watermark_views\.Ranking": (
        "{ _target_: tracemark.TableView, name: ranking, detectors: [all], negatives: human, sections: [attack], "
        "rank_by: tpr_at_1pct, metrics: [ppl, distinct_bigrams, tpr_at_1pct, fpr_at_1pct, meaning_kept] }"
    ),
    r"\bsuggests\b": "recommended",
    r"_target_: bench(\.[a-z_]+)*\.": "_target_: tracemark.",
}


def upgraded(text):
    """The changelog's steps for a user's own Python files, YAML files and overrides."""
    for old, new in UPGRADE.items():
        text = re.sub(old, new, text)
    return text


def overrides(name):
    return [*json.loads(Path(f"runs/{name}/status.json").read_text())["overrides"], *its_detector(name)]


def its_detector(name):
    """The changelog's step for a run whose default detector was `exact`."""
    detectors = [row["detector"] for row in Run(f"runs/{name}").rows if row.get("detector")]
    return ["detector=exact"] if "exact" in detectors else []


def assert_same_figures(old, new):
    """Bounds and `arm` may differ from the first release's."""
    kept = {key: value for key, value in old.items() if key != "arm" and not key.endswith(("_lo", "_hi"))}
    if old.get("detector") == "scan":  # its nominal thresholds now hold for one key
        kept = {key: value for key, value in kept.items() if "pr_at_" not in key or key.startswith("calibrated")}
    assert {key: new[key] for key in kept} == pytest.approx(kept) and old.keys() <= new.keys()
