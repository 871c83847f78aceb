"""Decoding trajectories, in memory and as .npz files."""

import json
import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.files import check_format, write_arrays
from tracemark.bench.hashing import generator

if TYPE_CHECKING:
    from tracemark.bench.generation import Generation

FORMAT_VERSION = 2  # a file without `writes` is still written as format 1
CHUNK_CELLS = 1 << 20  # features are derived this many cells at a time, so memory stays flat
PROMPT_PAD = -1
MOST_STEPS_PER_POSITION = 100  # far more than any sampler's edits take
RESPONSE_ARRAYS = ("confidence", "commit_step", "token_ids", "token_logprob", "text")
DAMAGED = (BadZipFile, zlib.error, TokenError, SyntaxError, EOFError, KeyError, ValueError, TypeError, RuntimeError)
AXES = {
    "confidence": ("trajectories", "steps", "positions"),
    "commit_step": ("trajectories", "positions"),
    "token_ids": ("trajectories", "positions"),
    "token_logprob": ("trajectories", "positions"),
    "text": ("trajectories",),
    "prompt": ("trajectories",),
    "id": ("trajectories",),
    "prompt_ids": ("trajectories", "prompt positions"),
    "block_start": ("trajectories", "steps"),
    "writes": ("trajectories", "steps", "block positions"),
}
RESAVE = "Save it with numpy.savez(FILE, confidence=..., commit_step=...)"


