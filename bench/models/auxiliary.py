"""A judge, paraphraser or encoder: a plain transformers model that takes its turn on the device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from bench.models import hub, tiny
from bench.models.base import concrete_dtype
from bench.models.packed import pack_linears
from bench.models.shape import Shape
from bench.workspace import Workspace


@dataclass
class Auxiliary:
    workspace: Workspace
    path: str
    revision: str | None = None
    dtype: str = "float32"

    @cached_property
    def numerics(self) -> dict[str, Any]:
        """The part of a stage's identity that says whose arithmetic this is."""
        if self.path != tiny.PATH and not hub.is_local(self.path, self.revision):
            self.workspace.before_download(self.path, lambda: (Shape.of(self._config), self._dtype))
        return {"model": hub.fingerprint(self._folder()), "dtype": self._dtype, "device": self.workspace.device.type}

    def load(self, choose: Callable[[Any], Any], unused: tuple[str, ...] = ()) -> tuple[Any, Any]:
        """The network and its tokenizer. `choose` gives the transformers class for a config."""

        def read() -> tuple[Any, Any]:
            self.workspace.require_room(self.path, Shape.of(self._config), self._dtype)
            options = {"dtype": getattr(torch, self._dtype), "device_map": self.workspace.device}
            network = hub.load_network(loader, self._folder(), unused, **options)
            pack_linears(network)
            return network, hub.load_tokenizer(self._folder())

        loader = choose(self._config)
        return self.workspace.resident([loader.__name__, self.numerics], read)

    def _folder(self, weights: bool = True) -> Path:
        return tiny.judge_folder() if self.path == tiny.PATH else hub.locate(self.path, self.revision, weights)

    @cached_property
    def _config(self) -> Any:
        return hub.load_config(self._folder(weights=False))

    @cached_property
    def _dtype(self) -> str:
        return concrete_dtype(self.dtype, lambda: self._folder(weights=False), self.workspace.device)
