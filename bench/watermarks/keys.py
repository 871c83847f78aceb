"""The secret key, and the keyed hash that every rule draws on.

The hash is frozen: text marked by any release must stay detectable.
"""

import hashlib
import os
from functools import cache, cached_property, lru_cache

import numpy as np

from bench.errors import TracemarkError
from bench.progress import log

DEMO_KEY = "tracemark public demo key"


class Key:
    """Holds the secret. Only `fingerprint` is ever shown or written."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode("utf-8", "surrogateescape")

    def __repr__(self) -> str:
        return f"Key(fingerprint={self.fingerprint})"

    @cached_property
    def fingerprint(self) -> str:
        """Slow to compute on purpose, which makes guessing a key from a run's files costly."""
        return hashlib.pbkdf2_hmac("sha256", self._secret, b"tracemark key fingerprint", 100_000, 8).hex()

    def words(self, purpose: str, size: int) -> np.ndarray:
        """An int64 for each of the ids below `size`. Word v does not depend on `size`."""
        return _stream(self._secret, purpose, 1 << (size - 1).bit_length())[:size]


@lru_cache(maxsize=32)
def _stream(secret: bytes, purpose: str, size: int) -> np.ndarray:
    message = b"tracemark/1\0" + purpose.encode() + b"\0" + secret
    return np.frombuffer(hashlib.shake_256(message).digest(8 * size), dtype="<i8")


def environment_key() -> Key:
    """The key in TRACEMARK_KEY. Hydra and W&B record overrides, so it is never one of those."""
    return _key(os.environ.get("TRACEMARK_KEY"))


@cache
def _key(secret: str | None) -> Key:
    if secret == "":
        raise TracemarkError("TRACEMARK_KEY is empty. Give it a secret, or unset it to use the public demo key")
    if secret is None:
        log.warning("TRACEMARK_KEY is not set: using the public demo key, which anyone can detect or forge")
    return Key(DEMO_KEY if secret is None else secret)
