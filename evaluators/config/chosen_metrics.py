"""The metrics that a config chooses, built and checked."""

from numbers import Real

from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.config.build import Unread, build
from tracemark.evaluators.config.compose import Config
from tracemark.evaluators.quality.metric import Metric


def chosen_metrics(config: Config) -> dict[str, Metric]:
    """By name, in the order of `metrics=`."""
    return {name: _built(name, config.values["metric"][name]) for name in config.values.get("metrics") or ()}


def _built(name: str, node: dict[str, object]) -> Metric:
    try:
        metric: object = build(node, f"metric.{name}")
    except Unread as unread:
        raise UnknownSetting(*unread.args) from None
    if not isinstance(metric, Metric):
        raise TracemarkError(f"metric.{name}._target_ must name a subclass of tracemark.Metric")
    if problem := _problem(metric):
        raise TracemarkError(f"the metric {name} {problem}")
    return metric


class UnknownSetting(Unread):
    def __str__(self) -> str:
        return f"{self.args[0]} is not a setting. A metric's settings are the annotated fields of its class"


def _problem(metric: Metric) -> str | None:
    if type(metric).measure is Metric.measure and type(metric).measure_all is Metric.measure_all:
        return "has no method that gives a number. Define measure(self, sample)"
    if not isinstance(getattr(metric, "higher_is_better", ""), bool | None):
        return "does not say which way is better. Put `higher_is_better = True` or `False` in its class"
    if not isinstance(title := getattr(metric, "title", "its name"), str) or not title.strip():
        return "has a title that is not a string"
    limits: object = metric.limits
    is_pair = isinstance(limits, tuple | list) and len(limits) == 2 and all(isinstance(each, Real) for each in limits)
    if not (is_pair and metric.limits[0] < metric.limits[1]):
        return "has limits that are not a low number and a higher one. Write them as `limits = (0, 1)`"
    return None
