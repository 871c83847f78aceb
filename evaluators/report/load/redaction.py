"""Keeps secrets out of whatever is read from runs. Earlier releases recorded any override that they were given."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import yaml

from tracemark.bench.errors import TracemarkError
from tracemark.bench.watermarks.keys import DEMO_KEY, Key
from tracemark.evaluators.config.compose import expand, flatten
from tracemark.evaluators.config.overrides import SECRET, UNMISTAKABLE, parse
from tracemark.evaluators.config.search_path import CONF

Values = dict[str, Any]
SECRET_NAME = re.compile(
    r"""(?:
        secret | passw(?:or)?d | passphrase | credential
        | (?:^|[_-]|api|hash|mark|private|wm)(?:key|salt)[_-]?\d*$
        | (?:^|hf|hub|api|auth|access|wandb)[_-]?token$
    )""",
    re.IGNORECASE | re.VERBOSE,
)
"""Of the last part of a setting's name."""
NO_VALUE = ("", "none", "null", "true", "false", "???", DEMO_KEY)
RECOGNISABLE = 4  # characters; a shorter secret is hidden only after its setting's name
LONG_NUMBER = 100_000  # from here on, a whole number that nothing read may be a key
FRAGMENT = 8  # characters of a secret that an error may have kept when it cut the rest
WITHHELD = "Its error is not shown, since it repeats part of a secret"
OUR_WORDS = ("experiment", "threshold_source", "unscored_negatives", "negatives", "control", "arm", "generation")
"""Fields of a row that hold no text of the user's."""


class Secrets:
    """Learns from every job first, and then hides. Each value has its own placeholder, so distinct names stay so.

    A value is a secret if its setting is named like one, if it is TRACEMARK_KEY, or if it has the fingerprint of its
    run's key. It is then hidden wherever it appears. Any other added text or long number that no setting read may
    be a secret too, and is hidden where its setting is named.
    """

    def __init__(self) -> None:
        self._placeholders: dict[str, str] = {}
        self._anywhere: dict[str, str] = {}
        """By a secret's spelling, its placeholder."""
        self._settings: dict[tuple[str, str], str] = {}
        """The same, by a setting's name and the spelling."""
        self._read: set[tuple[str, str]] = set()
        """The settings of finished runs that are no secret, with their values."""
        self._pattern: re.Pattern[str] | None = None
        if len(key := os.environ.get("TRACEMARK_KEY", "")) >= UNMISTAKABLE and key != DEMO_KEY:
            self._add("TRACEMARK_KEY", key, anywhere=True)

    def learn(self, overrides: Iterable[str], results: Values | None = None) -> None:
        """From a job's overrides, and its results.json if it has one. Give the finished jobs first."""
        config = flatten((results or {}).get("config") or {})
        fingerprint = ((results or {}).get("provenance") or {}).get("key_fingerprint")
        for own in (config, *((results or {}).get("row_configs") or ())):
            for name, value in own.items():
                if _has_secret_name(name):
                    self._add(name, value, anywhere=True)
                elif _is_unknown_key(name) and _is_unread(value, config):
                    self._add(name, value, anywhere=False)
                else:
                    self._read.add((name, str(value)))
        for override in overrides:
            if override.startswith(("+", "logger.")) or SECRET.search(override) or _has_secret_name(_name(override)):
                self._learn_override(override, config, fingerprint)

    def learn_path(self, path: str) -> None:
        """Hydra can name a folder after its job's overrides."""
        for part in re.split(r"[/,]", path):
            name, _, value = part.partition("=")
            if _has_secret_name(name.lstrip("+")) and len(value) >= RECOGNISABLE:
                self._add(name.lstrip("+"), value, anywhere=False)

    def hide(self, text: str) -> str:
        if not self._settings:
            return text
        self._pattern = self._pattern or self._compiled()
        return self._pattern.sub(self._replacement, text)

    def hide_error(self, error: str, overrides: Iterable[str]) -> str:
        """A job's error may repeat any of its overrides' values alone, or cut short."""
        names = set(map(_name, overrides))
        own = [spelt for name, spelt in self._settings if name in names or name.rpartition(".")[0] in names]
        error = self.hide(error)
        for spelt in own:
            error = re.sub(_whole_word(spelt), self._placeholders[spelt], error)
        ends = (end for spelt in (*own, *self._anywhere) for end in (spelt[:FRAGMENT], spelt[-FRAGMENT:]))
        return WITHHELD if any(len(end) == FRAGMENT and end in error for end in ends) else error

    def hide_results(self, results: Values) -> Values:
        """A copy of a results.json."""
        if not self._settings:
            return results
        hidden = results | {"config": self._hide_in(results.get("config"))}
        hidden["row_configs"] = self._hide_in(results.get("row_configs"))
        hidden["rows"] = [
            {name: value if name in OUR_WORDS else self._hide_in(value) for name, value in row.items()}
            for row in results["rows"]
        ]
        hidden["arms"] = {
            name: {part: own if part == "seeds" else self._hide_in(own) for part, own in arm.items()}
            for name, arm in results.get("arms", {}).items()
        }
        return hidden

    def _hide_in(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._hide_in(each, f"{name}.{key}".lstrip(".")) for key, each in value.items()}
        if isinstance(value, list):
            return [self._hide_in(each, name) for each in value]
        if (name, str(value)) in self._settings:
            return self._settings[name, str(value)]
        return self.hide(value) if isinstance(value, str) else value

    def _learn_override(self, override: str, config: Values, fingerprint: str | None) -> None:
        name = _name(override)
        if SECRET.search(override) and "${" in override:  # it reads a variable that holds one
            self._add(name, config.get(name), anywhere=True)
        for setting, value, spelt in _given(override):
            if _has_secret_name(setting) or _is_the_key(value, fingerprint):
                self._add(setting, value, anywhere=True, spelt=spelt)
            elif override.startswith("+") and self._is_doubtful(setting, value):
                self._add(setting, value, anywhere=False, spelt=spelt)

    def _is_doubtful(self, setting: str, value: Any) -> bool:
        """Whether it is an added value that no finished run is known to have read."""
        chooses_option = setting in _settings_and_groups()
        return _could_be_secret(value) and not chooses_option and (setting, str(value)) not in self._read

    def _add(self, name: str, value: Any, anywhere: bool, spelt: str = "") -> None:
        """`spelt` is the value as an override had it, perhaps with escapes."""
        if isinstance(value, list):
            for each in value:
                self._add(name, each, anywhere)
            self._add(name, spelt, anywhere=False)
            return
        text = str(value)
        if text.lower() in NO_VALUE or "${" in text:
            return
        placeholder = self._placeholders.setdefault(text, f"[hidden-{len(set(self._placeholders.values())) + 1}]")
        for spelling in {text, repr(text)[1:-1], spelt or text}:
            self._placeholders.setdefault(spelling, placeholder)
            self._settings[name, spelling] = placeholder
            if anywhere and len(spelling) >= RECOGNISABLE:
                self._anywhere[spelling] = placeholder
        self._pattern = None

    def _compiled(self) -> re.Pattern[str]:
        """Longer spellings come first, since one may start with another."""
        options = [(spelt, _whole_word(spelt)) for spelt in self._anywhere]
        for name, spelt in self._settings:
            last = re.escape(name.rpartition(".")[2])
            lead_ins = (f"{last}{sign}{quote}" for sign in ("=", ":", ": ") for quote in ("", "'", '"', r"\["))
            after_name = "|".join(rf"(?<=(?<!\w){lead_in})" for lead_in in lead_ins)
            options.append((spelt, rf"(?:{after_name}){re.escape(spelt)}(?![^\W_])"))
        options.sort(key=lambda option: -len(option[0]))
        return re.compile("|".join(pattern for _, pattern in options))

    def _replacement(self, found: re.Match[str]) -> str:
        return self._placeholders[found[0]]


