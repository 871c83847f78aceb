"""What other libraries may print in a process that we start: their errors, and nothing else."""

import logging
import os
import sys
import warnings
from pathlib import Path

QUIET = {
    "TRANSFORMERS_VERBOSITY": "error",
    "DATASETS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "WANDB_SILENT": "true",
    "WANDB_ERROR_REPORTING": "false",
}
NOISY = (r"lightning\.", r"wandb_workspaces\.")  # they advise on choices that are ours, and not the user's
INSTALLED = {"site-packages", "dist-packages"}


def quieten_libraries() -> None:
    """Hydra replaces the root logger's handlers for each job, so each job calls this again."""
    for name, value in QUIET.items():
        os.environ.setdefault(name, value)
    if not sys.warnoptions:
        for module in NOISY:
            warnings.filterwarnings("ignore", module=module)
    root = logging.getLogger()
    if not any(isinstance(handler, _Problems) for handler in root.handlers):
        root.addHandler(_Problems(logging.WARNING))


class _Problems(logging.Handler):
    """Prints a library's errors, and the warnings of a user's own files too.

    With a handler on the root logger, a library's call of `logging.basicConfig` also does nothing.
    """

    def emit(self, record: logging.LogRecord) -> None:
        of_library = INSTALLED.intersection(Path(record.pathname).parts)
        if (of_library and record.levelno < logging.ERROR) or _prints_itself(record.name):
            return
        try:
            print(f"{record.name}: {self.format(record)}", file=sys.stderr)
        except Exception:  # as in every handler, a message that cannot be written must not stop the work
            self.handleError(record)


def _prints_itself(name: str) -> bool:
    """Whether that logger, or one above it short of the root, has a handler for a stream."""
    logger = logging.getLogger(name)
    while logger.parent:
        if any(type(handler) is logging.StreamHandler for handler in logger.handlers):
            return True
        logger = logger.parent
    return False
