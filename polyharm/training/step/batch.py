"""The rows of one step, and a cascade's pass over them."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ...backends import Array, Backend
from ...model import Cascade, walk
from ...model.input_rows import InputRows
from ..processes import ALONE, Processes
from ..slopes import Slopes
from .block import Block
from .problem import LinearProblem
from .slope_rows import SlopeRows
from .weights import checked_weights


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows on a cascade's backend, in its dtype.

    Attributes:
        inputs: X (r, n), or None if there is a `basis` instead.
        targets: T (r, s).
        weights: The rows' weights (r, 1), or None for ones.
        basis: The first package's H (r, k), if that has been formed already.
        slopes: The known slopes, if there are any.
        weight_unit: What the user's weights were divided by.
        processes: Those that share the batch, each with its own rows.
        leftovers: If the batch will be used again, a place for a step to leave work that the next can use.
    """

    inputs: Array | None
    targets: Array
    weights: Array | None = None
    _: KW_ONLY
    basis: Array | None = None
    slopes: SlopeRows | None = None
    weight_unit: float = 1.0
    processes: Processes = ALONE
    leftovers: list[Any] | None = None

    @classmethod
    def of(
        cls,
        cascade: Cascade,
        inputs: Array,
        targets: Array,
        weights: Array | None,
        *,
        slopes: Slopes | None = None,
        weight_unit: float = 1.0,
        processes: Processes = ALONE,
    ) -> "Batch":
        """Move checked rows to the cascade, and divide their `weights` (r,) by `weight_unit`."""
        place, dtype = cascade.backend.asarray, cascade.dtype
        if weights is not None:
            if weight_unit != 1:
                weights = place(weights, "float64") / weight_unit
            weights = place(weights, dtype)[:, None]
        slope_rows = None if slopes is None else SlopeRows.of(cascade, inputs, weights, slopes)
        inputs, targets = place(inputs, dtype), place(targets, dtype)
        return cls(inputs, targets, weights, slopes=slope_rows, weight_unit=weight_unit, processes=processes)

    @property
    def n_rows(self) -> int:
        """r."""
        rows: Array = self.inputs if self.basis is None else self.basis
        return rows.shape[0]

    @property
    def n_slope_rows(self) -> int:
        """The number of slope rows."""
        return 0 if self.slopes is None else self.slopes.targets.shape[0]

    def of_rows(self, backend: Backend, rows: np.ndarray) -> "Batch":
        """Some rows of a batch that has a basis and no slopes."""
        take = backend.take_rows
        weights = None if self.weights is None else take(self.weights, rows)
        targets, basis = take(self.targets, rows), take(self.basis, rows)
        return Batch(None, targets, weights, basis=basis, weight_unit=self.weight_unit, processes=self.processes)

    def reweighted(self, cascade: Cascade, factors: np.ndarray) -> "Batch":
        """The batch with its rows' weights multiplied by `factors` (r,)."""
        placed = cascade.backend.asarray(factors[:, None], cascade.dtype)
        slopes = self.slopes
        if slopes is not None:
            slopes = slopes._replace(weights=slopes.weights * cascade.backend.take_rows(placed, slopes.owners))
        return replace(self, weights=placed if self.weights is None else placed * self.weights, slopes=slopes)

    def first_basis(self, cascade: Cascade, rows: slice) -> Array:
        """Hᵀ (k, rows) of the first package, for some of the rows. Training never changes it."""
        if self.basis is not None:
            return self.basis[rows, :].mT
        inputs: Array = self.inputs
        return cascade.packages[0].expansion.basis(cascade.backend.transposed(inputs[rows, :]))[0]


def checked_arrays(
    cascade: Cascade, X: Any, T: Any, sample_weight: Any = None
) -> tuple[InputRows, Array, Array | None]:
    """A user's inputs, targets and weights, checked against the cascade and each other, and not moved."""
    rows = cascade.rows(X)
    return rows, cascade.per_output(T, rows.count, "T"), checked_weights(sample_weight, rows.count, cascade.backend)


class Pass:
    """A forward pass over a batch's rows, in chunks, kept so that it can be walked back.

    Attributes:
        outputs: (r, s).
    """

    def __init__(self, cascade: Cascade, batch: Batch) -> None:
        self.cascade, self.batch = cascade, batch
        self._spans = cascade.chunking.chunks(batch.n_rows)
        self._cost = self._spans[0].stop * cascade.chunking.row_cost
        #: By the first row of each chunk.
        self._traces: dict[int, walk.Trace] = {}
        self.outputs = cascade.backend.join_rows(self._forward, self._spans, cost=self._cost)

    def _forward(self, span: slice) -> Array:
        cascade = self.cascade
        trace = self._traces[span.start] = []
        return cascade.by_row(walk.forward_from_basis(cascade.stages, self.batch.first_basis(cascade, span), trace))

    def keep(self, rows: np.ndarray) -> None:
        """Drop all but some sorted `rows`."""
        backend = self.cascade.backend
        moves = []  # each chunk that keeps a row: its span now, and among the kept rows
        for span in self._spans:
            start, stop = np.searchsorted(rows, [span.start, span.stop]).tolist()
            if start < stop:
                moves.append((span, slice(start, stop)))

        def thinned(move: tuple[slice, slice]) -> walk.Trace:
            old, new = move
            return _columns(backend, self._traces[old.start], rows[new] - old.start)

        traces = backend.map(thinned, moves, cost=self._cost)
        self._spans = [new for _, new in moves]
        self._traces = {span.start: trace for span, trace in zip(self._spans, traces, strict=True)}
        self.outputs = backend.take_rows(self.outputs, rows)

    def linearise(self, sensitivity: Array, *, each_output: bool = False) -> LinearProblem:
        """Walk back from G of the last package, given as (r, s). It can be done once.

        A shared cascade gets one equation for a row, about the sum of its outputs times their sensitivities,
        or with `each_output`, an equation for each of those products.
        """
        cascade, backend = self.cascade, self.cascade.backend
        last = cascade.by_copy(sensitivity)
        equations_per_row = last.shape[1] if each_output else 1

        def backward(span: slice) -> Block:
            seed = last[..., span]
            if equations_per_row > 1:
                identity = backend.xp.eye(equations_per_row, dtype=last.dtype, device=backend.device)
                seed = identity[:, :, None] * seed
            factors, _ = walk.backward(cascade.stages, self._traces.pop(span.start), seed)
            return Block(backend, [factors], equations_per_row)

        return LinearProblem(backend, backend.map(backward, self._spans, cost=self._cost), self.batch.processes)


def _columns(backend: Backend, item: Any, chosen: np.ndarray) -> Any:
    """Some entries of the last axis of every array in nested lists and tuples."""
    if item is None:
        return None
    if isinstance(item, list | tuple):
        parts = [_columns(backend, part, chosen) for part in item]
        return item._make(parts) if hasattr(item, "_make") else parts
    return backend.take_columns(item, chosen)
