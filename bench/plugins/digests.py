"""Digests of users' own code: one that any edit changes, for rows, and one that only a real edit does, for stages."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tracemark.bench.hashing import digest
from tracemark.bench.plugins.live_code import live_digest
from tracemark.bench.plugins.loading import PREFIX, is_foreign, origin
from tracemark.bench.plugins.notebook_code import compiled_methods, surroundings

FORMS = 6
Spelling = Callable[[bytes], bytes]


def _as_it_is(code: bytes) -> bytes:
    return code


def _before_upgrade(code: bytes) -> bytes:
    """A file as it read while it imported our names from `bench`, when it may have stored stages."""
    return re.sub(rb"(?:(?<=from )|(?<=import ))tracemark(?:\.bench)?\b|\btracemark(?=\.[A-Za-z])", b"bench", code)


SPELLINGS = (_as_it_is, _before_upgrade)


class Source(str):
    """A digest of a user's files, byte for byte. The store reads its `forms` instead."""

    forms: tuple[str, ...]
    """The digest of the live code; then those under which earlier releases may have stored the same files."""

    @classmethod
    def of(cls, forms: Sequence[str]) -> "Source":
        source = cls(forms[len(SPELLINGS)])
        source.forms = tuple(forms)
        return source


def source_digest(kind: type) -> Source | None:
    """Of the user's code that defines a class and its parents; None for one of ours."""
    if not (classes := _foreign([kind])):
        return None
    live = [_live([kind], spelling) for spelling in SPELLINGS]
    exact = [_exact(classes, spelling, bystanders) for bystanders in (False, True) for spelling in SPELLINGS]
    return Source.of([*live, *exact])


def _exact(classes: list[type], spelling: Spelling, bystanders: bool) -> str:
    """As the first release made it, and with the rest added where that one left out some of the code."""
    listed = [_listed(each, spelling, bystanders) for each in classes]
    covered = {part for parts in listed if parts for part in ([parts] if isinstance(parts, str) else parts)}
    rest = sorted({_sha(spelling(code)) for each in classes for code in _codes(each) if code.strip()} - covered)
    rest += [digest(found) for each in classes if not origin(each) and (found := surroundings(each))]
    parts: list[Any] = [
        [each.__qualname__, compiled_methods(each) if parts is None else _named(parts)]
        for each, parts in zip(classes, listed, strict=True)
    ]
    return digest(parts + rest)


def narrowed(identity: dict[str, Any], kinds: Sequence[type], base: type, unused: set[str]) -> dict[str, Any]:
    """For a stage in which `kinds` work together, and which never calls the `unused` methods of a `base`."""
    if not _foreign(kinds):
        return identity
    closed = [kind for kind in kinds if issubclass(kind, base)]
    live = [_live(kinds, spelling, closed, unused) for spelling in SPELLINGS]
    return _each_source(identity, lambda source: Source.of([*live, *source.forms[len(live) :]]))


def stage_forms(identity: Any) -> list[Any]:
    """An identity as the store hashes it, and then as earlier releases did."""
    return [_each_source(identity, partial(_form, form)) for form in range(FORMS)]


def sourced_digest(value: Any) -> str:
    """`digest`, which stays a `Source` if the value holds one."""
    forms = [digest(form) for form in stage_forms(value)]
    return Source.of(forms) if len(set(forms)) > 1 else forms[0]


def _form(form: int, source: Source) -> str:
    return source.forms[form]


def _each_source(value: Any, change: Callable[[Source], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _each_source(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_each_source(each, change) for each in value]
    return change(value) if isinstance(value, Source) else value


def _foreign(kinds: Sequence[type]) -> list[type]:
    return list(dict.fromkeys(each for kind in kinds for each in kind.__mro__ if is_foreign(each)))


def _live(
    kinds: Sequence[type], spelling: Spelling, closed: Sequence[type] = (), unused: set[str] | None = None
) -> str:
    classes = _foreign(kinds)
    loose = [[compiled_methods(each), surroundings(each)] for each in classes if not origin(each)]
    roots = {name for each in classes for name in each.__qualname__.split(".")}
    called = {name for kind in closed for each in kind.__mro__ if not is_foreign(each) for name in vars(each)}
    roots |= called - (unused or set())
    whole = _foreign([kind for kind in kinds if kind not in closed])
    opened = set() if loose else {each.__name__ for each in _foreign(closed) if each not in whole}
    codes = tuple(dict.fromkeys(spelling(code) for each in classes for code in _codes(each)))
    names = [each.__qualname__ for each in classes]
    return digest([names, live_digest(codes, frozenset(roots), frozenset(opened)), loose])


def _codes(kind: type) -> Iterator[bytes]:
    """A file that has changed since it was imported may have been reloaded or not, so both versions count."""
    if found := origin(kind):
        yield found.code
        for file, code in found.neighbours.values():
            yield from (code, _read(file))


def _listed(kind: type, spelling: Spelling, bystanders: bool) -> list[str] | str | None:
    found = origin(kind)
    if not found or found.bystanders is None:
        return _sha(spelling(found.code)) if found else None
    beside = map(_read, found.bystanders) if bystanders else (code for _, code in found.neighbours.values())
    return [_sha(spelling(code)) for code in (found.code, *beside)]


def _named(listed: list[str] | str) -> Any:
    return listed if isinstance(listed, str) else [PREFIX + listed[0][:32], *listed[1:]]


def _read(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes()
    return b""


def _sha(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()
