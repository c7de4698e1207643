"""A fitted model: columns -> a sum of terms -> outputs, with its derivatives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..backends import Array, Backend, cached_property, get_backend, spans
from ..backends.placement import first_nonfinite
from ..features.columns import Columns, by_own_columns, with_gaps
from ..features.scaling import working_dtype
from ..splines import PatchSpline, in_compact_order
from ..terms.output_map import OutputMap
from ..terms.term import Term, summed
from ..terms.terms import TERMS, CascadeTerm
from ..uncertainty.deviation import Deviation
from ..uncertainty.error_shape import ErrorShape
from ..uncertainty.laplace import LaplaceDeviation
from ..uncertainty.package_deviation import PackageDeviation
from ..uncertainty.process import ProcessDeviation
from ..uncertainty.spline_deviation import SplineDeviation

_DEVIATIONS: dict[str, type[Deviation]] = {
    cls.kind: cls for cls in (LaplaceDeviation, PackageDeviation, ProcessDeviation, SplineDeviation)
}
_FEWEST_CHUNK_ROWS = 64
# Beyond this many rows, a model with patches takes them in an order in which each chunk meets few.
_SCATTERED_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Predictor:
    """All that a fit produced for predicting. It is immutable.

    Its methods take the values (r, n) that `columns` reads, on the host or the backend, and give results on the
    backend. Rows in float64 get float64 arithmetic. A derivative by a gap, a category or a date is NaN.

    Attributes:
        columns: The user's columns.
        terms: The functions that are summed.
        output_map: From their sum to the outputs.
        deviation: The calibrated size of a regressor's errors, if there is one.
        classes: A classifier's sorted labels, in NumPy.
        error_shape: That of a regressor's errors. None stands for a Gaussian.
    """

    columns: Columns
    terms: tuple[Term, ...]
    output_map: OutputMap
    deviation: Deviation | None = None
    classes: np.ndarray | None = None
    error_shape: ErrorShape | None = None

    def __post_init__(self) -> None:
        shapes = {(term.scaling.n_inputs, term.n_outputs) for term in self.terms}
        if shapes != {(self.columns.width, self.output_map.n_sums)}:
            raise ValueError("A predictor's terms don't match its columns and outputs.")

    @cached_property
    def backend(self) -> Backend:
        """Where the terms lie."""
        return self.terms[0].backend

    @property
    def cascade_terms(self) -> list[CascadeTerm]:
        """The terms that are cascades."""
        return [term for term in self.terms if isinstance(term, CascadeTerm)]

    @cached_property
    def _working_terms(self) -> list[Term]:
        with self.backend.scope():
            return [term for term in self.terms if not term.is_zero] or [self.terms[0]]

    def outputs(self, rows: Array) -> Array:
        """A regressor's predictions or a classifier's logits, (r, s)."""
        dtype = working_dtype(rows, "float32")

        def chunk(part: Array) -> Array:
            sums = summed(self._working_terms, part, self._sum_dtype(dtype))
            return self.output_map.apply(sums, self.backend, self._result_dtype(dtype))

        return self._over_chunks(rows, chunk)

    def jacobian(self, rows: Array) -> Array:
        """The outputs' derivatives by the rows, (r, s, n)."""
        return self._stretched(rows, self._first_derivatives, order=1)

    def hessian(self, rows: Array) -> Array:
        """The outputs' second derivatives by the rows, (r, s, n, n)."""
        return self._stretched(rows, self._second_derivatives, order=2)

    def _first_derivatives(self, matrix: Array, dtype: str) -> Array:
        first = _total(term.jacobian(matrix, dtype) for term in self._working_terms)
        return first * self._exponentials(matrix, dtype)[..., None] if self.output_map.exponential else first

    def _second_derivatives(self, matrix: Array, dtype: str) -> Array:
        second = _total(term.hessian(matrix, dtype) for term in self._working_terms)
        if not self.output_map.exponential:
            return second
        first = _total(term.jacobian(matrix, dtype) for term in self._working_terms)
        return (second + first[..., None] * first[..., None, :]) * self._exponentials(matrix, dtype)[..., None, None]

    def _exponentials(self, matrix: Array, dtype: str) -> Array:
        return self.backend.xp.exp(summed(self._working_terms, matrix, dtype))

    def deviations(self, rows: Array) -> Array:
        """The standard deviation (r, s) of the outputs' errors, noise included."""
        if self.deviation is None:
            raise ValueError(
                "Deviations and quantiles are calibrated on held-out rows, and this model has no such calibration. "
                "Fit it with a validation_fraction above 0, or with validation=(X, y)."
            )
        backend, dtype = self.backend, self._result_dtype(working_dtype(rows, "float32"))
        with backend.scope():
            deviation = self.deviation.bind(self.terms)

        def chunk(part: Array) -> Array:
            of_sums = deviation(part)
            if self.output_map.exponential:  # a count's variance follows its mean
                of_sums = of_sums * backend.xp.sqrt(self._exponentials(part, "float64"))
            return backend.asarray(self.output_map.deviations(of_sums, backend), dtype)

        with backend.scope(own_threads=True):  # products and solves take turns, in two libraries' threads
            return self._over_chunks(rows, chunk, width=4)

    def quantiles(self, rows: Array, levels: np.ndarray) -> Array:
        """A regressor's quantiles (r, s, q) at `levels` (q,) between 0 and 1."""
        backend, output_map = self.backend, self.output_map
        deviations, outputs = self.deviations(rows), self.outputs(rows)
        # Mixtures of several components' errors are near Gaussian.
        shape = self.error_shape if output_map.basis is None else None
        scores = (shape or ErrorShape.gaussian(output_map.n_outputs)).at(levels)
        with backend.scope():
            placed = backend.asarray(scores, self._result_dtype(working_dtype(rows, "float32")))
            result = outputs[..., None] + deviations[..., None] * placed
            return backend.xp.maximum(result, 0.0 * placed) if output_map.exponential else result

    def vjp(self, rows: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The outputs (r, s), and a function from a gradient by them to the gradient (r, n) by the rows."""
        backend, columns = self.backend, self.columns
        with backend.scope():
            kept = backend.asarray(rows, working_dtype(rows, "float32"), copy=True)
            if columns.is_plain:
                outputs, through_terms = self._vjp_of_matrix(kept)
                if self.backend.all_finite(outputs):
                    return outputs, through_terms
            columns.require_usable(rows)
            outputs, through_terms = self._vjp_of_matrix(columns.encode(kept))
            self._require_finite(outputs, rows)

        def pullback(cotangent: Array) -> Array:
            with backend.scope():
                gradients = by_own_columns(columns, through_terms(cotangent), 1, backend)
                return with_gaps(columns, gradients, 1, kept, backend)

        return outputs, pullback

    def _vjp_of_matrix(self, matrix: Array) -> tuple[Array, Callable[[Array], Array]]:
        backend, dtype = self.backend, working_dtype(matrix, "float32")
        sum_dtype, result_dtype = self._sum_dtype(dtype), self._result_dtype(dtype)
        largest = float(np.max(np.abs(self.output_map.scale))) or 1.0  # kept out of float32's way
        parts, pullbacks = zip(*(term.vjp(matrix, sum_dtype) for term in self._working_terms), strict=True)
        sums = _total(parts)

        def pullback(cotangent: Array) -> Array:
            with backend.scope():
                by_sums = self.output_map.pull_back(cotangent, backend) / largest
                if self.output_map.exponential:
                    by_sums = by_sums * backend.xp.exp(backend.asarray(sums, "float64"))
                return backend.asarray(_total(through(by_sums) for through in pullbacks), result_dtype) * largest

        return self.output_map.apply(sums, backend, result_dtype), pullback

    @cached_property
    def _least_dtype(self) -> str:
        return "float32" if all(term.dtype == "float32" for term in self._working_terms) else "float64"

    def _sum_dtype(self, rows_dtype: str) -> str:
        return "float64" if rows_dtype == "float64" else self._least_dtype

    def _result_dtype(self, rows_dtype: str) -> str:
        return "float64" if rows_dtype == "float64" else self.output_map.dtype

    def _stretched(self, rows: Array, function: Callable[[Array, str], Array], order: int) -> Array:
        """The sums' derivatives ``function(matrix, dtype)``, as those of the outputs."""
        dtype = working_dtype(rows, "float32")

        def chunk(part: Array) -> Array:
            changes = function(part, self._sum_dtype(dtype))
            return self.output_map.stretch(changes, self.backend, self._result_dtype(dtype))

        return self._over_chunks(rows, chunk, width=2 if order == 1 else 16, order=order)

    @cached_property
    def _chunk_rows(self) -> int:
        widest_scaling = max(term.scaling.n_features for term in self._working_terms)
        return min(
            4 * self.backend.chunk_elements // widest_scaling, *(term.chunk_rows for term in self._working_terms)
        )

    @cached_property
    def _row_cost(self) -> float:
        return max(term.row_cost for term in self._working_terms)

    def _over_chunks(self, rows: Array, function: Callable[[Array], Array], width: int = 1, order: int = 0) -> Array:
        """Join a `function` of the matrix over chunks of the rows.

        Args:
            width: How many times as much it holds as a forward pass does.
            order: How many of its result's last axes are derivatives by the matrix's columns.
        """
        backend, columns = self.backend, self.columns

        def of_values(part: Array) -> Array:
            return by_own_columns(columns, function(columns.encode(part)), order, backend)

        with backend.scope():
            if columns.is_plain:
                # A gap or an infinity always reaches the result, which is smaller to check.
                result = self._joined(rows, function, width)
                if self.backend.all_finite(result):
                    return result
                columns.require_usable(rows)
            result = self._joined(rows, of_values, width)
            self._require_finite(result, rows)
            return with_gaps(columns, result, order, rows, backend)

    def _joined(self, rows: Array, function: Callable[[Array], Array], width: int) -> Array:
        backend, n_rows = self.backend, rows.shape[0]
        most_rows = max(min(_FEWEST_CHUNK_ROWS, self._chunk_rows), self._chunk_rows // width)
        if n_rows >= 32 and n_rows * self._row_cost >= 2 * backend.least_parallel_cost:
            most_rows = min(most_rows, (n_rows + 1) // 2)  # two halves on two threads beat one chunk
        if n_rows <= min(most_rows, _SCATTERED_ROWS):
            return function(rows)
        pieces = spans(n_rows, most_rows)
        cost = width * self._row_cost * pieces[0].stop

        def join(ordered: Array) -> Array:
            return backend.join_rows(lambda span: function(ordered[span, :]), pieces, cost=cost)

        if n_rows > _SCATTERED_ROWS and self._has_patches and first_nonfinite(rows) is None:
            return in_compact_order(join, rows, backend)
        return join(rows)

    @cached_property
    def _has_patches(self) -> bool:
        terms = [*self.terms, *(self.deviation.own_terms if self.deviation else ())]
        return any(isinstance(term.function, PatchSpline) for term in terms)

    def _require_finite(self, result: Array, rows: Array) -> None:
        if not self.backend.all_finite(result):
            self.columns.require_usable(rows)
            raise ValueError("X has values so far beyond the training data that they overflow. Check their units.")

    def to(self, backend: str | Backend) -> "Predictor":
        """This predictor on another backend."""
        place = get_backend(backend)
        deviation = self.deviation and self.deviation.to(place)
        return replace(self, terms=tuple(term.to(place) for term in self.terms), deviation=deviation)

    def record(self) -> dict[str, Any]:
        """The predictor as plain values and host arrays."""
        return {
            "columns": self.columns.record(),
            "terms": [term.record() for term in self.terms],
            "output_map": self.output_map.record(),
            "deviation": self.deviation and {"kind": self.deviation.kind, **self.deviation.record()},
            "classes": self.classes,
            "error_shape": self.error_shape and self.error_shape.quantiles,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], backend: Backend) -> "Predictor":
        """The inverse of `record`."""
        deviation = record["deviation"]
        return cls(
            Columns.from_record(record["columns"]),
            tuple(TERMS[term["kind"]].from_record(term, backend) for term in record["terms"]),
            OutputMap(**record["output_map"]),
            deviation and _DEVIATIONS[deviation["kind"]].from_record(deviation, backend),
            record["classes"],
            None if record["error_shape"] is None else ErrorShape(record["error_shape"]),
        )


def _total(arrays: Iterable[Array]) -> Array:
    return reduce(add, arrays)
