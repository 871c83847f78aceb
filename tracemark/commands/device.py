"""`tracemark device`: check and time a GPU before a long study."""

import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import bars_hidden, log
from tracemark.bench.files import write_json
from tracemark.commands.output import Parser


def main(arguments: list[str]) -> None:
    parser = Parser(
        prog="tracemark device", description="Check and time a device. It uses random weights, and downloads nothing."
    )
    parser.add_argument("device", nargs="?", default="auto", help="the device, such as cuda:1 (default: auto)")
    parser.add_argument(
        "--small",
        action="store_true",
        help="use a tiny network instead of one with 8B parameters, as a CPU always does",
    )
    parser.add_argument(
        "--out",
        metavar="FILE",
        type=Path,
        default="outputs/device.json",
        help="where to write the results (default: %(default)s)",
    )
    options = parser.parse_args(arguments)
    from tracemark.bench.execution.devices import (  # these import torch, which --help does without
        choose_device,
        device_name,
    )
    from tracemark.bench.execution.gpu_claims import own_device
    from tracemark.evaluators.checks.device import DeviceChecks
    from tracemark.evaluators.results.tables import print_rows

    with own_device(choose_device(options.device)) as device, tempfile.TemporaryDirectory() as scratch, bars_hidden():
        started, lines = time.monotonic(), []
        checks = DeviceChecks(device, options.small or device.type == "cpu", Path(scratch))
        about = {"device": device_name(device), "small": checks.small, "torch": version("torch")}
        for line in checks.lines():  # written each time, so that a crash or a kill loses nothing
            lines.append(line)
            verdict = "ok    " if line["passed"] else "FAILED"
            log.info("%s %s: %s. %s", verdict, line["subject"], line["check"], line["fix"] or "")
            write_json(options.out, about | {"seconds": time.monotonic() - started, "checks": lines} | checks.figures)
    print_rows(checks.figures["speed"])
    failed = [line for line in lines if not line["passed"]]
    print(f"\n{len(lines) - len(failed)} of {len(lines)} checks passed on {about['device']}. See {options.out}")
    if failed:
        raise TracemarkError(f"{len(failed)} checks failed. The first is {failed[0]['check']}: {failed[0]['fix']}")
