"""The settings that belong to no method."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from tracemark.bench.settings import Settings
from tracemark.bench.watermarks.keys import MOST_KEYS

NAME_LENGTH, TAG_LENGTH = 128, 64  # the most that W&B's server takes; an offline run would fail only at its upload
Name = Annotated[str, Field(max_length=NAME_LENGTH)]
Tag = Annotated[str, Field(min_length=1, max_length=TAG_LENGTH)]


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
    stop_early: bool = True
    validate_marks: bool = True
    confidence_noise: PositiveFloat | None = None
    drift: str | None = None
    estimate_for: str | None = None
    key_index: NonNegativeInt = 0
    keys: Annotated[int, Field(ge=1, le=MOST_KEYS)] = 1


class Logger(Settings):
    enabled: bool = True
    """Whether the job logs to W&B."""
    project: Name | None = None
    """The W&B project. None leaves it to WANDB_PROJECT, and then is `tracemark`."""
    entity: str | None = None
    """The W&B team or user. None leaves it to W&B."""
    name: Name | None = None
    """The W&B run's name. None is the experiment and its overrides."""
    group: Name | None = None
    """The W&B run's group. None is the sweep, or else the experiment."""
    tags: tuple[Tag, ...] = ()
    """More tags, beside those such as `model:NAME` that every run gets."""
    upload_weights: bool = False
    """Fine-tuned variants are logged as their manifests alone, unless this is set."""
