"""Batches from arrays, which may be memory-mapped."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ...backends import Array, Backend, ceil_div, home_of, spans
from ...backends.placement import require_finite
from ...model import Cascade
from ...model.chunking import Chunking
from ..description import checksum
from ..losses import Loss
from ..processes import ALONE, Processes
from ..samplers import BlockShuffled, Sampler, Shuffled
from ..slopes import checked_slopes
from ..step.batch import Batch, Pass, checked_arrays
from ..step.weights import weight_unit
from .predictions import Predictions
from .source import Source

_PROBE_ROWS = 512
_PREDICTION_BYTES = 2**26
# The cache only saves time. It may take this share of the spare memory, or more if the inputs are about as large.
_CACHE_SHARE, _CACHE_TO_INPUTS = 0.25, 2


def _is_memory_mapped(array: Any) -> bool:
    """Whether `array` is a view of a file."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def _unchanged(rows: Array) -> Array:
    return rows


def _rows_of(array: Array | None, rows: np.ndarray) -> Array:
    return None if array is None else home_of(array).take_rows(array, rows)


class ArraySource(Source):
    """Checked arrays, which are converted and moved one batch at a time.

    Args:
        slopes: `Slopes` or bare gradients for all rows of `inputs`, in the cascade's units. They are checked here.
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
        slopes: Any = None,
        batch_size: int = 256,
        sampler: Sampler | None = None,
        processes: Processes = ALONE,
        rows: np.ndarray | None = None,
        prepare_inputs: Callable[[Array], Array] = _unchanged,
        prepare_targets: Callable[[Array], Array] = _unchanged,
    ) -> None:
        self._cascade, self._processes = cascade, processes
        self._inputs, self._targets, self._weights, self._rows = inputs, targets, weights, rows
        self._slopes = checked_slopes(slopes, cascade, inputs.shape[0])
        self._weight_unit = weight_unit(weights, processes)
        self._prepare_inputs, self._prepare_targets = prepare_inputs, prepare_targets
        self._sampler = sampler or (BlockShuffled() if _is_memory_mapped(inputs) else Shuffled())
        self._cached: Batch | None = None
        self._held: Batch | None = None

        self.n_rows = inputs.shape[0] if rows is None else len(rows)
        all_rows = sum(processes.counts(self.n_rows))
        self.steps = ceil_div(all_rows, batch_size)
        # Each process gives every batch its share of the rows, so all of them take the same number of steps.
        edges_of_all = np.minimum(np.arange(self.steps + 1) * batch_size, all_rows)
        self._batch_sizes = np.diff(edges_of_all * self.n_rows // all_rows).tolist()
        self.batch_rows = max(1, *self._batch_sizes)
        if self._slopes is not None:
            of_each = self._slopes.rows_of_each()
            self.batch_slope_rows = int(np.sort(of_each if rows is None else of_each[rows])[-self.batch_rows :].sum())

    @classmethod
    def checked(
        cls, cascade: Cascade, loss: Loss, X: Any, T: Any, sample_weight: Any = None, **options: Any
    ) -> "ArraySource":
        """A source of a user's arrays, checked in one pass over them. `options` are the constructor's."""
        rows, targets, weights = checked_arrays(cascade, X, T, sample_weight)
        require_finite(rows.data, "X")
        require_finite(targets, "T")
        home = home_of(targets)
        with home.scope():
            for span in spans(rows.count, 2**16):
                loss.check_targets(home.xp, home.asarray(targets[span, :], cascade.dtype))
        return cls(cascade, rows.data, targets, weights, **options)

    def take(self, positions: np.ndarray, *, with_slopes: bool = True) -> Batch:
        """The batch of some rows."""
        if self._cached is not None:
            return self._cached.of_rows(self._cascade.backend, positions)
        rows = positions if self._rows is None else self._rows[positions]
        return Batch.of(
            self._cascade,
            self._prepare_inputs(_rows_of(self._inputs, rows)),
            self._prepare_targets(_rows_of(self._targets, rows)),
            _rows_of(self._weights, rows),
            slopes=self._slopes.of_rows(rows) if self._slopes and with_slopes else None,
            weight_unit=self._weight_unit,
            processes=self._processes,
        )

    def pieces(self, most_rows: int) -> Iterator[Batch]:
        """All rows in order, in batches without slopes."""
        for span in spans(self.n_rows, most_rows):
            yield self.take(np.arange(span.start, span.stop), with_slopes=False)

    def epoch(self, generator: np.random.Generator, skip: int) -> Iterator[Batch]:
        if self._held is not None:
            yield from [self._held][skip:]
            return
        for positions, factors in islice(self._sampler.epoch(self._batch_sizes, generator), skip, None):
            if len(positions) == 0:  # a small shard's turn with no rows
                positions, factors = np.zeros(1, dtype=np.int64), np.zeros(1)
            batch = self.take(positions)
            yield batch if factors is None else batch.reweighted(self._cascade, factors)

    def probe(self) -> Batch:
        n_rows = min(_PROBE_ROWS, 4 * self.batch_rows)
        return self.take(np.arange(0, self.n_rows, ceil_div(self.n_rows, n_rows)))

    def fingerprint(self) -> dict[str, Any]:
        prepared = None
        if self._prepare_inputs is not _unchanged:
            with self._cascade.backend.scope():
                prepared = self._prepare_inputs(self._inputs[: min(self._inputs.shape[0], _PROBE_ROWS), :])
        sampler_settings = {
            name: checksum(np.atleast_1d(value))
            for name, value in vars(self._sampler).items()
            if np.asarray(value).dtype != object
        }
        slopes = self._slopes
        return {
            "data": checksum(self._inputs, self._targets, self._weights, self._rows, prepared),
            "slopes": None if slopes is None else [checksum(slopes.values, slopes.directions), slopes.weight],
            "batch_rows": self.batch_rows,
            "sampler": type(self._sampler).__name__,
            "sampler_settings": sampler_settings,
        }

    def cache(self, spare_bytes: int) -> int:
        cascade = self._cascade
        row_numbers = cascade.packages[0].constellation.n_points + cascade.widths[-1] + 1
        needed = self.n_rows * row_numbers * cascade.chunking.itemsize
        is_like_the_inputs = row_numbers <= _CACHE_TO_INPUTS * self._inputs.shape[1]
        allowed = spare_bytes if is_like_the_inputs else _CACHE_SHARE * spare_bytes
        # Slopes need the inputs themselves.
        if needed > allowed or _is_memory_mapped(self._inputs) or self._slopes is not None:
            return spare_bytes
        batch = self._all_as_basis()
        self._cached = replace(batch, basis=_contiguous(cascade.backend, batch.basis))
        return spare_bytes - needed

    def hold(self) -> bool:
        if self.steps > 1 or not self._sampler.only_reorders or not all(self._processes.counts(self.n_rows)):
            return False
        batch = self._all_as_basis()
        slopes = None if self._slopes is None else self.take(np.arange(self.n_rows)).slopes
        by_point = batch.first_basis(self._cascade, slice(0, self.n_rows))  # the passes work along its rows
        self._held = replace(batch, basis=_contiguous(self._cascade.backend, by_point).mT, slopes=slopes, leftovers=[])
        return True

    def _all_as_basis(self) -> Batch:
        """All rows, with the first package's basis in place of their inputs, and without slopes."""
        cascade, backend = self._cascade, self._cascade.backend
        chunking = Chunking.plain(cascade.packages[0].constellation.n_points, backend)
        chunks = chunking.chunks(self.n_rows)
        targets, weights = {}, {}

        def basis_of(span: slice) -> Array:
            batch = self.take(np.arange(span.start, span.stop), with_slopes=False)
            targets[span.start], weights[span.start] = batch.targets, batch.weights
            return batch.first_basis(cascade, slice(0, batch.n_rows)).mT

        basis = backend.join_rows(basis_of, chunks, cost=chunking.row_cost * chunks[0].stop)
        return Batch(
            None,
            self._joined([targets[span.start] for span in chunks]),
            self._joined([weights[span.start] for span in chunks]),
            basis=basis,
            weight_unit=self._weight_unit,
            processes=self._processes,
        )

    def outputs(self, cascade: Cascade) -> Predictions:
        """A cascade's outputs for all rows."""
        most_rows = max(cascade.chunking.chunk_rows, _PREDICTION_BYTES // cascade.chunking.trace_bytes)
        outputs, targets, weights = [], [], []
        for batch in self.pieces(most_rows):
            outputs.append(Pass(cascade, batch).outputs)
            targets.append(batch.targets)
            weights.append(batch.weights)
        return Predictions(self._joined(outputs), self._joined(targets), self._joined(weights), self._processes)

    def _joined(self, pieces: list[Array]) -> Array:
        if len(pieces) == 1 or pieces[0] is None:
            return pieces[0]
        return self._cascade.backend.xp.concat(pieces)


def _contiguous(backend: Backend, matrix: Array) -> Array:
    """The matrix with each row contiguous in memory."""
    return backend.xp.reshape(backend.xp.reshape(matrix, (-1,)), matrix.shape)
