"""The config of a finished run, for testing texts against it."""

import json
import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tracemark.bench.errors import TracemarkError, first_line
from tracemark.bench.execution.progress import notice
from tracemark.bench.hashing import digest
from tracemark.bench.models.codec import Codec
from tracemark.bench.watermarks.band_table import KEPT_TABLES, BandTable, kept_table
from tracemark.bench.watermarks.base import Watermark
from tracemark.bench.watermarks.keys import Key, public_key, users_key
from tracemark.evaluators.config.compose import Config, flatten, keys_of
from tracemark.evaluators.config.run_config import RunConfig
from tracemark.evaluators.results.files import read_results

TEXT_FILES = ("samples.jsonl", "attacked.jsonl")
OLD_TARGET = re.compile(
    r"bench(\.models\.(block_causal|decoder|llada2|masked_lm|random_shape|tiny)"
    r"|\.watermarks\.(bias|checksum|clocks|gumbel|order|pairs|parity|race|token_list))?\.(?P<name>\w+)"
)
"""How releases before 0.3 named the class of a model, a rule or a channel."""
RENAMED_CLASSES = {"Position": "PositionNoise"}


@dataclass(frozen=True)
class WatermarkedRun:
    folder: Path
    config: RunConfig
    provenance: dict[str, Any]
    sources: set[str]
    """Digests of the code of the user's own rules that watermarked its texts, as far as it recorded them."""
    used: dict[str, set[str]]
    """The names of the watermarks and of the models behind its watermarked texts. A study has several."""
    varied: list[str]
    """The settings of its watermark's rule in which some of those texts differ from its config."""

    @classmethod
    def read(cls, folder: Path, overrides: Sequence[str] = ()) -> Self:
        """An override must agree with the run's settings, except for the detector and the tokenizer's place."""
        results = read_results(folder)
        recorded = results["provenance"]
        values = recorded.get("watermark_config", results["config"])
        if "key_fingerprint" not in recorded:
            raise TracemarkError(
                f"the run in {folder} used no watermark. Give one that did as --run, or name watermark= and model="
            )
        if values.get("detector") == "default":
            values["detector"] = _default_detector_then(results, values["watermark"]["name"])
        values = {"key_index": 0, "keys": 1} | values  # the first release had one key
        values = _migrated(values)
        if overrides:
            _reconcile(values, overrides)
        _refuse_unknown_files(values, folder)
        stored = values["watermark"]
        values["watermark"] = _without_own_keys(stored)
        if KEPT_TABLES in recorded and "table" in values["watermark"].get("rule", {}):
            values["watermark"]["rule"]["table"] = str(_band_table(folder, recorded[KEPT_TABLES]))
        config = RunConfig.resolved(values, overrides)
        return cls(folder, config, recorded, _rule_sources(results), _names_used(results), _varied(results, stored))

    def refuse_guess(self, named: Container[str], was_given: bool) -> None:
        """Of several watermarks or models, the user must name one. The quickstart, if given as the run, has its own."""
        if was_given and "watermark_config" in self.provenance:
            return
        keys = f", with keys={len(self.key_indices)}" if len(self.key_indices) > 1 else ""
        for group, names in self.used.items():
            if group not in named and names - {self.config.values[group]["name"]}:
                raise TracemarkError(
                    f"the run in {self.folder} has texts of {group}={','.join(sorted(names))}. "
                    f"Name the watermark= and model= to test for{keys}, without --run"
                )
        if self.varied:
            raise TracemarkError(
                f"the run in {self.folder} varied {' and '.join(self.varied)}, which the detector must know. "
                f"Give that, and the watermark= and model= to test for{keys}, without --run"
            )

    def key(self) -> Key:
        """The user's; or the public benchmark key, if none is set and the run recorded that one."""
        if key := users_key():
            return key
        if not self._used(public_key()):
            raise TracemarkError(
                f"the run in {self.folder} was watermarked with a secret key, and none is set. "
                "Set TRACEMARK_KEY to that key"
            )
        notice(f"the run in {self.folder} used the public benchmark key, so anyone could forge a text that is flagged")
        return public_key()

    def _used(self, key: Key) -> bool:
        return bool(key.root.fingerprint == self.provenance["key_fingerprint"])

    def require(self, watermark: Watermark, key: Key, codec: Codec) -> None:
        """Refuse a rule, key or tokenizer under which this run's texts would pass for unwatermarked."""
        if self.config.watermark and watermark.rule.identity() != self.config.watermark.rule.identity():
            raise TracemarkError(f"{watermark.name}'s rule disagrees with the run in {self.folder}")
        self._refuse_edited(watermark)
        if not self._used(key):
            fix = "Set TRACEMARK_KEY to that one"
            if self._used(public_key()):
                fix = "It is the public benchmark key, so unset TRACEMARK_KEY and give no key"
            raise TracemarkError(f"the run in {self.folder} was watermarked with another key. {fix}")
        if key.index and key.index not in self.key_indices:
            raise TracemarkError(f"the run in {self.folder} did not use key_index={key.index}")
        if codec.fingerprint != self.provenance["tokenizer"]:
            raise TracemarkError(f"the model's tokenizer differs from that of the run in {self.folder}")

    @property
    def key_indices(self) -> list[int]:
        general = self.config.general
        return self.provenance.get("key_indices") or [*range(general.key_index, general.key_index + general.keys)]

    def makers(self) -> dict[str, set[int]]:
        """By the digest of a text that it watermarked, the index of the key that did."""
        found: dict[str, set[int]] = {}
        if (file := self.folder / "samples.jsonl").exists():
            try:
                with file.open(encoding="utf-8-sig") as lines:
                    for line in map(json.loads, filter(str.strip, lines)):
                        if "key_index" in line and line["watermark"] == self.config.values["watermark"]["name"]:
                            found.setdefault(digest(line["text"]), set()).add(line["key_index"])
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise TracemarkError(f"{file} is damaged or incomplete ({first_line(error)})") from error
        return found

    def _refuse_edited(self, watermark: Watermark) -> None:
        """The stored config only names a user's file, so the rule that it builds is whatever that holds now."""
        now = watermark.rule.identity()
        if "source" not in now:
            return
        if not self.sources:
            notice(f"the run in {self.folder} did not record its rule's code, so an edit since then would go unseen")
        elif self.sources.isdisjoint(now["source"].forms):
            raise TracemarkError(
                f"the code of {watermark.name}'s rule has changed since the run in {self.folder}, whose texts could "
                "now pass for unwatermarked. Restore the file, or to use it as it is, give the settings in place of "
                "--run"
            )


