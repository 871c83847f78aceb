"""`python -m docs.studies.rerun [NAME…]`: run the studies of studies.yaml, and keep each one's rows beside it."""

import json
import os
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from docs.studies.kept import HERE
from tracemark.evaluators.results.files import read_results

KEY = "results"  # not the key that any default was tuned under
OVERRIDE = r"""(?:[^\s"]|"[^"]*")+"""  # Hydra needs the quotes, which a shell's splitting would drop
UNRESOLVED = r"_at_(10pct|0p01pct)|(?<!^tpr)_at_0p1pct"  # no table shows these rates


def kept(folder: Path) -> dict[str, Any]:
    """A run's results.json, less its config, which the overrides give, and the rows' empty fields."""
    results = read_results(folder)
    source = {name: results["provenance"][name] for name in ("commit", "dirty", "versions", "device")}
    overrides = json.loads((folder / "status.json").read_bytes())["overrides"]
    rows = [
        {name: _short(value) for name, value in row.items() if value is not None and not re.search(UNRESOLVED, name)}
        for row in results["rows"]
    ]
    return {"overrides": overrides, **source, "rows": rows}


def _short(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def rerun(name: str, shared: str, jobs: list[str], pinned: str = "", key: str = KEY) -> list[dict[str, Any]]:
    runs, home = [], Path("outputs/studies", name, f"{datetime.now():%Y-%m-%d-%H-%M-%S}")
    for number, job in enumerate(jobs):
        overrides = re.findall(OVERRIDE, f"{shared} {pinned} {job}")
        overrides += ["logger=none", f"hydra.sweep.dir={home}/{number}"]
        command = [str(Path(sys.executable).with_name("tracemark")), "run", "-m", *overrides]
        subprocess.run(command, check=True, env=os.environ | {"TRACEMARK_KEY": key})
        folders = [file.parent for file in home.glob(f"{number}/*/results.json")]
        runs += [kept(folder) for folder in sorted(folders, key=lambda folder: int(folder.name))]
    return runs


def keep(name: str, runs: list[dict[str, Any]]) -> None:
    text = json.dumps(runs, ensure_ascii=False, separators=(",", ":"))
    (HERE / f"{name}.json").write_text(re.sub(r'(?<=\},|:\[)(?=\{")', "\n", text) + "\n", encoding="utf-8")


if __name__ == "__main__":
    studies = yaml.safe_load((HERE / "studies.yaml").read_bytes())
    if unknown := set(sys.argv[1:]) - set(studies):
        sys.exit(f"There is no study {unknown.pop()}. Choose from {', '.join(studies)}")
    finished = {}
    try:
        for chosen in sys.argv[1:] or studies:
            finished[chosen] = rerun(chosen, **studies[chosen])
    finally:  # written last, or later jobs would record a checkout with uncommitted changes
        for chosen, runs in finished.items():
            keep(chosen, runs)
