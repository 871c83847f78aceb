"""The stage store: each costly result lies under a hash of all that decides it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tracemark.bench.execution.process_group import ProcessGroup
from tracemark.bench.files import reading, write_text
from tracemark.bench.hashing import digest
from tracemark.bench.plugins.digests import stage_forms
from tracemark.bench.store.batch_files import Arrays
from tracemark.bench.store.claims import Claim
from tracemark.bench.store.collection import Compute, collect_across
from tracemark.bench.store.stage_folder import DESCRIPTION, StageFolder


class Stage(StageFolder):
    """One costly result, in the folder that the hash of its identity names."""

    def __init__(self, store: "Store", kind: str, identity: Mapping[str, Any]) -> None:
        current, *former = stage_forms(identity)
        super().__init__(store.root / kind / digest(current), kind, current, store.group, store.dry, store.keeps)
        if self.keeps and any(each != self.identity for each in former):
            with reading(self.path):
                self.path = self._adopted([digest(each) for each in former])

    def _adopted(self, former: list[str]) -> Path:
        """Earlier releases hashed a user's files otherwise. A note leads to their stage, even after an edit."""
        if self.exists:
            return self.path
        note = self.path.with_suffix(".adopted")
        noted = note.read_text(encoding="utf-8", errors="replace").split() if note.exists() else []
        for name in filter(str.isalnum, [*noted, *former]):
            if (self.path.with_name(name) / DESCRIPTION).exists():
                if name not in noted and self.group.leads and not self.dry:
                    write_text(note, name)
                return self.path.with_name(name)
        return self.path

    def collect(self, keys: Sequence[str], compute: Compute) -> Arrays:
        """Arrays with one row per key, in order; only the missing rows are computed.

        `compute` takes the indices of the missing keys and yields (indices, arrays) batch by batch.
        It must claim each batch first, as `Workspace.in_batches` does.
        Each of several processes yields its share. A batch is stored as it arrives, so a kill loses at most one.
        """
        return collect_across([self] * len(keys), keys, compute) if keys else {}


class Store:
    """A folder of stages, shared between runs: TRACEMARK_STORE, or outputs/store."""

    keeps = True

    def __init__(self, root: Path | str | None = None, group: ProcessGroup | None = None, dry: bool = False) -> None:
        self.group, self.dry = group or ProcessGroup(), dry
        self.root = Path(root or os.environ.get("TRACEMARK_STORE") or "outputs/store").expanduser().resolve()
        self.used: dict[str, str] = {}  # each stage's hash and kind
        self.variants: dict[str, str] = {}  # each checkpoint's place in the store, and its name
        self._claim: Claim | None = None

    @contextmanager
    def claiming(self) -> Iterator[None]:
        """Within this, no stage that is asked for can be pruned: a job returns to its checkpoints."""
        self._claim = Claim(self.root) if self.group.leads else None
        try:
            yield
        finally:
            if self._claim:
                self._claim.end()
            self._claim = None

    def stage(self, kind: str, identity: Mapping[str, Any]) -> Stage:
        stage = Stage(self, kind, identity)
        self.used[stage.path.name] = kind
        if self._claim:
            self._claim.hold(stage.path.name)
        return stage


class NoStore(Store):
    """For a caller that wants nothing written: every stage is computed, and forgotten."""

    keeps = False