@dataclass(frozen=True)
class Trajectories:
    """N responses of L tokens, decoded in T steps. Each scorer asks for the arrays that it reads."""

    confidence: np.ndarray | None = None
    """[N, T, L] the largest probability at each position, before each step unmasks."""
    commit_step: np.ndarray | None = None
    """[N, L] the step that last unmasked or edited each position, counted from 0."""
    id: np.ndarray | None = None
    """[N] the responses' names. By default they are the row numbers."""
    prompt_ids: np.ndarray | None = None
    """[N, P], padded on the left with −1."""
    token_ids: np.ndarray | None = None
    """[N, L] the answers' tokens."""
    token_logprob: np.ndarray | None = None
    """[N, L] each token's log-probability at the step that unmasked it."""
    prompt: np.ndarray | None = None
    """[N] the prompts, as text."""
    text: np.ndarray | None = None
    """[N] the answers, as text."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The decoding settings, the tokenizer's fingerprint and its `end_ids`."""
    source: str = "trajectories"
    """Their name in error messages."""
    block_start: np.ndarray | None = None
    """[N, T] of a block-causal model: the open block's first position, below 0 in the prompt; L after the last step.

    `confidence` is seen in that block alone. It is 0 before, and keeps its last value after.
    """
    writes: np.ndarray | None = None
    """[N, T, block] the token that each step wrote at each place of the open block, edits included; −1 for none."""
    steps: int | None = None
    """T, where no array has a row for each step. By default it is what `commit_step` reaches."""
    grid: tuple[int, int] | None = None
    """The steps and positions to which cells are cut or padded, for drafts, whose sets each have their own shape."""

    def __post_init__(self) -> None:
        if self.steps is None and self.confidence is None and self.commit_step is not None:
            object.__setattr__(self, "steps", int(self.commit_step.max(initial=0)) + 1)  # so that slices keep it

    @classmethod
    def of(cls, generation: "Generation", source: str) -> "Trajectories":
        codec = generation.codec
        arrays: dict[str, Any] = generation.arrays
        return cls(
            **arrays,
            id=np.array([example.id for example in generation.examples]),
            prompt_ids=padded_prompts(generation.prompt_ids),
            prompt=np.array([example.prompt for example in generation.examples]),
            text=np.array(generation.texts),
            settings={**generation.settings, "tokenizer": codec.fingerprint, "end_ids": list(codec.end_ids)},
            source=source,
        )

    def __len__(self) -> int:
        return len(next(iter(self._arrays().values()), ()))

    def __getitem__(self, rows: slice | np.ndarray) -> "Trajectories":
        changes: dict[str, Any] = {name: array[rows] for name, array in self._arrays().items()}
        return replace(self, **changes)

    @property
    def shape(self) -> tuple[int, int]:
        """Steps and positions; 0 for what the arrays do not show."""
        if self.confidence is not None:
            return self.confidence.shape[1], self.confidence.shape[2]
        steps = (self.steps or 0) if self.block_start is None else self.block_start.shape[1]
        by_position = [each for each in (self.commit_step, self.token_ids, self.token_logprob) if each is not None]
        return steps, by_position[0].shape[1] if by_position else 0

    @property
    def cells(self) -> tuple[int, int]:
        """The steps and positions of a feature with cells."""
        return self.grid or self.shape

    @property
    def drafts(self) -> str | None:
        """Either "text" or "token ids", if these were read from a service's drafts."""
        return self.settings.get("drafts")

    @property
    def redrafted(self) -> bool:
        """Whether `writes` are drafts, which are not final, so that `commit_step` is the lock step."""
        decoding = self.settings.get("decoding")
        return bool(self.drafts) or (isinstance(decoding, dict) and decoding.get("sampler") == "diffusion_gemma")

    @property
    def held(self) -> set[str]:
        """The names of the arrays that it has."""
        return set(self._arrays())

    @property
    def ids(self) -> list[str | int]:
        return list(range(len(self))) if self.id is None else self.id.tolist()

    def need(self, name: str, purpose: str) -> np.ndarray:
        """The array of that name. If it is absent, the error says that `purpose` needs it."""
        if (array := getattr(self, name)) is None:
            if self.drafts and name != "prompt":
                raise TracemarkError(
                    f"{self.source} holds drafts, which have no '{name}', and {purpose} needs that. "
                    "Leave out attribution= and feature=, or choose feature=draft_summaries, changes or history"
                )
            raise TracemarkError(f"{self.source} has no '{name}' array, which {purpose} needs")
        return array

    def in_answer(self) -> np.ndarray | None:
        """[N, L], true before each response's first end token. None if the end tokens are not recorded."""
        if self.token_ids is None or "end_ids" not in self.settings:
            return None
        return np.isin(self.token_ids, self.settings["end_ids"]).cumsum(1) == 0

    def listed_writes(self) -> tuple[np.ndarray, ...]:
        """The trajectory, step, position and token of every write, in order. A position may lie past L."""
        writes = self.need("writes", "a list of unmaskings")
        rows, steps, slots = np.nonzero(writes >= 0)
        positions = self.need("block_start", "a list of unmaskings")[rows, steps] + slots
        return rows, steps, positions, writes[rows, steps, slots]

    def chunks(self) -> Iterator["Trajectories"]:
        size = max(1, CHUNK_CELLS // max(1, math.prod(self.shape), math.prod(self.cells)))
        return (self[start : start + size] for start in range(0, len(self), size))

    def rounded(self, digits: int | None) -> "Trajectories":
        """As a service that prints so many digits of each probability would show them."""
        if digits is None:
            return self
        logprob = self.token_logprob
        if logprob is not None:
            logprob = np.log(np.exp(logprob).round(digits).clip(min=0.25 * 10.0**-digits))
        confidence = None if self.confidence is None else self.confidence.round(digits)
        return replace(self, confidence=confidence, token_logprob=logprob)

    def noisy(self, deviation: float | None, seed: int = 0) -> "Trajectories":
        """As a service that adds normal noise to each log-odds would show them. No two sources share their noise."""
        from scipy.special import expit, log_expit, logit

        if deviation is None:
            return self
        confidence, commit_step = self.need("confidence", "noise"), self.need("commit_step", "noise")
        streams = (generator("noise", seed, self.source, name) for name in self.ids)
        noise = deviation * np.stack([each.standard_normal(self.shape, np.float32) for each in streams])
        logprob = self.token_logprob
        if logprob is not None:  # with its own cell's noise, which a second draw would average away
            own = np.take_along_axis(noise, commit_step[:, None], axis=1)[:, 0]
            logprob = log_expit(logit(np.exp(logprob.astype(np.float64))) + own).astype(logprob.dtype)
        return replace(self, confidence=expit(logit(confidence.clip(0, 1)) + noise), token_logprob=logprob)

    def save(self, path: Path | str) -> None:
        """As the .npz file that `load_trajectories` and `tracemark attribute` read."""
        extras = {"settings": json.dumps(self.settings), "format_version": 1 if self.writes is None else 2}
        if Path(path).suffix != ".npz":
            raise TracemarkError(f"{path} must end in .npz")
        write_arrays(Path(path).expanduser(), {**self._arrays(), **extras})

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name in ARRAYS if (array := getattr(self, name)) is not None}


