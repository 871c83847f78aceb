"""The secret key, and the keyed hash that every rule draws on.

The hash is frozen: text watermarked by any release must stay detectable.
"""

from __future__ import annotations

import hashlib
import hmac
import os
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from tracemark.bench.errors import TracemarkError

if TYPE_CHECKING:
    import torch
    from torch import Tensor

DEMO_KEY = "tracemark public demo key"  # the public benchmark key
NO_KEY = "a watermark needs a secret key, and none is set. Run export TRACEMARK_KEY='a long random secret'"
DRAWS = 1 << 52
MOST_KEYS = 256  # in one job, which holds a lock and tables for each
Ids = TypeVar("Ids", np.ndarray, "Tensor")  # int64


class Key:
    """Holds the secret. Only `fingerprint` is ever shown or written."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode("utf-8", "surrogateescape")
        self.root, self.index = self, 0
        self._derived: dict[int, Key] = {0: self}

    def at(self, index: int) -> Key:
        """The key of that `key_index`. Index 0 is the secret itself, and no other key gives away any of the rest."""
        root = self.root
        if index not in root._derived:
            key = Key(hmac.new(root._secret, b"tracemark/1\0key\0%d" % index, "sha256").hexdigest())
            key.root, key.index = root, index
            root._derived[index] = key
        return root._derived[index]

    def __repr__(self) -> str:
        return f"Key(fingerprint={self.fingerprint})"

    @property
    def is_public(self) -> bool:
        """Whether this is the public benchmark key or derives from it, so that anyone can detect or forge its texts."""
        return self.root._secret == DEMO_KEY.encode()

    @cached_property
    def fingerprint(self) -> str:
        """Slow to compute on purpose, which makes guessing a key from a run's files costly."""
        if self.index:
            return hashlib.sha256(f"{self.root.fingerprint} {self.index}".encode()).hexdigest()[:16]
        return hashlib.pbkdf2_hmac("sha256", self._secret, b"tracemark key fingerprint", 100_000, 8).hex()

    def words(self, purpose: str, size: int) -> np.ndarray:
        """An int64 for each of the ids below `size`. Word v does not depend on `size`."""
        return _stream(self._secret, purpose, 1 << (size - 1).bit_length())[:size]


@lru_cache(maxsize=2 * MOST_KEYS)
def _stream(secret: bytes, purpose: str, size: int) -> np.ndarray:
    message = b"tracemark/1\0" + purpose.encode() + b"\0" + secret
    return np.frombuffer(hashlib.shake_256(message).digest(8 * size), dtype="<i8")


def environment_key() -> Key:
    """For an experiment that only measures: the user's key, or without one the public benchmark key."""
    return users_key() or public_key()


def users_key() -> Key | None:
    """The key in TRACEMARK_KEY, if it is set. Hydra and W&B record overrides, so it is never one of those."""
    secret = os.environ.get("TRACEMARK_KEY")
    if secret is None:
        return None
    if not secret:
        raise TracemarkError("TRACEMARK_KEY is empty. Give it a secret, or unset it")
    return _key(secret)


def required_key() -> Key:
    """For whatever makes or tests text for use, which the public benchmark key would let anyone forge."""
    key = users_key()
    if key is None:
        raise TracemarkError(NO_KEY)
    return key


def public_key() -> Key:
    return _key(DEMO_KEY)


@cache
def _key(secret: str) -> Key:
    return Key(secret)


@lru_cache(maxsize=2 * MOST_KEYS)
def device_words(key: Key, purpose: str, size: int, device: torch.device) -> Tensor:
    import torch

    return torch.from_numpy(key.words(purpose, size).copy()).to(device)


def lookup(key: Key, purpose: str, ids: Ids, size: int | None = None) -> Ids:
    """Each id's keyed word. On a device, give the vocabulary's `size`."""
    if isinstance(ids, np.ndarray):
        return key.words(purpose, int(ids.max(initial=0)) + 1)[ids]
    return device_words(key, purpose, size, ids.device)[ids]


def mix(words: Ids) -> Ids:
    """SplitMix64's finaliser, in wrapping int64 arithmetic that numpy and every torch device share."""
    words = _multiplied(words)
    return words ^ (words >> 31 & (1 << 33) - 1)


def _multiplied(words: Ids) -> Ids:
    """All of `mix` but its last shift, which leaves the top 31 bits as they are."""
    words = (words ^ (words >> 30 & (1 << 34) - 1)) * (0xBF58476D1CE4E5B9 - (1 << 64))
    return (words ^ (words >> 27 & (1 << 37) - 1)) * (0x94D049BB133111EB - (1 << 64))


def draw(words: Ids) -> Ids:
    """A word's top 52 bits: a uniform integer below `DRAWS`."""
    return words >> 12 & DRAWS - 1


def below(words: Ids, share: float) -> Ids:
    """True for that share of all words."""
    return draw(words) < int(share * DRAWS)


def mixed_below(words: Ids, share: float) -> Ids:
    """`below(mix(words), share)`. For a half, the sign decides, at two thirds of the cost."""
    return _multiplied(words) >= 0 if share == 0.5 else below(mix(words), share)
