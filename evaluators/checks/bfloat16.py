"""Whether bfloat16, with the attention kernel that a study would get, agrees with float32 on the CPU."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from tracemark.bench.execution.attention import without_cudnn_attention
from tracemark.bench.hashing import generator
from tracemark.bench.models.cached_forward import additive, attend
from tracemark.bench.models.tiny import Tiny, TinyBlock
from tracemark.evaluators.checks.base import Check

TOLERANCE = 0.08  # of the worst vector's length. A CPU's rounding gives at most 0.02; losing one key in 192, over 0.7
HEAD_WIDTH, BLOCK = 128, 32
KERNEL_PREFIX = "_scaled_dot_product_"
FIX = "Set model.dtype=float32 and trainer.precision=32-true, or try another release of torch"


class Case(NamedTuple):
    heads: int
    key_heads: int
    queries: int
    keys: int
    mask: Literal["none", "padding", "blocks"]
    offset: float = 0.0
    """Taken from every score. That changes no result, but has overflowed a kernel's backward pass."""

    def shrunk(self) -> "Case":
        return self._replace(heads=self.heads // self.key_heads * 2, key_heads=2)


CASES = {
    "LLaDA's heads": Case(32, 32, 192, 192, "none"),
    "LLaDA's heads, padded": Case(32, 32, 192, 192, "padding"),
    "Dream's grouped heads": Case(28, 4, 64, 193, "none"),
    "Dream's grouped heads, one padded query": Case(28, 4, 1, 331, "padding"),
    "LLaDA 2's grouped heads, block-causal": Case(16, 4, 192, 192, "blocks"),
    "very low scores under a mask": Case(8, 4, 192, 192, "blocks", offset=120),
}
Attention = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]


class KernelRecorder(TorchDispatchMode):
    """Notes which kernel torch's attention chooses."""

    kernel = "math"  # that one is made of ordinary operations

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name.startswith(KERNEL_PREFIX) and not name.endswith("backward"):
            self.kernel = name.removeprefix(KERNEL_PREFIX)
        return func(*args, **kwargs or {})


class Bfloat16Checks:
    """`small` keeps each case's grouping, with two key heads."""

    def __init__(self, device: torch.device, small: bool) -> None:
        self.device = device
        self.cases = {name: case.shrunk() if small else case for name, case in CASES.items()}
        self.figures: dict[str, dict[str, Any]] = {}

    def checks(self) -> dict[str, Check]:
        return {
            "attention agrees with float32": lambda: self.attention("attention", attend, gradients=False),
            "so do its gradients": lambda: self.attention("gradients", _as_transformers, gradients=True),
            "so do a network's logits": self.logits,
        }

    def attention(self, label: str, function: Attention, gradients: bool) -> str | None:
        found = {name: self._compare(case, function, gradients) for name, case in self.cases.items()}
        self.figures[label] = found
        for name, each in found.items():
            if "cudnn" in each["kernel"]:
                return f"cuDNN's kernel ran, though it was switched off ({name}). {FIX}"
            if not _within(each["error"]):
                return f"The kernel {each['kernel']} {_describe(each['error'])} ({name}). {FIX}"
        return None

    def _compare(self, case: Case, function: Attention, gradients: bool) -> dict[str, Any]:
        *inputs, upstream = _inputs(case)
        visible = _visible(case)
        exact = [each.float().requires_grad_(gradients) for each in inputs]
        expected = _results(_by_definition(exact[0], exact[1], exact[2], visible), exact, upstream.float())
        queries, keys, values = own = [each.to(self.device).requires_grad_(gradients) for each in inputs]
        mask = None if case.mask == "none" else additive(visible.to(self.device), torch.bfloat16)
        with without_cudnn_attention(), KernelRecorder() as recorder:
            found = _results(function(queries, keys, values, mask), own, upstream.to(self.device))
        if case.offset:  # the offset's own coordinate magnifies rounding, so it need only be finite
            for each in (*found, *expected):
                each[..., 0] *= 0
        return {"kernel": recorder.kernel, "error": _worst_error(found, expected)}

    @torch.inference_mode()
    def logits(self) -> str | None:
        errors = self.figures["logits"] = {}
        for model in (Tiny(name="tiny"), TinyBlock(name="tiny_block", block=4)):
            found = []
            for dtype, device in (("bfloat16", self.device), ("float32", torch.device("cpu"))):
                denoiser = model.model_copy(update={"dtype": dtype}).load(device)
                answers = torch.full((2, 8), denoiser.codec.mask_id)
                ids, attention = denoiser.pad([range(10, 34), range(40, 48)], answers)
                found.append([denoiser.logits(denoiser.read(ids, attention, True, slice(24, 32)))])
            error = errors[model.name] = _worst_error(*found)
            if not _within(error):
                return f"The network {model.name} {_describe(error)}. {FIX}"
        return None