ARRAYS = [each.name for each in fields(Trajectories) if each.name not in ("settings", "source", "steps", "grid")]


def padded_prompts(prompts: Sequence[list[int]]) -> np.ndarray:
    width = max(map(len, prompts))
    return np.array([[PROMPT_PAD] * (width - len(ids)) + ids for ids in prompts], dtype=np.int32)


def load_trajectories(path: Path | str) -> Trajectories:
    """Read and check a file from any sampler. Pickled arrays are refused, so no code in it runs."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as handle:
            if handle.peek().startswith(np.lib.format.MAGIC_PREFIX):
                raise TracemarkError(f"{path} is an .npy file, which holds one array. {RESAVE}")
            if handle.peek().startswith((b"{", b"[")):
                raise TracemarkError(f"{path} holds JSON. `attribute` reads drafts from a file that ends in .jsonl")
            with np.lib.npyio.NpzFile(handle, allow_pickle=False) as stored:
                if any(name.endswith("data.pkl") for name in stored.files):
                    raise TracemarkError(f"{path} is a PyTorch file, whose pickles could run code. {RESAVE}")
                check_format(stored.get("format_version", np.array(FORMAT_VERSION)).item(), FORMAT_VERSION, path)
                arrays = {name: np.asarray(stored[name]) for name in ARRAYS if name in stored}
                settings = dict(json.loads(str(stored["settings"]))) if "settings" in stored else {}
                found = ", ".join(stored.files) or "nothing"
    except OSError as error:
        raise TracemarkError(f"cannot read {path}: {(error.strerror or first_line(error)).lower()}") from None
    except DAMAGED as error:
        raise TracemarkError(
            f"{path} is not a whole .npz file of plain arrays ({first_line(error)}). {RESAVE}"
        ) from None
    return checked(arrays, settings, str(path), found)


def checked(arrays: dict[str, np.ndarray], settings: dict[str, Any], source: str, found: str) -> Trajectories:
    """From anyone's arrays. `found` names all that the source holds, for an error's message."""
    if not arrays.keys() & RESPONSE_ARRAYS:
        raise TracemarkError(f"{source} has none of the arrays {', '.join(RESPONSE_ARRAYS)}; it holds {found}")
    if problem := _shape_problem(arrays) or _value_problem(arrays):
        raise TracemarkError(f"{source}: {problem}")
    if "confidence" in arrays:
        arrays["confidence"] = arrays["confidence"].astype(np.float32, copy=False)
    for name in arrays.keys() & {"commit_step", "block_start", "writes"}:
        arrays[name] = arrays[name].astype(np.int32, copy=False)
    for name, array in arrays.items():
        if array.dtype.kind == "S":
            arrays[name] = np.char.decode(array, "utf-8", "replace")
    given: dict[str, Any] = arrays
    return Trajectories(**given, settings=settings, source=source)


def _shape_problem(arrays: dict[str, np.ndarray]) -> str | None:
    """The first array that has an axis sets its size for the others."""
    sizes: dict[str, int] = {}
    setter: dict[str, str] = {}
    for name, axes in AXES.items():
        if name not in arrays:
            continue
        shape = arrays[name].shape
        if len(shape) != len(axes) or (name in RESPONSE_ARRAYS and 0 in shape):
            return f"{name} has shape {shape}; it must be [{', '.join(axes)}]"
        expected = tuple(sizes.setdefault(axis, size) for axis, size in zip(axes, shape, strict=True))
        for axis, size in zip(axes, shape, strict=True):
            other = setter.setdefault(axis, name)
            if size != sizes[axis]:
                return f"{name} has shape {shape}, but {other} {arrays[other].shape} calls for {expected}"
    return None


def _value_problem(arrays: dict[str, np.ndarray]) -> str | None:
    for name, array in arrays.items():
        if name not in ("id", "prompt", "text") and array.dtype.kind not in "fiu":
            return f"{name} holds {array.dtype} values, not numbers"
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            return f"{name} holds NaN or infinity, first in trajectory {np.argwhere(~np.isfinite(array))[0, 0]}"
        if name in ("commit_step", "token_ids", "prompt_ids", "block_start", "writes") and (array % 1).any():
            return f"{name} must hold whole numbers"
    confidence, commit_step = arrays.get("confidence"), arrays.get("commit_step")
    if confidence is not None and (confidence.min() < 0 or confidence.max() > 1 + 1e-5):
        return f"confidence runs from {confidence.min():g} to {confidence.max():g}; it must hold probabilities"
    if commit_step is not None:
        by_step = arrays.get("confidence", arrays.get("block_start"))
        positions = commit_step.shape[1]
        steps = MOST_STEPS_PER_POSITION * positions if by_step is None else by_step.shape[1]
        if commit_step.min() < 0 or commit_step.max() >= steps:
            given = f"{positions} positions" if by_step is None else f"{steps} steps"
            return (
                f"commit_step runs from {commit_step.min()} to {commit_step.max()}; "
                f"with {given} it must lie in 0 to {steps - 1}"
            )
    if ("writes" in arrays) != ("block_start" in arrays):
        return "the arrays writes and block_start go together, and one is missing"
    if "writes" in arrays:
        if commit_step is None:
            return "the array writes needs commit_step, which is missing"
        starts, slots = arrays["block_start"][..., None], np.arange(arrays["writes"].shape[-1])
        if ((arrays["writes"] >= 0) & ((starts + slots < 0) | (starts >= commit_step.shape[1]))).any():
            return "the array writes holds a token for the prompt, or for a step after the last"
    return None


def with_common_steps(sets: Sequence[Trajectories], references: Sequence[Trajectories]) -> list[Trajectories]:
    """`commit_step` alone does not say how many steps there were, so such a set takes the others' number."""
    if all(each.drafts for each in sets):  # the references' shape, so that no score depends on the other responses
        steps, positions = np.max([each.shape for each in references], axis=0).tolist()
        return [replace(each, grid=(steps, positions)) for each in sets]
    recorded = [each for each in sets if each.confidence is not None]
    steps = max(each.shape[0] for each in recorded or references)
    return [each if each.steps is None or not steps else replace(each, steps=steps) for each in sets]


