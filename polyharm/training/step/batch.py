"""The rows of one step, and a cascade's pass over them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...backends import Array, Backend, home_of
from ...backends.placement import admit, first_nonfinite, require_finite
from ...errors import DivergenceError
from ...model import Cascade, walk
from ...model.input_rows import InputRows, float_dtype
from ..losses import Loss, LossTerms
from ..processes import ALONE, Processes
from .problem import Block, LinearProblem


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows on a cascade's backend, in its dtype.

    Attributes:
        inputs: X (r, n), or the first package's basis (r, k) if `expanded`.
        targets: T (r, s).
        weights: (r, 1), or None for ones.
        processes: Those that share the batch, each with its own rows.
    """

    inputs: Array
    targets: Array
    weights: Array | None = None
    expanded: bool = False
    processes: Processes = ALONE

    @classmethod
    def of(cls, cascade: Cascade, inputs: Array, targets: Array, weights: Array | None, **extra: Any) -> "Batch":
        """Move checked rows to the cascade."""
        place, dtype = cascade.backend.asarray, cascade.dtype
        weights = None if weights is None else place(weights, dtype)[:, None]
        return cls(place(inputs, dtype), place(targets, dtype), weights, **extra)

    def mean(self, backend: Backend, terms: Array) -> float:
        """The weighted mean, over all processes' rows, of each row's sum of `terms` (r, m)."""
        xp = backend.xp
        if self.weights is None and self.processes.size == 1:
            return float(xp.sum(terms)) / terms.shape[0]
        weights = xp.ones_like(terms[:, :1]) if self.weights is None else self.weights
        sums = self.processes.sum(xp.stack([xp.sum(terms * weights), xp.sum(weights)]))
        weighted, weight = backend.to_host(sums).tolist()
        return weighted / (weight or 1.0)


def checked_weights(sample_weight: Any, n_rows: int, backend: Backend) -> Array | None:
    """`sample_weight`, checked to be (r,), finite and not negative."""
    if sample_weight is None:
        return None
    weights, _ = admit(sample_weight, backend, "sample_weight")
    if tuple(weights.shape) != (n_rows,):
        raise ValueError(f"sample_weight has shape {tuple(weights.shape)}: give ({n_rows},), one for each row.")
    source = home_of(weights)
    with source.scope():
        as_float = source.asarray(weights, float_dtype(weights))
        if not source.xp.all((as_float >= 0) & (as_float < math.inf)):
            raise ValueError("sample_weight has a negative, NaN or infinite entry: give weights of 0 or more.")
    return as_float


def checked_arrays(
    cascade: Cascade, X: Any, T: Any, sample_weight: Any = None
) -> tuple[InputRows, Array, Array | None]:
    """A user's inputs, targets and weights, checked against the cascade and each other, and not moved."""
    rows = cascade.rows(X)
    return rows, cascade.per_output(T, rows.count, "T"), checked_weights(sample_weight, rows.count, cascade.backend)


def first_basis(cascade: Cascade, inputs: Array) -> Array:
    """Hᵀ (k, r) of the first package, for X (r, n) on the backend. Training never changes it."""
    return cascade.packages[0].expansion.basis(cascade.backend.transposed(inputs))[0]


class Pass:
    """A forward pass over a batch, kept so that it can be walked back.

    Attributes:
        outputs: (r, s).
        weights: (r, 1), or None for ones.
    """

    def __init__(self, cascade: Cascade, batch: Batch) -> None:
        self.cascade, self.batch, self.weights = cascade, batch, batch.weights
        backend, n_rows = cascade.backend, batch.inputs.shape[0]
        self._spans = cascade.chunking.chunks(n_rows)
        self._cost = self._spans[0].stop * cascade.chunking.row_cost
        self._traces: dict[int, walk.Trace] = {}
        self.outputs = backend.join_rows(self._forward, self._spans, cost=self._cost)

    def _forward(self, span: slice) -> Array:
        cascade, inputs = self.cascade, self.batch.inputs[span, :]
        basis = inputs.mT if self.batch.expanded else first_basis(cascade, inputs)
        trace = self._traces[span.start] = []
        return cascade.by_row(walk.forward_from_basis(cascade.stages, basis, trace))

    def score(self, loss: Loss) -> tuple[float, LossTerms]:
        """The batch's mean loss and the loss's terms. Raises if anything is not finite."""
        backend = self.cascade.backend
        terms = loss.evaluate(backend.xp, self.outputs, self.batch.targets)
        # Zero times the outputs shows an overflow that a hinge would hide.
        mean = self.batch.mean(backend, terms.value + 0.0 * self.outputs)
        if not math.isfinite(mean):
            self._explain_nonfinite()
        return mean, terms

    def _explain_nonfinite(self) -> None:
        cascade, batch = self.cascade, self.batch
        require_finite(batch.inputs, "X")
        require_finite(batch.targets, "T")
        for name, data in [("X", batch.inputs), ("T", batch.targets)]:
            # The kernel multiplies a squared norm by its logarithm, which is below 1000.
            if where := first_nonfinite(1e3 * cascade.backend.xp.sum(data * data, axis=1, keepdims=True)):
                raise ValueError(f"The norm of row {where[0]} of {name} overflows {cascade.dtype}: scale it to near 1.")
        raise DivergenceError(
            f"The cascade's outputs overflow {cascade.dtype}. Scale the inputs to a norm near 1, "
            "and take smaller steps: raise alpha, or lower the rate.",
            cascade,
        )

    def keep(self, rows: np.ndarray, factors: np.ndarray) -> None:
        """Drop all but some sorted `rows`, and multiply their weights by `factors`."""
        backend, batch = self.cascade.backend, self.batch

        def columns(item: Any, chosen: np.ndarray) -> Any:
            if isinstance(item, list | tuple):
                return [columns(part, chosen) for part in item]
            return None if item is None else backend.take_columns(item, chosen)

        bounds = np.searchsorted(rows, [(span.start, span.stop) for span in self._spans]).tolist()
        pairs = [(old, slice(*new)) for old, new in zip(self._spans, bounds, strict=True) if new[0] < new[1]]
        traces = backend.map(
            lambda pair: columns(self._traces[pair[0].start], rows[pair[1]] - pair[0].start), pairs, cost=self._cost
        )
        self._spans = [new for _, new in pairs]
        self._traces = {span.start: trace for span, trace in zip(self._spans, traces, strict=True)}
        self.outputs = backend.take_rows(self.outputs, rows)
        weights = backend.asarray(factors[:, None], self.cascade.dtype)
        self.weights = weights if batch.weights is None else weights * backend.take_rows(batch.weights, rows)

    def linearise(self, sensitivity: Array) -> LinearProblem:
        """Walk back from G of the last package, given as (r, s). It can be done once."""
        cascade = self.cascade
        last = cascade.by_copy(sensitivity)

        def backward(span: slice) -> Block:
            factors, _ = walk.backward(cascade.stages, self._traces.pop(span.start), last[..., span])
            return factors

        blocks = cascade.backend.map(backward, self._spans, cost=self._cost)
        return LinearProblem(cascade.backend, blocks, self.batch.processes)
