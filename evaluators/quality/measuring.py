"""Calling a metric on samples, and refusing what is not a number."""

import math
import reprlib
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from tracemark.bench.attacks.base import Means
from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.plugins.loading import is_users_class, origin
from tracemark.bench.store.collection import Pending
from tracemark.evaluators.quality.metric import LeftOut, Metric, Sample, Weighted
from tracemark.evaluators.stats.sample_values import SampleValues

NOTHING_LOST = "Fix it and run again: no text is decoded twice"


def measure(name: str, metric: Metric, samples: Sequence[Sample], means: Callable[[], Means]) -> SampleValues:
    """`means` loads a tokenizer, so it is called only for a metric that takes it."""
    if not samples:
        return gathered(name, metric, [], [])
    if type(metric).measure_all is not Metric.measure_all:
        tools = means()
        with _blamed(name, metric, None):
            values = _listed(metric.measure_all(list(samples), tools))
        if values is None or len(values) != len(samples):
            raise TracemarkError(f"the metric {name} must return a list with one value for each of its samples")
        return gathered(name, metric, samples, values)
    values = []
    for sample in samples:
        with _blamed(name, metric, sample):
            values.append(metric.measure(sample))
    return gathered(name, metric, samples, values)


def gathered(name: str, metric: Metric, samples: Sequence[Sample], values: Sequence[Any]) -> SampleValues:
    """What a metric returned for each sample, checked, and without the samples that have no value."""
    pairs = zip(samples, values, strict=True)
    kept = [(sample, value) for sample, value in pairs if not isinstance(value, LeftOut | None)]
    numbers = np.array([_checked(name, metric, sample, value) for sample, value in kept], float).reshape(-1, 2)
    keys = [sample.key_index for sample, _ in kept]
    return SampleValues(
        ids=[sample.id for sample, _ in kept],
        values=numbers[:, 0],
        weights=numbers[:, 1],
        keys=np.array(keys) if len(set(keys)) > 1 else None,
        prompts=[sample.id if sample.group is None else sample.group for sample, _ in kept],
        left_out=Counter(value.reason for value in values if isinstance(value, LeftOut)),
    )


def _listed(returned: Any) -> list[Any] | None:
    """A generator runs here, where its faults are still blamed on the metric."""
    try:
        each = iter(returned)
    except TypeError:
        return None
    return None if isinstance(returned, Mapping | set | str | Weighted) else list(each)


def _checked(name: str, metric: Metric, sample: Sample, returned: Any) -> Weighted:
    value, weight = map(_number, returned if isinstance(returned, Weighted) else (returned, 1))
    low, high = metric.limits
    if not math.isfinite(value):
        fix = "Return a finite number, or None for a sample that has none"
    elif not 0 <= weight < math.inf:
        fix = "A weight must be finite, and 0 or more"
    elif not low <= value <= high:
        fix = f"That is outside its limits of {low:g} and {high:g}"
    else:
        return Weighted(value, weight)
    shown = " ".join((repr(returned) if isinstance(returned, Weighted) else reprlib.repr(returned)).split())
    raise TracemarkError(f"the metric {name} returned {shown:.80} for the sample of id {sample.id!r:.40}. {fix}")


def _number(value: Any) -> float:
    """NaN for what is none. A NumPy or torch scalar counts."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    try:
        return float(value) if isinstance(value, Real | Decimal) else math.nan
    except OverflowError:
        return math.inf


@contextmanager
def _blamed(name: str, metric: Metric, sample: Sample | None) -> Iterator[None]:
    try:
        yield
    except Pending:
        raise
    except Exception as error:
        if isinstance(error, TracemarkError) and not is_users_class(type(metric)):
            raise
        source = origin(type(metric))
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if source and each.filename == str(source.file)
        ]
        place = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}," if frames else ""
        subject = f"the sample of id {sample.id!r:.40}" if sample else "its samples"
        if sample and sample.detection is None and "NoneType" in str(error):
            subject += ", whose detection is None"
        cause = f"{type(error).__name__}: {first_line(error):.200}"
        raise TracemarkError(f"the metric {name} failed{place} on {subject} ({cause}). {NOTHING_LOST}") from error
