"""The interface between the decoding loop and a model family."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.attention import without_cudnn_attention
from tracemark.bench.execution.devices import fast_at_bfloat16, own_randomness, require_supported
from tracemark.bench.execution.packed import pack_linears
from tracemark.bench.models import adapters, hub
from tracemark.bench.models.cached_forward import (
    Cache,
    CachedForward,
    cached_forward_of,
    cached_forward_type,
    positions_of,
    unpadded,
)
from tracemark.bench.models.codec import Codec
from tracemark.bench.models.network_size import NetworkSize
from tracemark.bench.models.quantise import Bits, round_weights
from tracemark.bench.models.reader import Reader
from tracemark.bench.plugins.digests import digest_with_forms
from tracemark.bench.settings import Dtype, Method

NO_CACHE = (
    "decoding.cache works with LLaDA, Dream, ModernBERT, Llama and Qwen networks only. "
    "Use uncached decoding, mode=exact"
)
NEVER = -1e9  # a logit of probability 0. Guidance would turn −∞ into NaN


class Denoiser(nn.Module):
    """A bidirectional network, split so that the costly head runs only where it is read.

    `shifted` is for families whose output i − 1 predicts position i. It is undone here, once.
    """

    block: int | None = None
    """The block length of a network that is causal across blocks."""
    uniform_noise = False
    """It has no masks: it denoises uniformly random tokens."""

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
        self.cached_forward: CachedForward | None = None
        self.fell_back = False  # its architecture has a fast pass, which did not reproduce it
        self.renames: Mapping[str, str] = {}  # from the authors' names of weights to the network's
        self._adapter: tuple[str, Any] | None = None  # an adapter's fingerprint, and peft's wrapper

    @property
    def device(self) -> torch.device:
        return self.network.get_input_embeddings().weight.device

    @property
    def noise_ids(self) -> int:
        """Under `uniform_noise`, how many ids noise is drawn from."""
        return 0

    @without_cudnn_attention()
    def hidden(self, ids: Tensor, attention: Tensor) -> Tensor:
        """[B, S] left-padded ids and their mask to [B, S, H] states; state j predicts position j."""
        self.on_pass(len(ids))
        positions = positions_of(attention)
        states = self.network.base_model(
            input_ids=ids, attention_mask=attention, position_ids=positions + self.first_position
        )[0]
        if self.shifted:  # a row's first real token keeps its own output
            states = torch.where((positions > 0)[..., None], states.roll(1, dims=1), states)
        return states

    @without_cudnn_attention()
    def read(self, ids: Tensor, attention: Tensor, padded: bool, wanted: slice, cache: Cache | None = None) -> Tensor:
        """`hidden` at the `wanted` columns, which lie after a prompt's first token; faster with a `cached_forward`."""
        if self.cached_forward is None:
            if cache:
                raise TracemarkError(NO_CACHE)
            if not (padded and ids.is_cpu):
                return self.hidden(ids, attention)[:, wanted]
            parts = ((self.hidden(ids[rows, pad:], attention[rows, pad:]), pad) for rows, pad in unpadded(attention))
            return torch.cat([states[:, wanted.start - pad : wanted.stop - pad] for states, pad in parts])
        self.on_pass(len(ids))
        outputs = slice(wanted.start - self.shifted, wanted.stop - self.shifted)
        return self.cached_forward.read(ids, attention, padded, outputs, cache)

    def reader(
        self, attention: Tensor, tokens: int, guidance: float = 0.0, padded: bool = True, caching: str = "none"
    ) -> Reader:
        """For one batch, whose last `tokens` columns are the answers."""
        return Reader(self, attention, tokens, guidance, padded, caching)

    def in_blocks(self, size: int) -> Self:
        """The same weights under another block length, if they have one."""
        return self

    def noised(self, clean: Tensor, attention: Tensor, masked: Tensor) -> tuple[Tensor, Any, Tensor]:
        """The arguments of `forward` with which the [B, S] `masked` tokens are predicted, in their order."""
        return clean.masked_fill(masked, self.codec.mask_id), attention, masked

    def forward(self, ids: Tensor, attention: Tensor, chosen: Tensor) -> Tensor:
        """Logits where the [B, S] mask `chosen` is true. Training enters here, so that sharding can hook in."""
        return self.logits(self.hidden(ids, attention)[chosen])

    def set_adapter(self, adapter: Path | None) -> None:
        """Change the adapter. It stays unmerged: a small update would be lost in 16-bit weights."""
        name = hub.fingerprint(adapter) if adapter else None
        if self._adapter and self._adapter[0] != name:
            self._adapter[1].unload()
            self._adapter = None
        if adapter and name and not self._adapter:
            with own_randomness(self.device):
                self._adapter = name, adapters.put_on(self.network, adapter, self.renames)

    def speed_up(self) -> None:
        """Run the layers ourselves, where that reproduces the network. A subclass with its own pass keeps it."""
        if type(self).hidden is Denoiser.hidden:
            self._check_fast_pass()

    def _check_fast_pass(self) -> None:
        self.cached_forward = cached_forward_of(self.network)
        known = cached_forward_type(getattr(self.network, "config", None))
        self.fell_back = bool(known and not self.cached_forward)

    def merge(self) -> None:
        """Make the adapter part of the weights."""
        if self._adapter:
            self.network, self._adapter = adapters.merged(self._adapter[1]), None

    def logits(self, states: Tensor) -> Tensor:
        """[..., H] states to [..., V] float32 logits."""
        for name in self.head_names:
            states = getattr(self.network, name)(states)
        if (lacking := self.codec.size - states.shape[-1]) > 0:  # the tokenizer's last tokens have no row
            return nn.functional.pad(states.float(), (0, lacking), value=NEVER)
        return states.float()

    def pad(self, prompts: Sequence[Sequence[int]], answers: Tensor) -> tuple[Tensor, Tensor]:
        """Left-pad the prompts and append [B, L] answers. The mask comes from lengths, never from ids."""
        width = max(map(len, prompts))
        rows = [[self.codec.pad_id] * (width - len(prompt)) + list(prompt) for prompt in prompts]
        ids = torch.cat([torch.tensor(rows, dtype=torch.long), answers.cpu()], dim=1)
        self._require_embedded(int(ids.max()))
        starts = torch.tensor([width - len(prompt) for prompt in prompts])
        attention = (torch.arange(ids.shape[1]) >= starts[:, None]).long()
        return ids.to(self.device), attention.to(self.device)

    def _require_embedded(self, token: int) -> None:
        rows = getattr(getattr(self.network, "config", None), "vocab_size", None)
        if rows is not None and token >= rows:
            raise TracemarkError(
                f"the input holds token {token} ({self.codec.spell([token])!r}), and the network has only {rows} "
                "embeddings. Resize them to the tokenizer, or use the tokenizer that the model was trained with"
            )


