"""Our own pass through a rotary transformer's layers: it skips what nobody reads, and can reuse keys and values.

It calls the network's own modules, so adapters apply. `cached_forward_of` checks it against the network.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention, silu
from torch.utils.weak import WeakTensorKeyDictionary

from tracemark.bench.execution.attention import without_cudnn_attention
from tracemark.bench.execution.packed import can_gate
from tracemark.bench.execution.progress import log

# For the relative error of one step. Rounding alone gives up to 5e-4 in float16, and 4e-3 in bfloat16.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1.5e-2}
TOKENS_A_CALL = 256  # a guess at where the launch of an attention kernel is hidden behind a layer's other work
_RUNS = WeakTensorKeyDictionary()


@dataclass
class Cache:
    """Each layer's [B, heads, S, D] keys and values. A full pass fills it."""

    renewed: slice
    """The columns that later passes compute afresh."""
    layers: list[tuple[Tensor, Tensor]] = field(default_factory=list)

    branches: "Branches | None" = None

    def keep(self, rows: Tensor) -> None:
        """A layer at a time, so that there are never two copies."""
        for number, (keys, values) in enumerate(self.layers):
            self.layers[number] = keys[rows], values[rows]

    def shared(self, rows: Tensor, attention: Tensor) -> "Cache":
        """For sequences that each continue one of the `rows`, whose own mask is `attention`. Nothing is copied."""
        seen, rounds = Counter[int](), defaultdict(list)
        for branch, row in enumerate(rows.tolist()):
            rounds[seen[row]].append(branch)
            seen[row] += 1
        own = [torch.tensor(each, device=rows.device) for each in rounds.values()]
        return Cache(self.renewed, self.layers, Branches(attention, [(each, rows[each]) for each in own]))


class Branches(NamedTuple):
    """A row's branches take turns at its place in the cache. Every pass renews the columns that they write."""

    attention: Tensor
    rounds: list[tuple[Tensor, Tensor]]
    """The branches of each round, and their rows."""


