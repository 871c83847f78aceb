"""What an experiment finds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from tracemark.bench.hashing import digest
from tracemark.evaluators.stats.sample_values import SampleValues
from tracemark.evaluators.stats.scores import Scores

UNWATERMARKED: dict[str, Any] = {"watermark": "none", "strength": None, "lookahead": None}  # a control's labels


@dataclass(frozen=True)
class RowKey:
    """Flat settings. Rows compete if their conditions are equal, and are averaged if only their seeds differ."""

    conditions: dict[str, Any]
    method: dict[str, Any] = field(default_factory=dict)
    seeds: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The resolved config that its row ran under. It is no part of the key."""

    def stored(self) -> dict[str, dict[str, Any]]:
        return {"conditions": self.conditions, "method": self.method, "seeds": self.seeds}


def prompts_digest(prompts: Iterable[str]) -> str:
    """Of a set of prompts, each given as its `text_digest`."""
    return digest(sorted(set(prompts)))[:16]


def attack_id(conditions: dict[str, Any]) -> str:
    """Equal for one attack at the same settings. Texts that came attacked bring theirs along."""
    own = {key: value for key, value in conditions.items() if key.startswith("attack.")}
    return own["attack.brought"] if "attack.brought" in own else "a" + digest(own)[:16]


def perplexity_model_id(conditions: dict[str, Any]) -> str | None:
    """Equal where perplexities can be compared."""
    settings = [conditions.get(f"judge.{name}") for name in ("weights", "dtype", "separator")]
    return digest(settings)[:16] if settings[0] else None


@dataclass(frozen=True)
class Measured:
    """What lies behind a row's figure for one metric."""

    about: dict[str, Any]
    """Its `title`, `higher_is_better`, `limits` and `version`."""
    samples: SampleValues


@dataclass
class Row:
    values: dict[str, Any]
    scores: Scores | None = None
    key: RowKey | None = None
    """Stored under `arms`, by the digest that is the row's `arm`."""
    measured: dict[str, Measured] = field(default_factory=dict)
    """By the name of the metric."""

    def __post_init__(self) -> None:
        if self.key:
            self.values["arm"] = digest(self.key.stored())[:16]


@dataclass(frozen=True)
class Matrix:
    kind: Literal["heatmap", "confusion"]
    title: str
    values: list[list[float]]
    """Steps × positions; or sources × choices, both in the order of `names`."""
    names: list[str] = field(default_factory=list)


@dataclass
class Outcome:
    rows: list[Row] = field(default_factory=list)
    samples: list[dict[str, Any]] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)

    def extend(self, other: "Outcome") -> None:
        self.rows += other.rows
        self.samples += other.samples
        for key, value in other.provenance.items():
            earlier = self.provenance.get(key)
            if key == "key_indices":
                value = sorted({*value, *(earlier or ())})
            self.provenance[key] = earlier | value if isinstance(earlier, dict) else value

    def drop_repeats(self) -> None:
        """A grid's points share controls and texts. Keep each once, and put the controls last."""
        controls = {row.values["generation"]: row for row in self.rows if row.values["watermark"] == "none"}
        self.rows = [row for row in self.rows if row.values["watermark"] != "none"] + list(controls.values())
        samples: dict[tuple[str, Any], dict[str, Any]] = {}
        for sample in self.samples:
            samples.setdefault((sample["generation"], sample["id"]), sample)
        self.samples = list(samples.values())

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """What each metric of its rows says of itself, by name."""
        return {name: each.about for row in self.rows for name, each in row.measured.items()}

    @property
    def table(self) -> list[dict[str, Any]]:
        return [row.values for row in self.rows]
