"""The settings that belong to no method."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from bench.settings import Settings


class General(Settings):
    """The keys outside any group."""

    seed: int
    batch_size: PositiveInt | Literal["auto"]
    device: str
    devices: PositiveInt | Literal["auto"]
    nodes: PositiveInt
    dry_run: bool
    detector: str
    protocol: Literal["disjoint", "paper"]
    confidence_digits: NonNegativeInt | None
    min_tokens: NonNegativeInt
    human_texts: NonNegativeInt


class Logger(Settings):
    enabled: bool = True
    project: str | None = None
    """None leaves it to WANDB_PROJECT, and then is `tracemark`."""
    entity: str | None = None
    name: str | None = None
    group: str | None = None
    tags: tuple[str, ...] = ()
    upload_weights: bool = False
    """Fine-tuned variants are logged as their manifests alone, unless this is set."""