class Model(Method):
    """Where a model's files are and how to read them. Cheap to make: `load` reads the weights."""

    name: str
    """Its label in rows and tables."""
    path: str
    """The checkpoint's hub id or folder."""
    revision: str | None = None
    """Its branch, tag or commit on the hub."""
    adapter: str | None = None
    """A peft LoRA adapter, applied to the weights at `path`."""
    dtype: Dtype = "float32"
    """The precision in which it runs. `auto` is the checkpoint's, or float32 where the device is slow at that."""
    lora_targets: tuple[str, ...] = ()
    """The modules that LoRA fine-tunes."""
    weight_bits: Bits | None = None
    """Round the weights at `path` to so many bits as they are read. An adapter stays as it is."""

    keeps_weights: ClassVar[bool] = False
    """`load` gives the same denoiser each time, so it takes no turns on the device."""

    @abstractmethod
    def make_codec(self, folder: Path) -> Codec:
        """The tokenizer in that folder, with the family's template and special tokens."""

    @abstractmethod
    def make_denoiser(self, folder: Path, device: torch.device) -> Denoiser:
        """The network in that folder, in `self.dtype`."""

    def adopt(self, network: Any, tokenizer: Any) -> Denoiser:
        """The same from a network and tokenizer in memory. It may change the network's modules, not its weights."""
        raise TracemarkError(f"{type(self).__name__} reads its own files. Give their folder as path=")

    @property
    def own_block(self) -> int | None:
        """The block length of a block-causal model."""
        return None

    @property
    def uniform_noise(self) -> bool:
        """Whether it denoises uniformly random tokens, not masks. Such a model has an `own_block` too."""
        return False

    def own_sampling(self) -> dict[str, Any]:
        """The checkpoint's values for `decoding` keys that are left unset."""
        return {}

    def folder(self, weights: bool = True) -> Path:
        return hub.locate(self.path, self.revision, weights)

    def config(self, folder: Path) -> Any:
        """The transformers config, from which sizes and costs are worked out; None if there is none."""
        return hub.load_config(folder) if (folder / "config.json").exists() else None

    def shape(self) -> NetworkSize | None:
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
        if not self.weight_bits:  # stores from before that setting stay valid
            placement.add("weight_bits")
        settings = {key: value for key, value in self.identity().items() if key not in placement}
        adapter = self.adapter and hub.fingerprint(hub.locate(self.adapter))
        return digest_with_forms([settings, hub.fingerprint(self.folder()), adapter])

    @without_cudnn_attention()
    def load(self, device: torch.device | str = "cpu", trainable: bool = False) -> Denoiser:
        """Read the weights."""
        device = torch.device(device)
        require_supported(device, f"device={device}")
        with own_randomness(device):
            denoiser = self.on(device).make_denoiser(self.folder(), device)
        if self.weight_bits:
            round_weights(denoiser.network, self.weight_bits)
        denoiser.set_adapter(hub.locate(self.adapter) if self.adapter else None)
        if trainable:
            denoiser.merge()
        denoiser.eval().requires_grad_(trainable)
        if not trainable:
            pack_linears(denoiser)
            denoiser.speed_up()
        return denoiser


@cache
def _codec(model: Model, folder: Path) -> Codec:
    return model.make_codec(folder)


@cache
def _shape(model: Model, folder: Path) -> NetworkSize | None:
    config = model.config(folder)
    return None if config is None else NetworkSize.of(config)


def concrete_dtype(dtype: str, folder: Callable[[], Path], device: torch.device) -> str:
    """`auto` is the checkpoint's own dtype, or float32 where the device is slow at that."""
    if dtype != "auto":
        return dtype
    own = hub.stored_dtype(folder())
    fast = {"bfloat16": fast_at_bfloat16(device), "float16": device.type == "cuda"}
    return own if fast.get(own) else "float32"
