"""The processes that share one job. Each runs the whole job, and they split its costly stages."""

from typing import Any, TypeVar

T = TypeVar("T")


class ProcessGroup:
    """A group of one."""

    rank = 0
    size = 1
    nodes = 1

    @property
    def leads(self) -> bool:
        """The leader alone holds the store's locks and writes the run's files."""
        return self.rank == 0

    def share(self, value: T) -> T:
        """The leader's value. Every member must call it."""
        return value

    def gather(self, value: T) -> list[T]:
        """Every member's value. Every member must call it."""
        return [value]


class Distributed(ProcessGroup):
    """The members of torch's default process group."""

    def __init__(self, nodes: int = 1) -> None:
        from torch import distributed

        self._group, self.nodes = distributed, nodes
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def share(self, value: T) -> T:
        values = [value]
        self._group.broadcast_object_list(values)
        return values[0]

    def gather(self, value: T) -> list[T]:
        values: list[Any] = [None] * self.size
        self._group.all_gather_object(values, value)
        return values
