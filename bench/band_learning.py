"""The two stages that learn the bands watermark's table: traces of unwatermarked decoding, and a fit to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tracemark.bench.data.base import Example
from tracemark.bench.decoding.batch import decode_steps, finish
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.steering import Steering
from tracemark.bench.decoding.step_types import Step
from tracemark.bench.decoding.transfers import to_device
from tracemark.bench.execution.progress import notice
from tracemark.bench.generation import as_decoded, template_prompts
from tracemark.bench.hashing import digest
from tracemark.bench.models.base import Model
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.store.collection import Batches, Pending
from tracemark.bench.watermarks.band_table import BandTable, hashed_bands
from tracemark.bench.watermarks.bands import CANDIDATES, Bands
from tracemark.bench.workspace import Workspace

VERSION = 1
SEED = 0  # not the job's, so that a sweep over seeds learns once
SURE = 0.98  # a step whose likeliest candidate has this probability teaches nothing
LEAST_GAIN = 1e-12


def trace_prompts(pool: Sequence[Example], texts: int, decoding: Decoding) -> list[Example]:
    """Where the pool is too small, it is answered again with other randomness, if decoding has any."""
    count = texts if decoding.is_random else min(texts, len(pool))
    places = (divmod(number, len(pool)) for number in range(count))
    return [replace(pool[place], id=f"{pool[place].id}\ttrace {turn}") for turn, place in places]


@dataclass(frozen=True)
class BandLearner:
    """Neither a key nor a strength enters either stage."""

    workspace: Workspace
    model: Model
    examples: Sequence[Example]
    length: Length
    decoding: Decoding
    rule: Bands

    @property
    def name(self) -> str:
        """The same for learners of the same table. It reads no weights."""
        decoded = self.model.identity(), self.length.effective(), self.decoding.identity()
        prompts = [(each.id, each.prompt) for each in self.examples]
        return digest([decoded, prompts, self.rule.bands, self.rule.learning.model_dump()])

    def require_traces(self) -> None:
        """For a dry run, which is not to count traces that a stored table makes needless."""
        try:
            self.table()
        except Pending:
            self.traces()

    def table(self) -> BandTable:
        """The traces are read, or decoded, only if the table is not stored."""
        codec, bands, learning = self.model.codec, self.rule.bands, self.rule.learning
        fit = {"bands": bands, "tilt": learning.tilt, "passes": learning.passes, "tokenizer": codec.fingerprint}
        stage = self.workspace.store.stage("bands", self._identity() | fit)

        def compute(missing: list[int]) -> Batches:
            traces = self.traces()

            def work(batch: list[int]) -> Arrays:
                tokens, probs = open_steps(traces)
                if not len(tokens):
                    notice(
                        "no step of the texts that the bands learn from had a choice of tokens, so the bands stay as "
                        "they began"
                    )
                start = hashed_bands(np.arange(codec.size), bands)
                return {
                    "band": balanced(tokens, probs, start, bands, learning.tilt, learning.passes)[None].astype("i1")
                }

            return self.workspace.in_batches("learn the bands", missing, [1], work)

        [band] = stage.collect([digest(self._items())], compute)["band"]
        return BandTable(bands, "".join(map(str, band)), codec.fingerprint)

    def traces(self) -> Arrays:
        """[texts, L, K] `tokens` and their `probs`, as each position was unmasked; 0 from the end token on."""
        workspace, model, prompts = self.workspace, self.model, self._prompts()
        length, decoding = as_decoded(model, self.length, self.decoding)
        lengths = list(map(len, prompts))

        def work(batch: list[int]) -> Arrays:
            tracer, names = Tracer(len(batch)), [str(self.examples[row].id) for row in batch]
            how = length, decoding, SEED, tracer, False, None if decoding.eos == "ban" else len(batch)
            steps = decode_steps(workspace.denoiser(model), [prompts[row] for row in batch], names, *how)
            return tracer.arrays(finish(steps, workspace.on_progress)["token_ids"], model.codec.end_ids)

        def compute(missing: list[int]) -> Batches:
            size = workspace.reading_size(
                model, len(prompts), max(lengths) + length.tokens, length.effective()["block"]
            )
            return workspace.in_batches("decode traces for the bands", missing, lengths, work, size=size)

        return workspace.store.stage("traces", self._identity()).collect(self._items(), compute)

    def _identity(self) -> dict[str, Any]:
        length, decoding = as_decoded(self.model, self.length, self.decoding)
        settings = {"length": length.effective(), "decoding": decoding.identity()}
        return {"version": VERSION, **self.workspace.inference(self.model), **self.model.codec.barring, **settings}

    def _prompts(self) -> list[list[int]]:
        return template_prompts(self.model, self.examples, self.length.tokens)

    def _items(self) -> list[str]:
        return [digest([str(example.id), ids]) for example, ids in zip(self.examples, self._prompts(), strict=True)]


class Tracer(Steering):
    """Follows one batch, and steers nothing. It keeps each position's likeliest tokens at its last step as a mask."""

    def __init__(self, rows: int) -> None:
        self.rows, self.kept = rows, dict[str, Tensor]()

    def bias(self, step: Step, log_probs: Tensor) -> None:
        assert step.samples is not None
        best, tokens = log_probs.topk(min(CANDIDATES, log_probs.shape[-1]))
        found = {"tokens": tokens.int(), "probs": (best / (step.temperature or 1)).softmax(-1).float()}
        cells = to_device(step.samples, tokens.device)[:, None], step.positions
        masked = ~step.decoded.gather(1, step.positions)[..., None]
        for name, values in found.items():
            if name not in self.kept:
                self.kept[name] = values.new_zeros((self.rows, step.answer.shape[1], values.shape[-1]))
            self.kept[name][cells] = torch.where(masked, values, self.kept[name][cells])

    def arrays(self, token_ids: np.ndarray, end_ids: Sequence[int]) -> Arrays:
        tokens, probs = (self.kept[name][:, : token_ids.shape[1]].cpu().numpy() for name in ("tokens", "probs"))
        in_answer = (np.isin(token_ids, end_ids).cumsum(1) == 0)[..., None]
        return {"tokens": tokens * in_answer, "probs": (probs * in_answer).astype(np.float16)}