def find_run(
    texts: object, given: str | os.PathLike[str] | None, named: Container[str], overrides: Sequence[str] = ()
) -> WatermarkedRun | None:
    """The run that was given. Otherwise, unless both the watermark and the model are `named`, the file's own."""
    if given:
        folder = Path(given).expanduser()
    elif "watermark" in named and "model" in named:
        return None
    elif isinstance(texts, os.PathLike) and _is_of_a_run(file := Path(texts).expanduser().resolve()):
        folder = file.parent
    else:
        return None
    run = WatermarkedRun.read(folder, overrides)
    run.refuse_guess(named, was_given=bool(given))
    return run


def _band_table(folder: Path, names: list[str]) -> Path:
    """The run's own copy of the table that it used."""
    if len(names) > 1:
        raise TracemarkError(
            f"the run in {folder} used {len(names)} band tables, which are in its bands/ folder. "
            "Name one as watermark.rule.table=FILE, with watermark= and model=, and without --run"
        )
    file = folder / kept_table(names[0])
    if BandTable.read(file).name != names[0]:
        raise TracemarkError(f"{file} is not the band table that its run used. Restore it")
    return file


def _default_detector_then(results: dict[str, Any], watermark: str) -> str:
    """The one that the run used, since a preset may have gained another. A choice made for a curve is ignored."""
    rows = [row for row in results["rows"] if row.get("watermark") == watermark and not row.get("detector_choice")]
    used = [row["detector"] for row in rows if row.get("detector")]
    if not used or used[0] == "exact":  # that default held only over keys, and `per_key` is the same test put right
        return "default"
    return str(used[0])


