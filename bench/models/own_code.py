"""Keeps transformers from fetching and running code from the hub, which on a GPU it does by default."""

from typing import Any

from tracemark.bench.errors import TracemarkError

LOCAL_KERNELS = {"attn_implementation": None, "experts_implementation": None}
"""For every config. A checkpoint's own may name the hub's, which even building an empty network would fetch."""
LOCAL_CODE = {"use_kernels": False, **LOCAL_KERNELS}
"""For every network's `from_pretrained`."""

QUANTISED_BY_A_PACKAGE = ("awq", "bitsandbytes", "compressed-tensors", "gptq", "torchao")
BUILT_ON_HUB_KERNELS = ("mra", "rwkv", "yoso")


def require_local_code(config: dict[str, Any], where: object) -> None:
    """Refuse a checkpoint for which transformers fetches kernels whatever its options say."""
    if (kind := config.get("model_type")) in BUILT_ON_HUB_KERNELS:
        raise TracemarkError(f"{where} is a {kind} model, which runs code from the hub. Choose another model")
    quantised = config.get("quantization_config")
    if isinstance(quantised, dict):
        method = quantised.get("quant_method", "bitsandbytes")  # its oldest checkpoints name none
        if method not in QUANTISED_BY_A_PACKAGE:
            raise TracemarkError(
                f"{where} is quantised with {method}, which may run code from the hub. Use its unquantised checkpoint"
            )