def open_steps(traces: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """[steps, K] tokens and probabilities, of the steps that had a choice."""
    top = traces["probs"].max(-1)
    is_open = (top > 0) & (top < SURE)
    probs = traces["probs"][is_open].astype(np.float64)
    return traces["tokens"][is_open], probs / probs.sum(1, keepdims=True)


def tilted(mass: np.ndarray, tilt: float) -> np.ndarray:
    """The chance of a green token, where green had that mass before it gained `tilt`."""
    return mass * math.exp(tilt) / (1 + mass * math.expm1(tilt))


def balanced(
    tokens: np.ndarray, probs: np.ndarray, start: np.ndarray, bands: int, tilt: float, passes: int
) -> np.ndarray:
    """Each token's band, by coordinate ascent on the mean of `tilted` over steps and bands, heaviest first."""
    band = start.copy()
    masses = np.stack([(probs * (band[tokens] == each)).sum(1) for each in range(bands)], axis=1)
    by_token = np.argsort(tokens, axis=None, kind="stable")
    steps, shares = by_token // tokens.shape[1], probs.ravel()[by_token]
    edges = np.append(0, np.bincount(tokens.ravel(), minlength=len(band)).cumsum())
    totals = np.bincount(tokens.ravel(), probs.ravel(), len(band))
    order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    for _ in range(passes):
        before = band.copy()
        for token in order:
            own = slice(edges[token], edges[token + 1])
            others = masses[steps[own]]
            others[:, band[token]] -= shares[own]
            others = others.clip(min=0)
            gains = (tilted(others + shares[own, None], tilt) - tilted(others, tilt)).sum(0)
            if gains.max() > gains[band[token]] + LEAST_GAIN:
                band[token] = gains.argmax()
                others[:, band[token]] += shares[own]
                masses[steps[own]] = others
        if (band == before).all():
            break
    return band
