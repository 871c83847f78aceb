"""Typed settings: each config group is checked by the class that uses it."""

import re
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from tracemark.bench.plugins.digests import source_digest
from tracemark.bench.plugins.loading import is_users_class

Dtype = Literal["auto", "float32", "bfloat16", "float16"]


class Settings(BaseModel):
    """Frozen and checked on construction. Unknown keys, NaN and infinity are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)

    def dump_without_defaults(self, *optional: str) -> dict[str, Any]:
        """For a stage's identity. An optional setting counts only when used, so adding one spoils no store."""
        idle = {name for name in optional if getattr(self, name) == type(self).model_fields[name].default}
        return self.model_dump(mode="json", exclude=idle)


class Method(Settings):
    """A part under test. Stage hashes use `kind` and `version`, so its code may move.

    Raise `version` whenever the same settings start to give another result. A user's own method
    needs neither: its kind is its class's name, and its identity covers the code that defines it.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if is_users_class(cls) and "kind" not in vars(cls):
            cls.kind = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    def identity(self) -> dict[str, Any]:
        identity = {**self.model_dump(mode="json"), "kind": self.kind, "version": self.version}
        if code := source_digest(type(self)):
            identity["source"] = code
            if inner := inner_methods(self):  # a dump names neither their classes nor their settings
                identity["holds"] = [each.identity() for each in inner]
        return identity


def inner_methods(value: Any) -> list[Method]:
    """The methods among the fields, at any depth, as in a rule that wraps another."""
    if isinstance(value, Settings):
        value = [getattr(value, name) for name in type(value).model_fields]
    found = []
    for each in value if isinstance(value, list | tuple) else ():
        if isinstance(each, Method):
            found.append(each)
        found += inner_methods(each)
    return found
