"""A corpus's numeric fields, as metrics."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from tracemark.bench.data.formats.lines import fold
from tracemark.bench.data.numeric_fields import NumericFields
from tracemark.bench.errors import TracemarkError
from tracemark.bench.execution.progress import notice
from tracemark.evaluators.quality.metric import Metric, Sample
from tracemark.evaluators.quality.metric_names import free_name, objection

NAMED = 10  # unused fields in a message; the run's provenance has them all


class FileField(Metric):
    kind = "field"
    higher_is_better: ClassVar[None] = None
    field: str
    direction: bool | None

    def measure(self, sample: Sample) -> float | None:
        return sample.fields.get(self.field)

    def describe(self, name: str) -> dict[str, Any]:
        """How it was computed is not known, so fields of one name in any files count as one metric."""
        return super().describe(name) | {"higher_is_better": self.direction, "version": self.kind}


def field_metrics(
    found: NumericFields, directions: Mapping[bool, Sequence[str]], chosen: Collection[str]
) -> dict[str, FileField]:
    """By name. `directions` lists the fields of which more, and less, is better. `chosen` names are taken."""
    names = {field: field for field in found.names if not objection(field) and field not in chosen}
    for field in found.names:
        if field not in names:
            names[field] = free_name(field, {*chosen, *names.values()})
            notice(f"the file's field {field!r:.60} becomes the metric {names[field]}")
    better = _directions(found, names, directions)
    if found.unused:
        reasons = [f"{field!r:.60} {reason}" for field, reason in found.unused.items()]
        more = f"; and {len(reasons) - NAMED} more" if len(reasons) > NAMED else ""
        notice(f"these fields of the file are not used as metrics: {'; '.join(reasons[:NAMED])}{more}")
    return {names[field]: FileField(field=field, direction=better.get(field)) for field in found.names}


def _directions(found: NumericFields, names: dict[str, str], given: Mapping[bool, Sequence[str]]) -> dict[str, bool]:
    """By field. One may be listed as the file spells it, or as its metric is named."""
    fields = {name: field for field, name in names.items()} | {field: field for field in names}
    better: dict[str, bool] = {}
    for is_higher, listed in given.items():
        setting = f"experiment.{'higher' if is_higher else 'lower'}_is_better"
        for name in map(fold, listed):
            if name not in fields:
                reason = found.unused.get(name, f"is not among the file's numeric fields: {', '.join(names) or 'none'}")
                raise TracemarkError(f"{setting} names {name!r:.60}, which {reason:.300}")
            if better.setdefault(fields[name], is_higher) != is_higher:
                raise TracemarkError(f"{name} is listed as better both when higher and when lower. Keep one")
    return better
