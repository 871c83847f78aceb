"""Help, config errors and reports answer without importing torch, which takes seconds."""

import json
import subprocess
import sys

SAID = {
    "run --help": "dgmark_table2",
    "run --cfg job": "name: quickstart",
    "run decoding.temperature=-1": "greater than or equal to 0",
    "run experiment=watermark watermark=gumbel decoding.temperature=0": "greedy decoding has none",
    "run experiment=watermark attack=delete attack.rate=2": "attack.rate=2",
    "report .": "no finished run",
}
EACH_IN_TURN = """
import io, json, sys
from contextlib import redirect_stderr, redirect_stdout

from tracemark import cli

for arguments in sys.argv[1:]:
    with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
        cli.main(arguments.split())
    print(json.dumps({"said": said.getvalue(), "torch": "torch" in sys.modules}))
"""


def test_help_config_errors_and_reports_need_no_torch():
    done = subprocess.run([sys.executable, "-c", EACH_IN_TURN, *SAID], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    replies = map(json.loads, done.stdout.splitlines())
    for (arguments, expected), reply in zip(SAID.items(), replies, strict=True):
        assert expected in reply["said"] and not reply["torch"], arguments
