"""Defaults of `experiment=generate` that depend on other settings. Importing this offers them to our YAML files."""

from typing import Any

from omegaconf import DictConfig, OmegaConf


def watermarked(key: str, plain: Any, *, _root_: DictConfig) -> Any:
    """With a watermark, what the model recommends for making it detectable; else the plain value."""
    if OmegaConf.select(_root_, "watermark.name", default="none") == "none":
        return plain
    return OmegaConf.select(_root_, f"model.recommended.watermarked.{key}", default=plain)


def watermarked_sampling(key: str, plain: Any, *, _root_: DictConfig) -> Any:
    """The same, unless the user has set a temperature. The sampling is then theirs, and nothing is added to it."""
    is_default = all(OmegaConf.is_interpolation(_root_[group], "temperature") for group in ("sampling", "decoding"))
    return watermarked(key, plain, _root_=_root_) if is_default else plain


OmegaConf.register_new_resolver("tracemark.watermarked", watermarked, replace=True)
OmegaConf.register_new_resolver("tracemark.watermarked_sampling", watermarked_sampling, replace=True)