def _inputs(case: Case) -> list[Tensor]:
    """Queries, keys, values and the output's gradient. Scores spread widely, so that single keys matter."""
    random = generator("bfloat16 check", repr(case))
    of_queries, of_keys = (2, case.heads, case.queries, HEAD_WIDTH), (2, case.key_heads, case.keys, HEAD_WIDTH)
    shapes = of_queries, of_keys, of_keys, of_queries
    queries, keys, values, upstream = (torch.from_numpy(random.standard_normal(each, "float32")) for each in shapes)
    queries *= 2
    if case.offset:
        size = (case.offset * HEAD_WIDTH**0.5) ** 0.5
        queries[..., 0], keys[..., 0] = size, -size
    return [each.bfloat16() for each in (queries, keys, values, upstream)]


def _visible(case: Case) -> Tensor:
    """[batch, 1, queries, keys]. With padding, the first row lacks a third of its keys."""
    visible = torch.ones(2, 1, case.queries, case.keys, dtype=torch.bool)
    if case.mask == "padding":
        visible[0, ..., : case.keys // 3] = False
    if case.mask == "blocks":
        blocks = torch.arange(case.keys) // BLOCK
        visible &= blocks <= blocks[-case.queries :, None]
    return visible


def _by_definition(queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
    group = queries.shape[1] // keys.shape[1]
    scores = queries @ keys.repeat_interleave(group, 1).mT / HEAD_WIDTH**0.5
    weights = scores.masked_fill(~visible, -torch.inf).softmax(-1)
    return (weights @ values.repeat_interleave(group, 1)).transpose(1, 2)


def _as_transformers(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    """The call that training, the perplexity model and the paraphrasers make."""
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    layer = SimpleNamespace(num_key_value_groups=queries.shape[1] // keys.shape[1], is_causal=False)
    return sdpa_attention_forward(layer, queries, keys, values, mask)[0]


def _results(output: Tensor, inputs: list[Tensor], upstream: Tensor) -> list[Tensor]:
    """The output as [batch, queries, heads, width], and then any gradients."""
    upstream = upstream.transpose(1, 2)
    output = output.reshape(upstream.shape)
    return [output.detach().clone(), *(torch.autograd.grad(output, inputs, upstream) if output.requires_grad else ())]


def _worst_error(found: list[Tensor], expected: list[Tensor]) -> float | None:
    """The largest error of any vector, relative to its length or else the mean length. None if one is not finite."""
    errors = []
    for ours, exact in zip(found, expected, strict=True):
        lengths = exact.norm(dim=-1)
        errors.append(((ours.cpu().float() - exact).norm(dim=-1) / lengths.clamp(min=lengths.mean())).max())
    worst = torch.stack(errors).max()
    return float(worst) if worst.isfinite() else None


def _within(error: float | None) -> bool:
    return error is not None and error <= TOLERANCE


def _describe(error: float | None) -> str:
    return "gave NaN or infinite values in bfloat16" if error is None else f"is off by {error:.0%} in bfloat16"