def require_alike(sets: Sequence[Trajectories]) -> None:
    """Cells can be compared only between trajectories of one shape and one way of decoding."""
    _require_one_form(sets)
    first = max(sets, key=lambda each: np.count_nonzero(each.shape))
    for other in sets:
        ways = [each.settings["decoding"] for each in (first, other) if "decoding" in each.settings]
        decoded_alike = len(ways) < 2 or ways[0] == ways[1]
        differ = any(own and theirs and own != theirs for own, theirs in zip(first.cells, other.cells, strict=True))
        if differ and decoded_alike:  # edits add steps, and are named below
            raise TracemarkError(
                f"{other.source} has {other.shape[0]} steps of {other.shape[1]} positions, but {first.source} "
                f"has {first.shape[0]} of {first.shape[1]}. Decode them all at one length"
            )
    for name in ("length", "decoding"):
        known = [each for each in sets if name in each.settings]
        for other in known[1:]:
            if other.settings[name] != known[0].settings[name]:
                raise TracemarkError(
                    f"{other.source} and {known[0].source} were decoded with different {name} settings "
                    f"({other.settings[name]} against {known[0].settings[name]}). Decode them alike"
                )


def _require_one_form(sets: Sequence[Trajectories]) -> None:
    first = sets[0]
    for other in sets:
        if other.drafts == first.drafts:
            continue
        forms = [f"drafts as {each.drafts}" if each.drafts else "recorded trajectories" for each in (other, first)]
        reason = "words do not line up with ids" if other.drafts and first.drafts else "they show different things"
        raise TracemarkError(
            f"{other.source} holds {forms[0]}, but {first.source} holds {forms[1]}, and {reason}. "
            "Give every set in one form"
        )
