"""LoRA adapters, put on and taken off a network whose own weights stay as they are."""

from pathlib import Path
from typing import Any

from bench.errors import TracemarkError, first_line


def _config(folder: Path) -> Any:
    from peft import PeftConfig

    try:
        return PeftConfig.from_pretrained(str(folder))
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise TracemarkError(f"{folder} is not a peft adapter: {first_line(error)}") from error


def removable(folder: Path) -> bool:
    """False for an adapter that also replaces or edits the network's own weights."""
    config = _config(folder)
    extras = any(getattr(config, name, None) for name in ("modules_to_save", "trainable_token_indices"))
    plain = getattr(config, "init_lora_weights", None) in (True, False, "gaussian")
    return plain and not extras and getattr(config, "bias", None) == "none"


def put_on(network: Any, folder: Path) -> Any:
    """Adapt the network in place, and return peft's wrapper, which can merge or unload the adapter."""
    from peft import get_peft_model
    from safetensors import SafetensorError

    if not (folder / "adapter_model.safetensors").is_file():  # peft would unpickle a .bin file
        raise TracemarkError(f"{folder} holds no adapter_model.safetensors. Save the adapter with save_pretrained")
    try:
        adapted = get_peft_model(network, _config(folder))
        report = adapted.load_adapter(str(folder), "default", torch_device=str(network.device))
    except (ValueError, RuntimeError, SafetensorError) as error:
        raise TracemarkError(f"the adapter in {folder} does not fit this model: {first_line(error)}") from error
    if strays := [*report.missing_keys, *report.unexpected_keys]:
        raise TracemarkError(f"the adapter in {folder} does not fit this model, at {strays[0]}")
    return adapted.eval()