def _migrated(node: Any) -> Any:
    """A config of any release, as today's classes read it."""
    if isinstance(node, list):
        return [_migrated(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: _migrated(value) for key, value in node.items() if key != "suggests"}
    if node.get("order_by") == "biased":  # `Bias`'s default, which stayed behind when dmark was given another channel
        del node["order_by"]
    if old := OLD_TARGET.fullmatch(str(node.get("_target_"))):
        node["_target_"] = f"tracemark.{RENAMED_CLASSES.get(old['name'], old['name'])}"
    return node


def _without_own_keys(watermark: dict[str, Any]) -> dict[str, Any]:
    """Those that the preset handed on to its rule or channel, which hold their values."""
    ours = {*Watermark.model_fields, "message_bits"}
    return {name: value for name, value in watermark.items() if name in ours}


def _is_of_a_run(file: Path) -> bool:
    return file.name in TEXT_FILES and (file.parent / "results.json").is_file()


def _names_used(results: dict[str, Any]) -> dict[str, set[str]]:
    """A corpus's rows are left out, since they are named as its file says."""
    watermarked = [
        row for row in results["rows"] if row.get("watermark") not in (None, "none") and not row.get("source")
    ]
    return {group: {row[group] for row in watermarked if row.get(group)} for group in ("watermark", "model")}


def _varied(results: dict[str, Any], watermark: dict[str, Any]) -> list[str]:
    """Of the numbers in the stored `watermark`'s rule. The run lists one that is the strength under that name only."""
    rule = flatten(watermark.get("rule", {}), "watermark.rule.")
    numbers = {name: value for name, value in rule.items() if isinstance(value, int | float)}
    rows = [row for row in results["rows"] if row.get("watermark") == watermark["name"] and not row.get("source")]
    varied = set()
    for arm in filter(None, (results.get("arms", {}).get(row.get("arm")) for row in rows)):
        used = arm["conditions"] | arm["method"]
        for name, value in numbers.items():
            is_strength = name not in used and value == watermark.get("strength")
            setting = "watermark.strength" if is_strength else name
            if used.get(setting, value) != value:
                varied.add(setting)
    return sorted(varied)


def _rule_sources(results: dict[str, Any]) -> set[str]:
    sources = {results["provenance"].get("rule_source")}
    for arm in results.get("arms", {}).values():
        sources.add((arm["conditions"] | arm["method"]).get("watermark.rule.source"))
    return set(filter(None, sources))


def _reconcile(values: dict[str, Any], overrides: Sequence[str]) -> None:
    keys = keys_of(overrides)
    inside = {key.partition(".")[0] for key in keys}
    named = ("model", "watermark", "data")
    groups = [f"{name}={values[name]['name']}" for name in named if name in inside - set(keys)]
    asked = RunConfig.compose(["experiment=watermark", *groups, *overrides]).values
    given, stored = flatten(asked), flatten(values)
    for key in keys:
        if (group := key.partition(".")[0]) in ("detector", "model"):
            values[group] = asked[group]
            continue
        compared = [name for name in given if name.startswith(f"{key}.")] or [key]
        if f"{key}.name" in compared:  # an option is compared by name, since the run may have set keys inside it
            compared = [f"{key}.name"]
        for name in compared:
            if (found := stored.get(name)) != given.get(name):
                raise TracemarkError(f"{name}={given.get(name)} disagrees with the run, which has {found}")


def _refuse_unknown_files(values: dict[str, Any], folder: Path) -> None:
    """A run may be a stranger's, so a Python file that it names runs only if the user's own config names it too."""
    for group in ("model", "watermark"):
        files = {target for target in _targets(values[group]) if ":" in target}
        if files and (strange := files - _own_targets(group, values[group]["name"])):
            raise TracemarkError(
                f"the run in {folder} uses {strange.pop()}, and no {group}/{values[group]['name']}.yaml of yours does. "
                "Run this from the method's folder, or set TRACEMARK_CONF"
            )


def _own_targets(group: str, option: str) -> set[str]:
    try:
        return set(_targets(Config.compose([f"{group}={option}"]).values[group]))
    except TracemarkError:  # the user has no such option
        return set()


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if "_target_" in node:
            yield str(node["_target_"])
        node = list(node.values())
    if isinstance(node, list):
        for inner in node:
            yield from _targets(inner)
