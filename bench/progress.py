"""Progress and notices, both on stderr."""

import logging
import sys

from tqdm import tqdm

log = logging.getLogger("tracemark")


def progress(label: str, total: int, done: int = 0, unit: str = "it") -> tqdm:
    """A bar with the time left. In a log file it is redrawn twice a minute."""
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        smoothing=0,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        dynamic_ncols=True,
        bar_format="{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total} {unit}, {remaining} left{postfix}",
    )
