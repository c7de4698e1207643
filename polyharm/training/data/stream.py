"""Batches from an iterable."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from ...model import Cascade
from ..losses import Loss
from ..processes import Processes
from ..step.batch import Batch, checked_arrays
from .source import Source, checksum


class Stream(Source):
    """An iterable of (X, T) or (X, T, sample_weight), which may be endless."""

    steps = 100  # a stream has no epochs, so this many batches count as one
    drifts = True

    def __init__(self, cascade: Cascade, loss: Loss, batches: Iterable[Any], processes: Processes) -> None:
        self._cascade, self._loss, self._processes = cascade, loss, processes
        self._batches: Iterator[Batch] = map(self._checked, batches)
        first = next(self._batches, None)
        if first is None:
            raise ValueError("The stream of batches is empty: give at least one (X, T).")
        self._latest, self._batches = first, chain([first], self._batches)
        self.batch_rows = first.inputs.shape[0]

    def _checked(self, item: Any) -> Batch:
        if not isinstance(item, tuple | list) or len(item) not in (2, 3):
            raise ValueError("Without T, X must be an iterable of (X, T) or (X, T, sample_weight) batches.")
        rows, targets, weights = checked_arrays(self._cascade, *item)
        batch = Batch.of(self._cascade, rows.data, targets, weights, processes=self._processes)
        self._loss.check_targets(self._cascade.backend.xp, batch.targets)
        return batch

    def resume(self, steps: int) -> None:
        self._batches = islice(self._batches, steps, None)

    def epoch(self, generator: np.random.Generator, skip: int) -> Iterator[Batch]:
        for _ in range(skip, self.steps):
            batch = next(self._batches, None)
            if not all(self._processes.counts(batch is not None)) or batch is None:
                return
            self._latest = batch
            yield batch

    def probe(self) -> Batch:
        return self._latest

    def fingerprint(self) -> list[Any]:
        return [checksum(self._latest.inputs, self._latest.targets, self._latest.weights)]
