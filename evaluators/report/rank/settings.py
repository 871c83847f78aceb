"""Any setting that varies among the runs, as what goes across a table or along a chart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tracemark.bench.attacks.base import with_amount
from tracemark.bench.errors import TracemarkError
from tracemark.evaluators.report.load.rows import Result, Values
from tracemark.evaluators.report.rank.names import short_key, without
from tracemark.evaluators.results.tables import LABELS, grouped
from tracemark.evaluators.results.wording import value_word

AXES = {
    "attack": ("attack.", "human_texts"),
    "budget": ("budget",),
    "scenario": ("scenario", "scenario.", "model.rivals", "data.fingerprint"),
    "model": ("model.", "data.fingerprint"),
    "data": ("data.",),
    "length": ("length.", "data.fingerprint"),
}
"""Whole groups of settings, and the conditions of each. The data's fingerprint follows tokenizers and lengths."""
ACROSS = "across"
"""The condition under which an `AtSetting` has its setting's value."""
NOT_SET = "not set"
NAMES_A_METHOD = ("experiment", "watermark", "watermark.name", "feature", "attribution", "source", "control", "key")
UNREADABLE = ("weights", "fingerprint", "source", "version", "_target_")
"""Ends of the keys that hold a digest or name code, and that nobody sets."""
NAMES_WEIGHTS = ("name", "path", "revision", "adapter")
Value = float | str | None


@dataclass(frozen=True)
class Setting:
    """A dotted config key or a row's label."""

    name: str
    tied: tuple[str, ...] = ()
    """The keys under which rows record it: its own, and any other that always has the same value."""
    of_method: bool = False
    """It tells methods apart, and not the conditions that they are measured under."""

    @classmethod
    def among(cls, results: Sequence[Result], name: str) -> "Setting":
        setting = cls(name)
        pairs = defaultdict(set)
        for result in _under_test(results):
            value = setting.value(result)
            for key, own in _recorded(result).items():
                pairs[key].add((value, _as_value(own)))
        tied = [key for key, own in pairs.items() if len(own) > 1 and all(one == other for one, other in own)]
        tied = list(dict.fromkeys([name, *tied]))
        in_methods = any(key in result.method for result in results for key in tied)
        return cls(name, tuple(tied), in_methods)

    @property
    def title(self) -> str:
        """It names the other settings that change with it, unless they are just its other spellings."""
        last = self.name.rpartition(".")[2]
        others = [key for key in self.tied if key.rpartition(".")[2] != last]
        return " = ".join(map(short_key, [self.name, *others]))

    def value(self, result: Result) -> Value:
        """None if the row has no such setting."""
        if self.name == "attack" and result.values.get("attack"):
            return with_amount(result.values["attack"], result.values.get("amount"))
        for place in (result.conditions, result.arm["method"], result.arm["seeds"]):
            if self.name in place:
                return _as_value(place[self.name])
        if self.name in LABELS and self.name in result.values:
            return _as_value(result.values[self.name])
        return _as_value(result.config.get(self.name))

    def other_conditions(self, result: Result) -> Values:
        """Equal for rows that differ in this setting, and in what follows from it, but in nothing else."""
        others = without(result.conditions, *self.tied, *AXES.get(self.name, ()))
        for group, _, last in (key.partition(".") for key in self.tied):
            if group in ("decoding", "length"):  # these are recorded in effect, so greedy decoding hides a top_k
                others |= {key: result.config.get(key, others[key]) for key in others if key.startswith(f"{group}.")}
            if group in ("data", "length", "model") and "data.fingerprint" in others:
                others["data.fingerprint"] = None if self.name == "data.path" else result.config.get("data.path")
            if last in NAMES_WEIGHTS:
                others.pop(f"{group}.weights", None)
        return others


