"""Typed settings: each config group is checked by the class that uses it."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Frozen and checked on construction. Unknown keys, NaN and infinity are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)


class Method(Settings):
    """A part under test. Stage hashes use `kind` and `version`, so its code may move.

    Raise `version` whenever the same settings start to give another result.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1

    def identity(self) -> dict[str, Any]:
        return {"kind": self.kind, "version": self.version, **self.model_dump(mode="json")}
