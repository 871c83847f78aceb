"""Digests of users' own code: one that any edit changes, for rows, and one that only a real edit does, for stages."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from tracemark.bench.hashing import digest
from tracemark.bench.plugins.live_code import live_digest
from tracemark.bench.plugins.loading import PREFIX, is_users_class, origin
from tracemark.bench.plugins.notebook_code import compiled_methods, surroundings

FORMS = 6  # live, exact, and exact with bystanders; each in both spellings
Spelling = Callable[[bytes], bytes]


def _as_it_is(code: bytes) -> bytes:
    return code


@cache
def _before_upgrade(code: bytes) -> bytes:
    """A file as it read while it imported our names from `bench`, when it may have stored stages."""
    return re.sub(rb"(?:(?<=from )|(?<=import ))tracemark(?:\.bench)?\b|\btracemark(?=\.[A-Za-z])", b"bench", code)


SPELLINGS = (_as_it_is, _before_upgrade)


class CodeDigest(str):
    """A digest of a user's files, byte for byte. The store reads its `forms` instead."""

    forms: tuple[str, ...]
    """The digest of the live code; then those under which earlier releases may have stored the same files."""

    @classmethod
    def of(cls, forms: Sequence[str]) -> "CodeDigest":
        exact = cls(forms[len(SPELLINGS)])
        exact.forms = tuple(forms)
        return exact


def source_digest(kind: type) -> CodeDigest | None:
    """Of the user's code that defines a class and its parents; None for one of ours."""
    if not (classes := _foreign([kind])):
        return None
    codes = _codes(classes)
    exact = [_exact(classes, codes, spelling, bystanders) for bystanders in (False, True) for spelling in SPELLINGS]
    return CodeDigest.of([*_live(classes, codes), *exact])


def without_unused(identity: dict[str, Any], kinds: Sequence[type], base: type, unused: set[str]) -> dict[str, Any]:
    """For a stage in which `kinds` work together, and which never calls the `unused` methods of a `base`."""
    if not (classes := _foreign(kinds)):
        return identity
    subclasses = [kind for kind in kinds if issubclass(kind, base)]
    ours = [each for kind in subclasses for each in kind.__mro__ if not is_users_class(each)]
    called = {name for each in ours for name in vars(each)} - unused
    whole = _foreign([kind for kind in kinds if kind not in subclasses])
    by_method = [each.__name__ for each in _foreign(subclasses) if each not in whole]
    live = _live(classes, _codes(classes), called, by_method)
    return _each_digest(identity, lambda found: CodeDigest.of([*live, *found.forms[len(live) :]]))


def stage_forms(identity: Any) -> list[Any]:
    """An identity as the store hashes it, and then as earlier releases did."""
    return [_each_digest(identity, partial(_form, form)) for form in range(FORMS)]


def digest_with_forms(value: Any) -> str:
    """`digest`, which is itself a `CodeDigest` if the value holds one."""
    forms = [digest(form) for form in stage_forms(value)]
    return CodeDigest.of(forms) if len(set(forms)) > 1 else forms[0]


def _form(form: int, found: CodeDigest) -> str:
    return found.forms[form]


def _each_digest(value: Any, change: Callable[[CodeDigest], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _each_digest(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_each_digest(each, change) for each in value]
    return change(value) if isinstance(value, CodeDigest) else value


def _foreign(kinds: Sequence[type]) -> list[type]:
    return list(dict.fromkeys(each for kind in kinds for each in kind.__mro__ if is_users_class(each)))


def _codes(classes: list[type]) -> list[bytes]:
    """A file that has changed since it was imported may have been reloaded or not, so both versions count."""
    codes = []
    for found in filter(None, map(origin, classes)):
        codes.append(found.code)
        for file, code in found.neighbours.values():
            codes += code, _read(file)
    return codes


def _live(
    classes: list[type], codes: list[bytes], called: Iterable[str] = (), by_method: Iterable[str] = ()
) -> list[str]:
    """The digest of the live code, in each spelling."""
    names = [each.__qualname__ for each in classes]
    fileless = [[compiled_methods(each), surroundings(each)] for each in classes if not origin(each)]
    roots = frozenset(called).union(*(name.split(".") for name in names))
    by_method = frozenset(() if fileless else by_method)  # code with no file may call any method
    spelt = (tuple(dict.fromkeys(map(spelling, codes))) for spelling in SPELLINGS)
    return [digest([names, live_digest(each, roots, by_method), fileless]) for each in spelt]


def _exact(classes: list[type], codes: list[bytes], spelling: Spelling, bystanders: bool) -> str:
    """As the first release made it, and with the rest added where that one left out some of the code."""
    parts: list[Any] = []
    covered, fileless = set[str](), []
    for each in classes:
        found = origin(each)
        if not found:
            parts.append([each.__qualname__, compiled_methods(each)])
            fileless.append(surroundings(each))
            continue
        own = _sha(spelling(found.code))
        covered.add(own)
        if found.bystanders is None:
            parts.append([each.__qualname__, own])
            continue
        files = map(_read, found.bystanders) if bystanders else (code for _, code in found.neighbours.values())
        beside = [_sha(spelling(code)) for code in files]
        covered.update(beside)
        parts.append([each.__qualname__, [PREFIX + own[:32], *beside]])
    rest = {_sha(spelling(code)) for code in codes if code.strip()} - covered
    return digest([*parts, *sorted(rest), *(digest(each) for each in fileless if each)])


def _read(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes()
    return b""


def _sha(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()
