"""Batches from an iterable."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import length_hint
from typing import Any

import numpy as np

from ...model import Cascade
from ..description import checksum
from ..losses import Loss
from ..processes import Processes
from ..slopes import checked_slopes
from ..step.batch import Batch, checked_arrays
from ..step.weights import weight_unit
from .source import Source

# A stream of unknown length has no epochs of its own.
_STEPS_IN_AN_EPOCH = 100
_WANTED = (
    "Without T, X must be an iterable of batches: (X, T), (X, T, sample_weight) or (X, T, sample_weight, gradients)."
)


class Stream(Source):
    """An iterable of batches, which may be endless.

    Args:
        repeat: Whether to start again at the end, if the iterable can, as a list or a DataLoader can.
            The end of a pass then ends an epoch, and a pass of known length is one epoch.
    """

    drifts = True

    def __init__(
        self, cascade: Cascade, loss: Loss, batches: Iterable[Any], processes: Processes, *, repeat: bool = False
    ) -> None:
        self._cascade, self._loss, self._processes = cascade, loss, processes
        self._iterable = batches
        self._repeats = repeat and not isinstance(batches, Iterator)
        # Every process must end its pass at the same step. 0 stands for an unknown length.
        self._pass_length = min(processes.counts(length_hint(batches) if self._repeats else 0))
        self.steps = self._pass_length or _STEPS_IN_AN_EPOCH

        self._start_pass()
        first = next(self._items, None)
        if first is None:
            raise ValueError("The stream of batches is empty: give at least one (X, T).")
        self._items: Iterator[Any] = chain([first], self._items)
        self._latest = self._checked(first)
        self.batch_rows, self.batch_slope_rows = self._latest.n_rows, self._latest.n_slope_rows

    def _start_pass(self) -> None:
        self._items = islice(self._iterable, self._pass_length or None)

    def _next_item(self) -> Any:
        """The next item of this pass, or None once any process has none."""
        item = next(self._items, None)
        return item if all(self._processes.counts(item is not None)) else None

    def _next_item_of_any_pass(self) -> Any:
        item = self._next_item()
        if item is None and self._repeats:
            self._start_pass()
            item = self._next_item()
        return item

    def _checked(self, item: Any) -> Batch:
        if not isinstance(item, tuple | list) or len(item) not in (2, 3, 4):
            raise ValueError(_WANTED)
        cascade, processes = self._cascade, self._processes
        rows, targets, weights = checked_arrays(cascade, *item[:3])
        slopes = checked_slopes(item[3] if len(item) == 4 else None, cascade, rows.count)
        unit = weight_unit(weights, processes)
        with cascade.backend.scope():
            batch = Batch.of(cascade, rows.data, targets, weights, slopes=slopes, weight_unit=unit, processes=processes)
            self._loss.check_targets(cascade.backend.xp, batch.targets)
        return batch

    def resume(self, steps: int) -> None:
        if self._pass_length and steps:
            steps = (steps - 1) % self._pass_length + 1  # earlier passes need not be read
        for _ in range(steps):
            if self._next_item_of_any_pass() is None:
                break

    def epoch(self, generator: np.random.Generator, skip: int) -> Iterator[Batch]:
        for position in range(skip, self.steps):
            item = self._next_item() if position else self._next_item_of_any_pass()
            if item is None:
                self.exhausted = position == 0 or not self._repeats
                self._items = iter(())  # another process may have ended the pass
                return
            self._latest = self._checked(item)
            yield self._latest

    def probe(self) -> Batch:
        return self._latest

    def fingerprint(self) -> dict[str, Any]:
        first = self._latest
        slopes = None if first.slopes is None else checksum(*first.slopes)
        return {"data": checksum(first.inputs, first.targets, first.weights), "slopes": slopes, "steps": self.steps}
