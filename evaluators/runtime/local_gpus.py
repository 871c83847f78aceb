"""submitit's local executor hides every GPU from its jobs, or shows them all the first. This undoes that."""

import os
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

VISIBLE = "CUDA_VISIBLE_DEVICES"


class CommandsGpus(Callback):
    """Hydra makes this in the command's process, and sends a copy to each job's."""

    def __init__(self) -> None:
        self.visible = os.environ.get(VISIBLE)

    def on_job_start(self, config: DictConfig, **_: Any) -> None:
        if VISIBLE in config.hydra.job.env_set or config.hydra.launcher.get("gpus_per_node") == 0:
            return  # the user has chosen
        os.environ.pop(VISIBLE, None)
        if self.visible is not None:
            os.environ[VISIBLE] = self.visible
