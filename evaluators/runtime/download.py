"""All that some jobs would fetch, each thing once: listed with its size, and then downloaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from tracemark.bench.attacks.base import Attack
from tracemark.bench.data.kept_rows import noting_files
from tracemark.bench.downloads import Offline, Unavailable
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notices_hidden
from tracemark.bench.models import hub
from tracemark.bench.models.base import Model
from tracemark.bench.models.checkpoint import Checkpoint, File
from tracemark.bench.plugins.loading import is_users_class
from tracemark.bench.store.stages import NoStore
from tracemark.bench.workspace import Workspace
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.runtime.experiment import Experiment
from tracemark.evaluators.runtime.inputs import (
    Input,
    checkpoints,
    fetches_for_itself,
    metric_inputs,
    read_rows,
    watermark_inputs,
)
from tracemark.evaluators.runtime.refused_watermarks import check_job


@dataclass
class Item:
    """A line of the list."""

    name: str
    kind: str
    files: dict[str, File]


@dataclass
class Downloads:
    failures: list[str] = field(default_factory=list)
    _inputs: list[Input] = field(default_factory=list)
    _checkpoints: dict[Checkpoint, dict[str, File]] = field(default_factory=dict)
    _data: dict[Path, str] = field(default_factory=dict)
    _own_code: list[Attack] = field(default_factory=list)

    def add_job(self, config: RunConfig) -> None:
        """Check its settings, and note its inputs. The machine that runs it is not this one, so that goes unchecked."""
        config = config.updated("", {"device": "cpu"})
        with notices_hidden():  # they are about the run
            config.refuse_unused_keys(added=False)
            experiment: Experiment = config.group("experiment")
            try:
                check_job(config)
                points = experiment.resolve(config)
            except Unavailable as error:  # a check has read a model's config
                self._fail(error)
                points = experiment.points(config)
            for needed in (*experiment.inputs(points), *watermark_inputs(points), *metric_inputs(points)):
                if needed not in self._inputs:
                    self._inputs.append(needed)

    def survey(self) -> list[Item]:
        """Fetch what is small, which is configs, tokenizers and data, and list everything."""
        for needed in self._inputs:
            with noting_files() as used, self.going_on():
                read_rows(needed)
                for checkpoint in checkpoints(needed):
                    self._add(checkpoint)
            self._data |= used
            if isinstance(needed, Attack) and fetches_for_itself(needed):
                self._own_code.append(needed)
        return self._items()

    def fetch(self) -> None:
        for checkpoint in self._checkpoints:
            with self.going_on():
                checkpoint.download()
        for needed in self._inputs:
            if isinstance(needed, Model) and is_users_class(type(needed)):  # its `folder` may look elsewhere
                with self.going_on():
                    needed.folder()
        for attack in self._own_code:
            with self.going_on():
                attack.fetch(Workspace(NoStore(), torch.device("cpu")))

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """One thing that fails does not keep the rest from being fetched."""
        try:
            yield
        except TracemarkError as error:
            self._fail(error)

    def _fail(self, error: TracemarkError) -> None:
        message = (
            f"{error.cause}. Run this command on a machine that can reach it"
            if isinstance(error, Offline)
            else str(error)
        )
        if message not in self.failures:
            self.failures.append(message)

    def _add(self, checkpoint: Checkpoint) -> None:
        if checkpoint not in self._checkpoints:
            with self.going_on():
                checkpoint.small_files()
                self._checkpoints[checkpoint] = {} if hub.is_folder(checkpoint.path) else checkpoint.files()

    def _items(self) -> list[Item]:
        """A repository that serves in two roles is one item."""
        models: dict[str, Item] = {}
        for checkpoint, files in self._checkpoints.items():
            if not hub.is_folder(checkpoint.path):
                name = "@".join(filter(None, [checkpoint.path, checkpoint.revision])).removesuffix("@main")
                item = models.setdefault(name, Item(name, "tokenizer", {}))
                item.files |= files
                if checkpoint.weights:
                    item.kind = "model"
        data = [Item(name, "data", {file.name: File(file.stat().st_size, True)}) for file, name in self._data.items()]
        own = [Item(f"attack={each.label}", "its own files", {"": File(None, False)}) for each in self._own_code]
        return [*models.values(), *data, *own]
