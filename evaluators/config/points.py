"""A job's config, varied by overrides over which the user's own take precedence. A study's grid is made of these."""

from collections.abc import Sequence
from copy import deepcopy

from tracemark.evaluators.config.compose import keys_of, setting_of
from tracemark.evaluators.config.run_config import RunConfig

METHOD_GROUPS = ("feature", "attribution", "effects", "attack")  # they act on what is already generated


class PointComposer:
    """Composing is slow, so this remembers what it has composed for one job."""

    def __init__(self, job: RunConfig) -> None:
        self.job = job
        self._composed: dict[tuple[str, ...], RunConfig] = {(): job}
        last = dict(zip(keys_of(job.overrides), job.overrides, strict=True))
        self.choices = [override for key, override in last.items() if "." not in key and key != "experiment"]
        """The user's overrides that choose a group's option, or set a key outside every group."""

    def point(self, overrides: Sequence[str]) -> RunConfig:
        """A key or group that the user chose is left alone.

        So is every key inside such a group, unless the point names the same option: they were then written for it.
        """
        groups = self._not_the_users(overrides)
        method = tuple(override for override, group in groups.items() if group in METHOD_GROUPS)
        rest = tuple(override for override in groups if override not in method)
        if method and rest and method + rest not in self._composed:
            joined = deepcopy(self._compose(rest).composed)  # each side is composed once, for all their pairings
            for group in METHOD_GROUPS:
                joined[group] = self._compose(method).composed[group]
            self._composed[method + rest] = self.job.variant(joined, [*groups, *self.job.overrides])
        return self._compose(method + rest)

    def _not_the_users(self, overrides: Sequence[str]) -> dict[str, str]:
        """The overrides that the user's own leave room for, each with its group."""
        users_keys = set(keys_of(self.job.overrides))
        named = [setting_of(override) for override in overrides]
        users_groups = {group for group, option in map(setting_of, self.choices) if (group, option) not in named}
        groups = {}
        for override, key in zip(overrides, keys_of(overrides), strict=True):
            group = key.partition(".")[0]
            if key not in users_keys and group not in users_groups:
                groups[override] = group
        return groups

    def _compose(self, overrides: tuple[str, ...]) -> RunConfig:
        if overrides not in self._composed:
            self._composed[overrides] = self.job.recomposed([*overrides, *self.job.overrides])
        return self._composed[overrides]
