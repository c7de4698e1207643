"""What the training loop needs of its data."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..step.batch import Batch


class Source(ABC):
    """Batches for one cascade.

    Attributes:
        batch_rows: The most rows that this process has in a batch.
        batch_slope_rows: Likewise for slope rows.
        steps: The most batches in an epoch.
        drifts: Whether later batches may follow another rule than earlier ones.
        exhausted: Whether the batches have run out for good.
    """

    batch_rows: int
    batch_slope_rows = 0
    steps: int
    drifts = False
    exhausted = False

    @abstractmethod
    def epoch(self, generator: np.random.Generator, skip: int) -> Iterator[Batch]:
        """An epoch's batches, but for the first `skip`."""

    @abstractmethod
    def probe(self) -> Batch:
        """Rows on which the starting cascade and later ones are compared: fixed ones, or if it drifts, the latest."""

    @abstractmethod
    def fingerprint(self) -> dict[str, Any]:
        """What must be the same for a run to resume, as JSON values."""

    def resume(self, steps: int) -> None:  # noqa: B027
        """Carry on after so many steps in all."""

    def cache(self, spare_bytes: int) -> int:
        """Keep the first package's basis, if it fits. Returns the bytes left."""
        return spare_bytes

    def hold(self) -> bool:
        """If every batch is all the rows, give one and the same batch from now on. Returns whether it will."""
        return False