def _whole_word(spelt: str) -> str:
    """A pattern for a secret. A short one is no match inside a longer word or number."""
    return re.escape(spelt) if len(spelt) >= UNMISTAKABLE else rf"(?<![^\W_]){re.escape(spelt)}(?![^\W_])"


def _name(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _given(override: str) -> Iterator[tuple[str, Any, str]]:
    """Each setting that it gives, with the value and how that is spelt. It may be a sweep, or hold a mapping."""
    name = _name(override)
    try:
        for single in expand(override):
            value = parse(single).value()
            if isinstance(value, dict):
                yield from ((setting, each, "") for setting, each in flatten(value, f"{name}.").items())
            else:
                yield name, value, single.partition("=")[2].strip("'\"")
    except TracemarkError:
        yield name, override.partition("=")[2], ""


def _has_secret_name(name: str) -> bool:
    return bool(SECRET_NAME.search(name.rpartition(".")[2]))


def _is_the_key(value: Any, fingerprint: str | None) -> bool:
    text = str(value)
    if len(text) < RECOGNISABLE or isinstance(value, float | list | None):
        return False
    return text == os.environ.get("TRACEMARK_KEY") or (fingerprint is not None and _fingerprint(text) == fingerprint)


@cache
def _fingerprint(secret: str) -> str:
    return Key(secret).fingerprint


def _could_be_secret(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_could_be_secret, value))
    return isinstance(value, str) or (isinstance(value, int) and abs(value) >= LONG_NUMBER)


def _is_unknown_key(name: str) -> bool:
    return name.partition(".")[0] not in _settings_and_groups()


def _is_unread(value: Any, config: Values) -> bool:
    """Whether it could be a secret, and no setting of ours took it in."""
    if not _could_be_secret(value):
        return False
    return not any(str(value) in str(each) for name, each in config.items() if not _is_unknown_key(name))


@cache
def _settings_and_groups() -> set[str]:
    """The names at the top of a config."""
    settings = yaml.safe_load((CONF / "config.yaml").read_text(encoding="utf-8"))
    return {*settings, *(group.name for group in CONF.iterdir() if group.is_dir())}
