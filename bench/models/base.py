"""The interface between the decoding loop and a model family."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from bench.devices import fast_at_bfloat16
from bench.errors import TracemarkError
from bench.hashing import digest
from bench.models import adapters, hub
from bench.models.codec import Codec
from bench.models.packed import pack_linears
from bench.models.shape import Shape
from bench.models.stack import Cache, Stack, stack_of
from bench.settings import Dtype, Method

NO_CACHE = "decoding.cache works with LLaDA, Dream, ModernBERT, Llama and Qwen networks only. Use mode=exact"


class Denoiser(nn.Module):
    """A bidirectional network, split so that the costly head runs only where it is read.

    `shifted` is for families whose output i − 1 predicts position i. It is undone here, once.
    """

    def __init__(
        self, network: Any, head: Sequence[str], codec: Codec, first_position: int = 0, shifted: bool = False
    ) -> None:
        super().__init__()
        self.network = network
        self.head_names = tuple(head)
        self.codec = codec
        self.first_position = first_position
        self.shifted = shifted
        self.on_pass: Callable[[int], None] = lambda sequences: None
        self.stack: Stack | None = None
        self._worn: tuple[str, Any] | None = None  # an adapter's fingerprint, and peft's wrapper

    @property
    def device(self) -> torch.device:
        return self.network.get_input_embeddings().weight.device

    def hidden(self, ids: Tensor, attention: Tensor) -> Tensor:
        """[B, S] left-padded ids and their mask to [B, S, H] states; state j predicts position j."""
        self.on_pass(len(ids))
        positions = (attention.cumsum(-1) - 1).clamp(min=0)
        states = self.network.base_model(
            input_ids=ids, attention_mask=attention, position_ids=positions + self.first_position
        )[0]
        if self.shifted:  # a row's first real token keeps its own output
            states = torch.where((positions > 0)[..., None], states.roll(1, dims=1), states)
        return states

    def read(self, ids: Tensor, attention: Tensor, padded: bool, wanted: slice, cache: Cache | None = None) -> Tensor:
        """`hidden` at the `wanted` columns, which lie after a prompt's first token; faster where there is a stack."""
        if self.stack is None:
            if cache:
                raise TracemarkError(NO_CACHE)
            return self.hidden(ids, attention)[:, wanted]
        self.on_pass(len(ids))
        outputs = slice(wanted.start - self.shifted, wanted.stop - self.shifted)
        return self.stack.read(ids, attention, padded, outputs, cache)

    def forward(self, ids: Tensor, attention: Tensor, chosen: Tensor) -> Tensor:
        """Logits where the [B, S] mask `chosen` is true. Training enters here, so that sharding can hook in."""
        return self.logits(self.hidden(ids, attention)[chosen])

    def wear(self, adapter: Path | None) -> None:
        """Change the adapter. It stays unmerged: a small update would be lost in 16-bit weights."""
        name = hub.fingerprint(adapter) if adapter else None
        if self._worn and self._worn[0] != name:
            self._worn[1].unload()
            self._worn = None
        if adapter and name and not self._worn:
            self._worn = name, adapters.put_on(self.network, adapter)

    def merge(self) -> None:
        """Make the adapter part of the weights."""
        if self._worn:
            self.network, self._worn = self._worn[1].merge_and_unload(), None

    def logits(self, states: Tensor) -> Tensor:
        """[..., H] states to [..., V] float32 logits."""
        for name in self.head_names:
            states = getattr(self.network, name)(states)
        return states.float()

    def pad(self, prompts: Sequence[Sequence[int]], answers: Tensor) -> tuple[Tensor, Tensor]:
        """Left-pad the prompts and append [B, L] answers. The mask comes from lengths, never from ids."""
        width = max(map(len, prompts))
        rows = [[self.codec.pad_id] * (width - len(prompt)) + list(prompt) for prompt in prompts]
        ids = torch.cat([torch.tensor(rows, dtype=torch.long), answers.cpu()], dim=1)
        starts = torch.tensor([width - len(prompt) for prompt in prompts])
        attention = (torch.arange(ids.shape[1]) >= starts[:, None]).long()
        return ids.to(self.device), attention.to(self.device)


class Model(Method):
    """Where a model's files are and how to read them. Cheap to make: `load` reads the weights."""

    name: str
    path: str
    revision: str | None = None
    adapter: str | None = None
    """A peft LoRA adapter, applied to the weights at `path`."""
    dtype: Dtype = "float32"
    lora_targets: tuple[str, ...] = ()

    @abstractmethod
    def make_codec(self, folder: Path) -> Codec: ...

    @abstractmethod
    def make_denoiser(self, folder: Path, device: torch.device) -> Denoiser: ...

    def folder(self, weights: bool = True) -> Path:
        return hub.locate(self.path, self.revision, weights)

    def config(self, folder: Path) -> Any:
        """The transformers config, from which sizes and costs are worked out; None if there is none."""
        return hub.load_config(folder) if (folder / "config.json").exists() else None

    def shape(self) -> Shape | None:
        return _shape(self, self.folder(weights=False))

    def is_local(self) -> bool:
        return hub.is_local(self.path, self.revision)

    def on(self, device: torch.device) -> Self:
        """This model with the dtype that it takes on that device."""
        return self.model_copy(update={"dtype": concrete_dtype(self.dtype, lambda: self.folder(weights=False), device)})

    @property
    def codec(self) -> Codec:
        return _codec(self, self.folder(weights=False))

    def fingerprint(self) -> str:
        """All that decides the model's function. Its name and location do not."""
        placement = {"name", "path", "revision", "adapter", "dtype", "lora_targets"}
        settings = {key: value for key, value in self.identity().items() if key not in placement}
        adapter = self.adapter and hub.fingerprint(hub.locate(self.adapter))
        return digest([settings, hub.fingerprint(self.folder()), adapter])

    def load(self, device: torch.device | str = "cpu", trainable: bool = False) -> Denoiser:
        device = torch.device(device)
        denoiser = self.on(device).make_denoiser(self.folder(), device)
        denoiser.wear(hub.locate(self.adapter) if self.adapter else None)
        if trainable:
            denoiser.merge()
        denoiser.eval().requires_grad_(trainable)
        if not trainable:
            pack_linears(denoiser)
            if type(denoiser).hidden is Denoiser.hidden:  # a subclass with its own pass keeps it
                denoiser.stack = stack_of(denoiser.network)
        return denoiser


@cache
def _codec(model: Model, folder: Path) -> Codec:
    return model.make_codec(folder)


@cache
def _shape(model: Model, folder: Path) -> Shape | None:
    config = model.config(folder)
    return None if config is None else Shape.of(config)


def concrete_dtype(dtype: str, folder: Callable[[], Path], device: torch.device) -> str:
    """`auto` is the checkpoint's own dtype, or float32 where the device is slow at that."""
    if dtype != "auto":
        return dtype
    own = hub.stored_dtype(folder())
    fast = {"bfloat16": fast_at_bfloat16(device), "float16": device.type == "cuda"}
    return own if fast.get(own) else "float32"
