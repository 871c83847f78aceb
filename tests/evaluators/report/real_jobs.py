"""Small real jobs for the pages to show, on prompts that hold markup."""

import json
from pathlib import Path

from tests.evaluators.report.invented import NASTY

TINY = "model=tiny logger=none length.tokens=32 length.block=16 data.limit=8"
WATERMARKS = f"{TINY} experiment=watermark data=file data.path=p.jsonl data.calibration_limit=0 decoding.eos=ban"
SPAN = (
    f"run {WATERMARKS} watermark=eth watermark.strength=8 attack=paste detector=scan meaning.path=null "
    "hydra.run.dir=runs/span"
)


def write_prompts():
    lines = ({"prompt": f"{n} {NASTY}", "answer": "she walks home and reads a book. " * 9} for n in range(40))
    Path("p.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
