"""A study is an experiment with a grid of arms."""

import shlex
from functools import cache
from itertools import chain, product

from pydantic import Field

from evaluators.config import expand
from evaluators.job import Experiment
from evaluators.setup import Setup


class Study(Experiment):
    grid: dict[str, list[str]] = Field(default_factory=dict)
    """Axes of overrides, whose product gives the arms. An axis that the user sets collapses.

    An entry holds overrides that go together; `key=a,b` stands for one entry per value.
    """

    def arms(self, setup: Setup) -> list[Setup]:
        """The job's own config comes first. With no grid it is the only one."""
        axes = [[entry for line in axis for entry in _entries(line)] for axis in self.grid.values()]
        arms = (setup.arm(list(chain(*choice))) for choice in product(*axes))
        return list({arm.digest: arm for arm in arms}.values())

    def check(self, setup: Setup) -> None:
        for arm in (setup, *self.arms(setup)):
            super().check(arm)


@cache
def _entries(line: str) -> list[tuple[str, ...]]:
    return list(product(*map(expand, shlex.split(line))))
