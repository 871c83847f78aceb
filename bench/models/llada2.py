"""LLaDA 2.0 and 2.1: a block-causal mixture of experts, on transformers' GLM-4 MoE class."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.models import hub
from tracemark.bench.models.block_causal import QWEN3_KEYS, BlockDecoder
from tracemark.bench.models.own_keys import OwnKeys

SHARED = (
    f"{QWEN3_KEYS} first_k_dense_replace moe_intermediate_size num_experts_per_tok routed_scaling_factor n_group "
    "topk_group"
)
RENAMES = {
    "word_embeddings": "embed_tokens",
    "attention.dense": "self_attn.o_proj",
    "attention.query_layernorm": "self_attn.q_norm",
    "attention.key_layernorm": "self_attn.k_norm",
    "gate.expert_bias": "gate.e_score_correction_bias",
}


class LLaDA2(BlockDecoder):
    """LLaDA 2.0 or 2.1, a block-causal mixture of experts, run through transformers' GLM-4 MoE class."""

    kind = "llada2"
    own_type = "llada2_moe"
    own_keys = OwnKeys(
        f"{SHARED} num_experts num_shared_experts partial_rotary_factor rotary_dim rms_norm_eps rope_theta "
        "sliding_window max_window_layers use_qk_norm block_size",
        {
            "hidden_act": ("silu",),
            "score_function": ("sigmoid",),
            "router_dtype": ("fp32",),
            **dict.fromkeys(("use_rmsnorm", "norm_topk_prob", "moe_router_enable_expert_bias"), (True,)),
        },
    )
    native_types = ("glm4_moe",)
    tokenizer_class = "PreTrainedTokenizerFast"
    usual_mask = "<|mask|>"
    turn_end: str | None = "<|role_end|>"

    def is_own(self, model_type: str) -> bool:
        return model_type.startswith("llada2_moe")  # its trainer adds a suffix

    def native_settings(self, own: dict[str, Any]) -> dict[str, Any]:
        own = {"head_dim": own["hidden_size"] // own["num_attention_heads"]} | own
        share = own["partial_rotary_factor"]
        if own.get("rotary_dim") not in (None, int(own["head_dim"] * share)):
            raise TracemarkError(f"the config of {self.path} has a rotary_dim that partial_rotary_factor contradicts")
        return {key: own[key] for key in SHARED.split()} | {
            "n_routed_experts": own["num_experts"],
            "n_shared_experts": own["num_shared_experts"],
            "use_qk_norm": own.get("use_qk_norm", True),
            "partial_rotary_factor": share,
        }

    def _read_own(self, folder: Path, config: Any, device: torch.device) -> Any:
        index = hub.stored_json(folder / "model.safetensors.index.json")
        shards = sorted(set(index["weight_map"].values())) if index else ["model.safetensors"]
        tensors = _tensors(folder / name for name in shards)
        try:
            return _filled(config, tensors, getattr(torch, self.dtype), device, folder)
        except (OSError, SafetensorError) as error:
            raise TracemarkError(f"cannot load {folder}: {first_line(error)}") from error

    def _convert_own(self, network: Any, config: Any) -> Any:
        """This is a copy: the experts' matrices must be stacked."""
        return _filled(config, network.state_dict().items(), network.dtype, network.device, "the given network")


def _tensors(shards: Iterable[Path]) -> Iterator[tuple[str, Tensor]]:
    for shard in shards:
        with safe_open(shard, "pt") as stored:
            for name in stored.keys():  # noqa: SIM118 (it is no mapping)
                yield name, stored.get_tensor(name)


@torch.no_grad()
def _filled(
    config: Any, tensors: Iterable[tuple[str, Tensor]], dtype: torch.dtype, device: torch.device, where: object
) -> Any:
    """Built empty on the device, and filled one tensor at a time, so the host never holds more than one."""
    from transformers import AutoModelForCausalLM
    from transformers.initialization import no_init_weights

    with no_init_weights(), device:
        network = AutoModelForCausalLM.from_config(config, dtype=dtype)
    network.tie_weights()
    empty = places(network)
    for name, tensor in tensors:
        if config.tie_word_embeddings and name == "lm_head.weight":
            continue
        parts = empty.pop(name, None)
        if parts is None or (sum(map(len, parts)), *parts[0].shape[1:]) != tensor.shape:
            raise TracemarkError(f"{where} has a weight that does not fit its config: {name}")
        for part, values in zip(parts, tensor.split([len(part) for part in parts]), strict=True):
            part.copy_(values)
    if empty:
        raise TracemarkError(f"{where} lacks weights ({len(empty)}, such as {min(empty)})")
    return network.eval()


def places(network: Any) -> dict[str, list[Tensor]]:
    """For each of the authors' tensors, the views of the native network that its rows fill, in order."""
    found: dict[str, list[Tensor]] = {}
    for name, weight in network.state_dict().items():
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
            experts, _, stacked = name.rpartition(".")
            kinds = stacked.removesuffix("_proj").split("_")
            for number, matrix in enumerate(weight):
                parts = zip(kinds, matrix.chunk(len(kinds)), strict=True)
                found |= {f"{experts}.{number}.{kind}_proj.weight": [part] for kind, part in parts}
        elif not (name == "lm_head.weight" and network.config.tie_word_embeddings):
            own = re.sub(r"self_attn\.[qkv]_proj", "attention.query_key_value", name)
            for theirs, native in RENAMES.items():
                own = own.replace(native, theirs)
            found.setdefault(own, []).append(weight)
    return found
