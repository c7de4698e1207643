"""Batches from arrays, which may be memory-mapped."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ...backends import Array, home_of, spans
from ...backends.placement import require_finite
from ...model import Cascade
from ...model.chunking import Chunking
from ..losses import Loss
from ..processes import ALONE, Processes
from ..samplers import BlockShuffled, Sampler, Shuffled
from ..step.batch import Batch, Pass, checked_arrays, first_basis
from .source import Source, checksum

_PROBE_ROWS = 512


def _is_memory_mapped(array: Any) -> bool:
    """Whether `array` is a view of a file."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def _unchanged(rows: Array) -> Array:
    return rows


class ArraySource(Source):
    """Checked arrays, which are converted and moved one batch at a time.

    Args:
        rows: The numbers of the rows to use; all if None.
        prepare_inputs: Applied to each batch of inputs where they lie; likewise `prepare_targets`.
    """

    def __init__(
        self,
        cascade: Cascade,
        inputs: Array,
        targets: Array,
        weights: Array | None,
        *,
        batch_size: int = 256,
        sampler: Sampler | None = None,
        processes: Processes = ALONE,
        rows: np.ndarray | None = None,
        prepare_inputs: Callable[[Array], Array] = _unchanged,
        prepare_targets: Callable[[Array], Array] = _unchanged,
    ) -> None:
        self._cascade, self._inputs, self._targets, self._weights = cascade, inputs, targets, weights
        self._rows, self._processes = rows, processes
        self._prepare_inputs, self._prepare_targets = prepare_inputs, prepare_targets
        self._sampler = sampler or (BlockShuffled() if _is_memory_mapped(inputs) else Shuffled())
        self._cached: Batch | None = None
        self.n_rows = inputs.shape[0] if rows is None else len(rows)
        all_rows = sum(processes.counts(self.n_rows))
        self.steps = -(-all_rows // batch_size)
        # Each process gives every batch its share of the rows, so all of them take the same number of steps.
        edges = np.minimum(np.arange(self.steps + 1) * batch_size, all_rows) * self.n_rows // all_rows
        self._sizes = np.diff(edges).tolist()
        self.batch_rows = max(1, *self._sizes)

    @classmethod
    def checked(
        cls, cascade: Cascade, loss: Loss, X: Any, T: Any, sample_weight: Any = None, **options: Any
    ) -> "ArraySource":
        """A table of a user's arrays, checked in one pass over them."""
        rows, targets, weights = checked_arrays(cascade, X, T, sample_weight)
        require_finite(rows.data, "X")
        require_finite(targets, "T")
        home = home_of(targets)
        with home.scope():
            for span in spans(rows.count, 2**16):
                loss.check_targets(home.xp, home.asarray(targets[span, :], cascade.dtype))
        return cls(cascade, rows.data, targets, weights, **options)

    def take(self, positions: np.ndarray) -> Batch:
        """The batch of some rows."""
        if (cached := self._cached) is not None:
            arrays = cached.inputs, cached.targets, cached.weights
            take = self._cascade.backend.take_rows
            inputs, targets, weights = (None if array is None else take(array, positions) for array in arrays)
            return Batch(inputs, targets, weights, True, self._processes)
        rows = positions if self._rows is None else self._rows[positions]
        inputs, targets, weights = (
            None if array is None else home_of(array).take_rows(array, rows)
            for array in (self._inputs, self._targets, self._weights)
        )
        inputs, targets = self._prepare_inputs(inputs), self._prepare_targets(targets)
        return Batch.of(self._cascade, inputs, targets, weights, processes=self._processes)

    def pieces(self, most_rows: int) -> Iterator[Batch]:
        """All rows in order, in batches."""
        return (self.take(np.arange(span.start, span.stop)) for span in spans(self.n_rows, most_rows))

    def epoch(self, generator: np.random.Generator, skip: int) -> Iterator[Batch]:
        for positions, factors in islice(self._sampler.epoch(self._sizes, generator), skip, None):
            if not len(positions):  # a small shard's turn with no rows
                positions, factors = np.zeros(1, dtype=np.int64), np.zeros(1)
            batch = self.take(positions)
            if factors is not None:
                weights = self._cascade.backend.asarray(factors[:, None], self._cascade.dtype)
                weights = weights if batch.weights is None else weights * batch.weights
                batch = replace(batch, weights=weights)
            yield batch

    def probe(self) -> Batch:
        return self.take(np.arange(0, self.n_rows, -(-self.n_rows // min(_PROBE_ROWS, 4 * self.batch_rows))))

    def fingerprint(self) -> list[Any]:
        sampler = {
            name: checksum(np.atleast_1d(value))
            for name, value in vars(self._sampler).items()
            if np.asarray(value).dtype != object
        }
        scaled = None
        if self._prepare_inputs is not _unchanged:
            with self._cascade.backend.scope():
                scaled = self._prepare_inputs(self._inputs[: min(self._inputs.shape[0], _PROBE_ROWS), :])
        data = checksum(self._inputs, self._targets, self._weights, self._rows, scaled)
        return [data, self.batch_rows, type(self._sampler).__name__, sampler]

    def cache(self, spare_bytes: int) -> int:
        cascade, backend = self._cascade, self._cascade.backend
        first = cascade.packages[0].constellation
        needed = self.n_rows * (first.n_points + cascade.widths[-1] + 1) * cascade.chunking.itemsize
        if needed > spare_bytes or _is_memory_mapped(self._inputs):
            return spare_bytes
        layout, rest = Chunking.plain(first.n_points, backend), {}

        def expand(span: slice) -> Array:
            batch = self.take(np.arange(span.start, span.stop))
            rest[span.start] = batch.targets, batch.weights
            return first_basis(cascade, batch.inputs).mT

        pieces, join = layout.chunks(self.n_rows), backend.xp.concat
        basis = backend.join_rows(expand, pieces, cost=layout.row_cost * pieces[0].stop)
        basis = backend.xp.reshape(backend.xp.reshape(basis, (-1,)), basis.shape)  # makes each row contiguous
        targets, weights = zip(*(rest[span.start] for span in pieces), strict=True)
        self._cached = Batch(basis, join(targets), None if self._weights is None else join(weights), True)
        return spare_bytes - needed

    def outputs(self, cascade: Cascade) -> Batch:
        """All rows, with the cascade's outputs (r, s) in place of their inputs."""
        most_rows = max(cascade.chunking.chunk_rows, 2**26 // cascade.chunking.trace_bytes)
        passes = ((Pass(cascade, batch).outputs, batch.targets, batch.weights) for batch in self.pieces(most_rows))
        outputs, targets, weights = zip(*passes, strict=True)
        join = cascade.backend.xp.concat
        all_weights = None if self._weights is None else join(weights)
        return Batch(join(outputs), join(targets), all_weights, processes=self._processes)
