"""A perplexity model, paraphraser or encoder: a plain transformers model that takes its turn on the device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from tracemark.bench.execution.packed import pack_linears
from tracemark.bench.models import hub, tiny
from tracemark.bench.models.base import concrete_dtype
from tracemark.bench.models.network_size import NetworkSize
from tracemark.bench.workspace import Workspace


@dataclass
class AuxiliaryModel:
    workspace: Workspace
    path: str
    revision: str | None = None
    dtype: str = "float32"
    spare_tokenizer: str | None = None
    """Another checkpoint, whose tokenizer serves if this one has none."""
    pickled: bool = False
    """Where there are no safetensors, read PyTorch's own files: their tensors alone, never their code."""

    @cached_property
    def numerics(self) -> dict[str, Any]:
        """The part of a stage's identity that says whose arithmetic this is."""
        if self.path != tiny.PATH and not hub.is_local(self.path, self.revision, self.pickled):
            self.workspace.before_download(self.path, self.size)
        name = hub.fingerprint(self._folder(), (hub.PICKLED_FILES,) if self._only_pickles() else hub.WEIGHT_FILES)
        spare = {"tokenizer": hub.fingerprint(folder, ())} if (folder := self._spare()) else {}
        return {"model": name, **spare, "dtype": self._dtype, "device": self.workspace.device.type}

    def size(self) -> tuple[NetworkSize, str]:
        """Its shape and dtype. Only its config is fetched."""
        return NetworkSize.of(self._config), self._dtype

    def load(self, choose: Callable[[Any], Any], unused: tuple[str, ...] = ()) -> tuple[Any, Any]:
        """The network and its tokenizer. `choose` gives the transformers class for a config."""

        def read() -> tuple[Any, Any]:
            self.workspace.require_room(self.path, NetworkSize.of(self._config), self._dtype)
            options = {"dtype": getattr(torch, self._dtype), "device_map": self.workspace.device}
            options |= {"use_safetensors": False, "weights_only": True} if self._only_pickles() else {}
            network = hub.load_network(loader, self._folder(), unused, **options)
            pack_linears(network)
            return network, hub.load_tokenizer(self._spare() or self._folder())

        loader = choose(self._config)
        return self.workspace.resident([loader.__name__, self.numerics], read)

    def _folder(self, weights: bool = True) -> Path:
        if self.pickled and weights:
            return hub.locate_pickled(self.path, self.revision)
        return (
            tiny.perplexity_model_folder() if self.path == tiny.PATH else hub.locate(self.path, self.revision, weights)
        )

    def _only_pickles(self) -> bool:
        return self.pickled and not any(self._folder().glob("*.safetensors"))

    def _spare(self) -> Path | None:
        if self.spare_tokenizer and not (self._folder() / "tokenizer.json").exists():
            return hub.locate(self.spare_tokenizer, weights=False)
        return None

    @cached_property
    def _config(self) -> Any:
        return hub.load_config(self._folder(weights=False))

    @cached_property
    def _dtype(self) -> str:
        return concrete_dtype(self.dtype, lambda: self._folder(weights=False), self.workspace.device)
