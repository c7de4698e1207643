"""What the training loop needs of its data."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...backends import Array, spans
from ...backends.placement import on_host
from ..step.batch import Batch


def checksum(*arrays: Array) -> int:
    """A CRC of the arrays' shapes and contents, read in chunks."""
    crc = 0
    for array in (array for array in arrays if array is not None):
        crc = zlib.crc32(str(tuple(array.shape)).encode(), crc)
        for rows in spans(array.shape[0], 2**14):
            crc = zlib.crc32(np.ascontiguousarray(on_host(array[rows, ...])).tobytes(), crc)
    return crc


class Source(ABC):
    """Batches for one cascade.

    Attributes:
        batch_rows: The most rows that this process has in a batch.
        steps: Batches in an epoch.
        drifts: Whether later batches may follow another rule than earlier ones.
    """

    batch_rows: int
    steps: int
    drifts = False

    @abstractmethod
    def epoch(self, generator: np.random.Generator, skip: int) -> Iterator[Batch]:
        """An epoch's batches, but for the first `skip`."""

    @abstractmethod
    def probe(self) -> Batch:
        """Rows on which the starting cascade and later ones are compared: fixed ones, or if it drifts, the latest."""

    @abstractmethod
    def fingerprint(self) -> list[Any]:
        """What must be the same for a run to resume."""

    def resume(self, steps: int) -> None:  # noqa: B027
        """Carry on after so many steps in all."""

    def cache(self, spare_bytes: int) -> int:
        """Keep the first package's basis, if it fits. Returns the bytes left."""
        return spare_bytes