@dataclass(frozen=True)
class AtSetting(Result):
    """A row for which a setting is one condition, whatever it was: so each of its values has its own leaderboard."""

    setting: Setting = field(kw_only=True)
    at: Value = field(kw_only=True)
    note: str = field(default="", kw_only=True)

    @cached_property
    def _plain(self) -> Result:
        return Result(self.run, self.index)

    @cached_property
    def values(self) -> Values:
        values = dict(self._plain.values)
        if self.setting.name == "detector":  # which would otherwise be in its method's name
            values["detector"] = None
        if self.note:
            values["note"] = "; ".join(filter(None, [values.get("note"), self.note]))
        return values

    @cached_property
    def arm(self) -> dict[str, Values]:
        return self._plain.arm | {"method": without(self._plain.arm["method"], *self.setting.tied)}

    @cached_property
    def conditions(self) -> Values:
        return self.setting.other_conditions(self._plain) | {ACROSS: self.at}


def setting_named(name: str, results: Sequence[Result]) -> Setting:
    """It must vary among them."""
    if not varies(name, results):
        keys = (key for result in results for key in (*_recorded(result), *result.config))
        known = dict.fromkeys([*LABELS, *keys])
        options = "; ".join(sorted(each for each in known if varies(each, results)))
        is_set = any(Setting(name).value(result) is not None for result in results)
        why = f"{name} does not vary among these runs" if is_set else f"no run here has a setting called '{name}'"
        if name in NAMES_A_METHOD:
            why = f"{name} names the method, which has its own row or line"
        raise TracemarkError(f"{why}. Choose from: {options}" if options else f"{why}, and no other setting varies")
    return Setting.among(results, name)


def varies(name: str, results: Sequence[Result]) -> bool:
    """It has two values; or one method has it set in some rows and not in others."""
    if name in NAMES_A_METHOD or name.endswith(UNREADABLE) or name.startswith(("logger.", "experiment.")):
        return False
    by_origin = grouped(filter(_competes, results), lambda result: result.is_outside)
    return any(_varies_among(Setting(name), own) for own in by_origin.values())


def _varies_among(setting: Setting, results: Sequence[Result]) -> bool:
    by_method = [set(map(setting.value, own)) for own in grouped(results, _method_of).values()]
    return len(set[Value]().union(*by_method) - {None}) > 1 or any(len(own) > 1 for own in by_method)


def spread_over(setting: Setting, results: Sequence[Result]) -> list[Result]:
    """Each row at its own value. A control or a method that the setting does not concern stands at every value."""
    under_test = _under_test(results)
    has_ours = any(not result.is_outside for result in under_test)
    concerned = {_method_of(result) for result in under_test if setting.value(result) is not None}

    def is_everywhere(result: Result) -> bool:
        if _competes(result):
            return setting.of_method and _method_of(result) not in concerned
        return not any(key in result.conditions | result.arm["seeds"] for key in setting.tied)

    values = dict.fromkeys(setting.value(result) for result in under_test if not is_everywhere(result))
    spread = list[Result]()
    for result in results:
        if has_ours and result.is_outside:  # it will join the leaderboards that have its prompts
            spread.append(result)
        elif is_everywhere(result):
            note = f"it has no {setting.name}, so each column repeats it" if _competes(result) else ""
            spread += [AtSetting(result.run, result.index, setting=setting, at=each, note=note) for each in values]
        else:
            spread.append(AtSetting(result.run, result.index, setting=setting, at=setting.value(result)))
    return spread


def in_order(value: Value) -> tuple[int, float, str]:
    """Numbers rise. Words follow them, and the absence of a value comes last."""
    if isinstance(value, float):
        return 0, value, ""
    return (2, 0, "") if value is None else (1, 0, value)


def heading(name: str, value: Value) -> str:
    """For a value of the setting of that name."""
    if value is None:
        return NOT_SET
    return f"{value:.12g}" if isinstance(value, float) else value_word(name, value)


def _as_value(value: Any) -> Value:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return float(value) if abs(value) < 1e12 else str(value)  # a longer seed must keep all its digits
    return None if value is None else str(value)


def _recorded(result: Result) -> Values:
    return result.conditions | result.arm["method"]


def _under_test(results: Sequence[Result]) -> list[Result]:
    """The rows that decide what goes across: ours, or where there are none, those made elsewhere."""
    rivals = list(filter(_competes, results))
    return [result for result in rivals if not result.is_outside] or rivals


def _competes(result: Result) -> bool:
    return "arm" in result.values and result.competes


def _method_of(result: Result) -> tuple[Any, ...]:
    return tuple(result.values.get(name) for name in ("experiment", "watermark", "feature", "attribution"))
