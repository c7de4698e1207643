"""What a `Dataset` turns its targets into. Each is a plain value, so that a job can take it to another process."""

from dataclasses import dataclass

from ..backends import Array, Backend
from ..terms.output_map import OutputMap


def unchanged(targets: Array) -> Array:
    """The encoder of targets that are ready."""
    return targets


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Real targets (r, s) -> what an `output_map` takes to them, times any `projection` (s, m) on the backend."""

    backend: Backend
    output_map: OutputMap
    projection: Array | None = None

    def __call__(self, targets: Array) -> Array:
        standardised = self.output_map.standardised(targets, self.backend)
        return standardised if self.projection is None else standardised @ self.projection


@dataclass(frozen=True, eq=False)
class ClassMarker:
    """Class numbers (r,) -> a column for each of the `numbers`: 1 for the row's own, and `others` for the rest."""

    backend: Backend
    numbers: Array
    dtype: str
    others: float

    def __call__(self, codes: Array) -> Array:
        one_hot = self.backend.asarray(self.backend.asarray(codes, "int32")[:, None] == self.numbers, self.dtype)
        return one_hot if self.others == 0 else (1.0 - self.others) * one_hot + self.others