class CachedForward(ABC):
    mixer: str
    """The module of a layer that takes the attention's result."""

    def __init__(self, body: Any) -> None:
        self.body, config = body, body.config
        self.head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads

    @abstractmethod
    def embed(self, ids: Tensor) -> Tensor: ...

    @abstractmethod
    def reach(self, layer: int) -> int | None:
        """How far a layer attends to either side; None is everywhere."""

    @abstractmethod
    def angles(self, states: Tensor, positions: Tensor, reach: int | None) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def project(self, layer: Any, states: Tensor, asking: slice) -> tuple[Tensor, Tensor, Tensor]:
        """Queries at `asking`, and all keys and values, each [B, S, heads, D]."""

    @abstractmethod
    def finish(self, layer: Any, states: Tensor, attended: Tensor) -> Tensor: ...

    @abstractmethod
    def normalise(self, states: Tensor) -> Tensor: ...

    def read(self, ids: Tensor, attention: Tensor, padded: bool, wanted: slice, cache: Cache | None = None) -> Tensor:
        """[B, wanted, H] outputs. With a filled cache, only its renewed columns and the wanted ones are run."""
        size, reused = ids.shape[1], cache if cache and cache.layers else None
        run = slice(0, size)
        if reused:
            run = slice(min(wanted.start, reused.renewed.start), max(wanted.stop, reused.renewed.stop))

        def within(columns: slice) -> slice:
            return slice(columns.start - run.start, columns.stop - run.start)

        states, positions = self.embed(ids[:, run]), positions_of(attention)[:, run]
        reaches = [self.reach(number) for number in range(len(self.body.layers))]
        angles = {reach: self.angles(states, positions, reach) for reach in set(reaches)}
        stored_rows = reused.branches.attention if reused and reused.branches else attention
        apart = worth_apart(stored_rows, run.stop - run.start) if padded else []
        masks = {reach: _mask(stored_rows, padded and not apart, run, reach, states.dtype) for reach in set(reaches)}
        for number, (layer, reach) in enumerate(zip(self.body.layers, reaches, strict=True)):
            asking = within(wanted if number == len(reaches) - 1 else run)
            queries, keys, values = self.project(layer, states, asking)
            cos, sin = angles[reach]
            queries, keys = self.rotate(queries, cos[:, asking], sin[:, asking]), self.rotate(keys, cos, sin)
            queries, keys, values = (each.transpose(1, 2) for each in (queries, keys, values))
            mask = masks[reach]
            if mask is not None and mask.shape[2] > 1:
                mask = mask[:, :, asking]
            attends = partial(attend_apart, runs=apart, first=run.start + asking.start) if apart else attend
            if reused:
                new = keys[:, :, within(reused.renewed)], values[:, :, within(reused.renewed)]
                attended = _attend_stored(reused, number, queries, new, partial(attends, mask=mask))
            else:
                attended = attends(queries, keys, values, mask)
                if cache:
                    cache.layers.append((keys.contiguous(), values.contiguous()))
            states = self.finish(layer, states[:, asking], attended)
        return self.normalise(states)

    def rotate(self, states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return _rotate(states, cos, sin)

    def _heads(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (-1, self.head_size))


class ModernBertForward(CachedForward):
    mixer = "attn.Wo"

    def embed(self, ids: Tensor) -> Tensor:
        return self.body.embeddings(input_ids=ids)

    def reach(self, layer: int) -> int | None:
        config = self.body.config
        return config.local_attention // 2 if config.layer_types[layer] == "sliding_attention" else None

    def angles(self, states: Tensor, positions: Tensor, reach: int | None) -> tuple[Tensor, Tensor]:
        return self.body.rotary_emb(states, positions, "full_attention" if reach is None else "sliding_attention")

    def project(self, layer: Any, states: Tensor, asking: slice) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, values = self._heads(layer.attn.Wqkv(layer.attn_norm(states))).chunk(3, dim=2)
        return queries[:, asking], keys, values

    def finish(self, layer: Any, states: Tensor, attended: Tensor) -> Tensor:
        states = layer.attn.Wo(attended).add_(states)
        normed, mlp = layer.mlp_norm(states), layer.mlp
        fused = self.body.config.hidden_activation == "gelu" and can_gate(mlp.Wi)
        return (mlp.Wo(mlp.Wi.gated(normed)) if fused else mlp(normed)).add_(states)

    def normalise(self, states: Tensor) -> Tensor:
        return self.body.final_norm(states)


class LlamaForward(CachedForward):
    """Llama, Qwen2, Qwen3 and GLM-4 MoE, made bidirectional."""

    mixer = "self_attn.o_proj"

    def embed(self, ids: Tensor) -> Tensor:
        return self.body.embed_tokens(ids)

    def reach(self, layer: int) -> int | None:
        return None

    def angles(self, states: Tensor, positions: Tensor, reach: int | None) -> tuple[Tensor, Tensor]:
        return self.body.rotary_emb(states, positions)

    def project(self, layer: Any, states: Tensor, asking: slice) -> tuple[Tensor, Tensor, Tensor]:
        states, own = layer.input_layernorm(states), layer.self_attn
        queries, keys = self._heads(own.q_proj(states[:, asking])), self._heads(own.k_proj(states))
        if hasattr(own, "q_norm"):
            queries, keys = own.q_norm(queries), own.k_norm(keys)
        return queries, keys, self._heads(own.v_proj(states))

    def finish(self, layer: Any, states: Tensor, attended: Tensor) -> Tensor:
        states = layer.self_attn.o_proj(attended).add_(states)
        normed, mlp = layer.post_attention_layernorm(states), layer.mlp
        if self.body.config.hidden_act != "silu" or not hasattr(mlp, "gate_proj"):
            return mlp(normed).add_(states)
        gated = silu(mlp.gate_proj(normed), inplace=True).mul_(mlp.up_proj(normed))  # the pass's largest tensors
        return mlp.down_proj(gated).add_(states)

    def normalise(self, states: Tensor) -> Tensor:
        return self.body.norm(states)


FORWARDS: dict[str, type[CachedForward]] = {
    "modernbert": ModernBertForward,
    **dict.fromkeys(("llama", "qwen2", "qwen3", "glm4_moe"), LlamaForward),
}


def cached_forward_type(config: Any) -> type[CachedForward] | None:
    kind = FORWARDS.get(getattr(config, "model_type", ""))
    return None if kind is LlamaForward and getattr(config, "sliding_window", None) else kind


@torch.inference_mode()
@without_cudnn_attention()
def cached_forward_of(network: Any) -> CachedForward | None:
    """None for another architecture, or if a release of transformers has changed this one."""
    if not (kind := cached_forward_type(getattr(network, "config", None))):
        return None
    body = network.base_model
    try:
        if all(gap <= TOLERANCES.get(body.dtype, TOLERANCES[torch.float32]) for gap in _gaps(kind(body))):
            return kind(body)
    except (AttributeError, LookupError, TypeError, RuntimeError):
        pass
    log.warning(
        "tracemark's fast forward pass does not reproduce this %s network, so the network's own is used",
        network.config.model_type,
    )
    return None


def _gaps(forward: Any) -> list[float]:
    """The relative error of each layer's attention and states, and of the output. It uses `forward` up.

    Each step starts from the network's own states. Otherwise 16-bit rounding would grow with depth
    until it was as large as a mistake.
    """
    body, finish, gaps = forward.body, forward.finish, []
    seen: dict[Any, Tensor] = {}
    ids = torch.arange(5, 21, device=body.device).view(2, 8)
    attention = (ids > 6).long()
    with ExitStack() as hooks:
        for layer in body.layers:
            mixer = layer.get_submodule(forward.mixer)
            hooks.enter_context(mixer.register_forward_pre_hook(lambda module, given: seen.update({module: given[0]})))
            hooks.enter_context(layer.register_forward_hook(lambda module, _, output: seen.update({module: output})))
        final = body(input_ids=ids, attention_mask=attention, position_ids=positions_of(attention))[0]

    def compare(found: Tensor, expected: Tensor) -> Tensor:
        ours, theirs = found[:, -4:].float(), expected[:, -4:].float()
        gaps.append(float(torch.dist(ours, theirs) / theirs.norm().clamp(min=1e-30)))
        return expected[:, -found.shape[1] :]

    def compared(layer: Any, states: Tensor, attended: Tensor) -> Tensor:
        attended = compare(attended, seen[layer.get_submodule(forward.mixer)])
        return compare(finish(layer, states, attended), seen[layer])

    # In two halves it rounds as Llama and Qwen do. Large keys would magnify a difference in the last bit.
    def rotate(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        turning, rest = states.tensor_split([cos.shape[-1]], dim=-1)
        return torch.cat([_rotate(turning, cos, 0 * sin) + _rotate(turning, 0 * cos, sin), rest], dim=-1)

    forward.rotate, forward.finish = rotate, compared
    compare(forward.read(ids, attention, True, slice(4, 8)), final)
    return gaps


def _rotate(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    if (turning := cos.shape[-1]) < states.shape[-1]:
        return torch.cat([_rotate(states[..., :turning], cos, sin), states[..., turning:]], dim=-1)
    half = states.shape[-1] // 2
    turned, sin = states * cos[:, :, None], sin[:, :, None, :half]
    turned[..., :half].addcmul_(states[..., half:], sin, value=-1)
    turned[..., half:].addcmul_(states[..., :half], sin)
    return turned


def _mask(attention: Tensor, padded: bool, run: slice, reach: int | None, dtype: torch.dtype) -> Tensor | None:
    """To add to the attention scores. None where all is visible, which allows the fastest kernel."""
    size, visible = attention.shape[1], attention[:, None, None].bool()
    if reach is not None and reach < size - 1:
        columns = torch.arange(size, device=attention.device)
        visible = visible & ((columns[run, None] - columns).abs() <= reach)
    elif not padded:
        return None
    return additive(visible, dtype)


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)


@without_cudnn_attention()
def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    """Heads that share a key head are laid end to end as more queries, so no key is copied."""
    shape = queries.shape
    if shape[1] != keys.shape[1]:
        queries = queries.reshape(shape[0], keys.shape[1], -1, shape[3])
        if mask is not None and mask.shape[2] > 1:
            mask = mask.repeat(1, 1, shape[1] // keys.shape[1], 1)
    return scaled_dot_product_attention(queries, keys, values, mask).reshape(shape).transpose(1, 2).flatten(2)


def _attend_stored(
    cache: Cache, layer: int, queries: Tensor, new: tuple[Tensor, Tensor], attends: Callable[..., Tensor]
) -> Tensor:
    stored = cache.layers[layer]
    if not cache.branches:
        for kept, fresh in zip(stored, new, strict=True):
            kept[:, :, cache.renewed] = fresh
        return attends(queries, *stored)
    attended = queries.new_empty(len(queries), queries.shape[2], queries.shape[1] * queries.shape[3])
    for branches, rows in cache.branches.rounds:
        for kept, fresh in zip(stored, new, strict=True):
            kept[rows, :, cache.renewed] = fresh[branches]
        asked = queries.new_zeros(len(stored[0]), *queries.shape[1:]).index_copy_(0, rows, queries[branches])
        attended[branches] = attends(asked, *stored)[rows]
    return attended


def worth_apart(attention: Tensor, columns: int) -> list[tuple[slice, int]]:
    """`unpadded`, unless a GPU would idle between so many small calls. With no mask, it can use flash attention."""
    runs = unpadded(attention)
    return runs if attention.is_cpu or len(runs) * TOKENS_A_CALL <= len(attention) * columns else []


def positions_of(attention: Tensor) -> Tensor:
    """Each left-padded row counts from its first real token."""
    return (attention.cumsum(-1) - 1).clamp(min=0)


def unpadded(attention: Tensor, pads: Sequence[int] | None = None) -> list[tuple[slice, int]]:
    """Runs of rows with the same left padding, and its width.

    Padding moves a row's keys among the lanes of a sum, which changes its rounding, and in 16 bits its text.
    A mask is read once, since that waits for the device; or never, if its rows' `pads` are given.
    """
    if attention in _RUNS:
        return _RUNS[attention]
    runs, start = [], 0
    for pad, rows in groupby((attention == 0).sum(1).tolist() if pads is None else pads):
        stop = start + len(list(rows))
        runs.append((slice(start, stop), pad))
        start = stop
    return _RUNS.setdefault(attention, runs)


def attend_apart(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, runs: list[tuple[slice, int]], first: int
) -> Tensor:
    """`first` is the column of the first query."""
    attended = queries.new_zeros(len(queries), queries.shape[2], queries.shape[1] * queries.shape[3])
    for rows, pad in runs:
        real = slice(max(pad - first, 0), None)
        near = None if mask is None else mask[rows, :, real if mask.shape[2] > 1 else slice(None), pad:]
        attended[rows, real] = attend(queries[rows, :, real], keys[rows, :, pad:], values[rows, :, pad:], near)
    return attended
