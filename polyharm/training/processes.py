"""The processes that train one cascade together. `polyharm.distributed` has the version for several."""

from typing import Any

from ..backends import Array


class Processes:
    """A single process. Every process must make the same calls in the same order."""

    rank = 0
    size = 1

    def sum(self, x: Array) -> Array:
        """The sum of every process's `x`."""
        return x

    def gather(self, value: Any) -> list[Any]:
        """Every process's `value`, by rank."""
        return [value]

    def counts(self, number: int) -> list[int]:
        """`gather` for a whole number, and quicker."""
        return [number]


ALONE = Processes()
