"""The keys that a text is tested under."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tracemark.bench.hashing import digest
from tracemark.bench.watermarks.detectors import Detector, Evidence
from tracemark.bench.watermarks.keys import Key


@dataclass(frozen=True)
class Keyring:
    keys: Sequence[Key]
    makers: dict[str, set[int]] = field(default_factory=dict)
    """For texts that a run wrote, by their digests, the keys that marked them. No other is tried on those."""

    def test(self, detector: Detector, text: str, ids: list[int]) -> tuple[Evidence | None, int | None]:
        """The best evidence, with its p-value multiplied by the number of keys tried; and of several keys, which."""
        known = self.makers.get(digest(text)) if self.makers else None
        tried = [key for key in self.keys if known is None or key.index in known] or self.keys
        found = {key.index: evidence for key in tried if (evidence := detector.test(key, ids))}
        if not found or len(self.keys) == 1:
            return next(iter(found.values()), None), None
        best = max(found, key=lambda index: found[index].score)
        return replace(found[best], p_value=min(found[best].p_value * len(tried), 1.0)), best
