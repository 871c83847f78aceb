"""A row's `entropy` and `kl`, in nats a token, from the sums that the loop stored with each answer."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from tracemark.bench.decoding.samplers import sampler_for
from tracemark.bench.decoding.settings import Decoding, Length
from tracemark.bench.decoding.step_costs import why_no_kl
from tracemark.bench.errors import TracemarkError
from tracemark.bench.generation import Generation
from tracemark.bench.watermarks.base import ANY_KEY, Watermark
from tracemark.evaluators.quality.text_metrics import key_indices
from tracemark.evaluators.results.catalogue import HIGHER_IS_BETTER, TITLES
from tracemark.evaluators.results.rows import Measured, Row
from tracemark.evaluators.stats.intervals import Metrics, fields
from tracemark.evaluators.stats.sample_values import SampleValues, weighted_mean

MOST = {"entropy": np.inf, "kl": np.inf, "outside_cut": 1.0}


class Point(Protocol):
    """What is read of a `RunConfig`."""

    @property
    def watermark(self) -> Watermark | None: ...
    @property
    def length(self) -> Length: ...
    @property
    def decoding(self) -> Decoding: ...
    @property
    def asked_decoding(self) -> Decoding: ...


def per_token(generation: Generation, name: str) -> SampleValues | None:
    """Each answer's mean `entropy`, `kl` or `outside_cut`, weighted by its tokens. None unless every answer has one."""
    sums = [getattr(cost, name) for cost in generation.costs]
    if not sums or None in sums:
        return None
    tokens = np.array([cost.tokens for cost in generation.costs], float)
    means = (np.array(sums) / tokens.clip(min=1)).clip(max=MOST[name])
    return SampleValues([example.id for example in generation.examples], means, tokens, key_indices(generation))


def why_null(config: Point) -> str | None:
    """Why this point's watermark has no KL divergence, if it has none. Nothing need be decoded to tell."""
    watermark = config.watermark
    if not watermark or watermark.channel.idle:
        return None
    if watermark.on_finished_text:
        return "it works on finished answers, and no step shows its KL divergence"
    return why_no_kl(watermark.steering(ANY_KEY), config.decoding)


def required_kl(generation: Generation) -> SampleValues:
    """For a job that cannot do without it, and that `why_null` has let pass."""
    if found := per_token(generation, "kl"):
        return found
    raise TracemarkError(f"watermark={generation.watermark} has no kl: {_why_lacking(generation)}")


def _why_lacking(generation: Generation) -> str:
    if old := sum(cost.entropy is None for cost in generation.costs):
        return (
            f"{old} of its {len(generation.costs)} answers were stored by a release that did not measure it. "
            "To decode new ones, give another seed=, or point TRACEMARK_STORE at a new folder"
        )
    return "its Steering.step_kl returned None. Return a tensor at every step"


def basis(config: Point) -> str:
    """What a watermark's `kl` takes in. Figures on different bases are not exactly comparable."""
    assert config.watermark
    if config.decoding.order != config.asked_decoding.order:
        return "forced order"
    if config.watermark.channel.idle:
        return "step"
    if config.watermark.steering(ANY_KEY).uses("step_kl"):
        return "reported"
    sampler = sampler_for(config.length, config.decoding)
    return "step" if sampler.places_blindly else "token"


def with_step_costs(row: Row, config: Point, control: Generation, watermarked: Generation | None = None) -> Row:
    """The entropy is that of the `control`, so every watermark and strength beside it has the same."""
    samples, values = {"entropy": per_token(control, "entropy")}, dict[str, Any]()
    if watermarked:
        samples["kl"] = kl = per_token(watermarked, "kl")
        outside = _figure("outside_cut", per_token(watermarked, "outside_cut"))["outside_cut"]
        reason = None if kl else why_null(config) or _why_lacking(watermarked)
        values = {"kl_outside_cut": outside, "kl_basis": basis(config) if kl else None, "kl_null_because": reason}
    figures = {field: value for name, found in samples.items() for field, value in _figure(name, found).items()}
    measured = {name: Measured(_about(name), found) for name, found in samples.items() if found}
    return replace(row, values=row.values | figures | values, measured=row.measured | measured)


def _figure(name: str, found: SampleValues | None) -> Metrics:
    if found and found.weights.any() and not found.values.any():  # exactly 0, and no rate that was never seen
        return dict.fromkeys(fields(name), 0.0)
    return fields(name, weighted_mean(found, (0, MOST[name])) if found else None)


def _about(name: str) -> dict[str, Any]:
    return {
        "title": TITLES[name],
        "higher_is_better": HIGHER_IS_BETTER.get(name),
        "limits": [0.0, None],
        "version": "1",
    }
