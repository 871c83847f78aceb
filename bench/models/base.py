"""The interface between the decoding loop and a model family."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from bench.errors import TracemarkError, first_line
from bench.hashing import digest
from bench.models import hub
from bench.models.codec import Codec
from bench.models.packed import pack_linears
from bench.settings import Method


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
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    lora_targets: tuple[str, ...] = ()

    @abstractmethod
    def make_codec(self, folder: Path) -> Codec: ...

    @abstractmethod
    def make_denoiser(self, folder: Path, device: torch.device) -> Denoiser: ...

    def folder(self, weights: bool = True) -> Path:
        return hub.locate(self.path, self.revision, weights)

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
        denoiser = self.make_denoiser(self.folder(), torch.device(device))
        if self.adapter:
            denoiser.network = _adapt(denoiser.network, hub.locate(self.adapter))
        denoiser.eval().requires_grad_(trainable)
        if not trainable:
            pack_linears(denoiser.network)
        return denoiser


@cache
def _codec(model: Model, folder: Path) -> Codec:
    return model.make_codec(folder)


def _adapt(network: Any, folder: Path) -> Any:
    from peft import PeftConfig, get_peft_model

    try:
        adapted = get_peft_model(network, PeftConfig.from_pretrained(str(folder)))
        report = adapted.load_adapter(str(folder), "default")
    except (ValueError, RuntimeError) as error:
        raise TracemarkError(f"the adapter in {folder} does not fit this model: {first_line(error)}") from error
    if strays := [*report.missing_keys, *report.unexpected_keys]:
        raise TracemarkError(f"the adapter in {folder} does not fit this model, at {strays[0]}")
    # Merged into 16-bit weights, a small update would be lost to rounding.
    return adapted.merge_and_unload() if network.dtype == torch.float32 else adapted.get_base_model()
