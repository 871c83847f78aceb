"""Typed settings: each config group is checked by the class that uses it."""

import re
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from bench.plugins import is_foreign, source_digest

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
    needs neither: its kind is its class's name, and its identity covers the file that defines it.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if is_foreign(cls) and "kind" not in vars(cls):
            cls.kind = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    def identity(self) -> dict[str, Any]:
        source = {"source": found} if (found := source_digest(type(self))) else {}
        return {**self.model_dump(mode="json"), "kind": self.kind, "version": self.version, **source}
