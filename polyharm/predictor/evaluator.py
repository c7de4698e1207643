"""A fitted model's arithmetic on one chunk of rows, with no checks."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from operator import add

import numpy as np

from ..backends import Array
from ..features.columns import Columns, by_own_columns, with_gaps
from ..features.scaling import working_dtype
from ..terms.output_map import OutputMap
from ..terms.stacking import stacked
from ..terms.term import Term, summed

Pullback = Callable[[Array], Array]


class Evaluator:
    """values -> the matrix -> a sum of terms -> outputs. Its methods work inside the backend's scope.

    They take the matrix (r, width) that `encoded` gives. One in float64 gets float64 arithmetic. No method looks at
    an array's contents or at the number of rows, so each can be traced.
    """

    def __init__(self, columns: Columns, terms: Sequence[Term], output_map: OutputMap) -> None:
        self.backend = terms[0].backend
        self.terms = terms
        self.least_dtype = "float32" if all(term.dtype == "float32" for term in self.terms) else "float64"
        self._columns, self._map = columns, output_map

    @cached_property
    def summands(self) -> list:
        """The terms, with cascades of one shape as one batch."""
        return stacked(self.terms)

    def placed(self, values: Array) -> Array:
        """Values (r, count), from the host or the backend, as floats on the backend."""
        return self.backend.asarray(values, working_dtype(values, "float32"))

    def encoded(self, values: Array) -> Array:
        """The matrix of some `placed` values."""
        encoding = self._columns.encoding
        return values if encoding is None else encoding.apply(values, self.backend)

    def with_gaps(self, derivatives: Array, order: int, values: Array) -> Array:
        """Derivatives by the user's columns, with NaN for those by a gap in the `values`, a category or a date."""
        return with_gaps(self._columns, derivatives, order, values, self.backend)

    def result_dtype(self, matrix: Array) -> str:
        """The dtype of the results for this matrix."""
        return working_dtype(matrix, self._map.dtype)

    def sums(self, matrix: Array) -> Array:
        """The terms' sum, (r, m)."""
        return summed(self.summands, matrix, working_dtype(matrix, self.least_dtype))

    def outputs(self, matrix: Array) -> Array:
        """(r, s)."""
        return self._map.apply(self.sums(matrix), self.backend, self.result_dtype(matrix))

    def jacobian(self, matrix: Array) -> Array:
        """The outputs' derivatives by the user's columns, (r, s, count). `with_gaps` must follow."""
        backend, output_map, dtype = self.backend, self._map, self.result_dtype(matrix)
        first = output_map.stretch(self._slopes_of_sums(matrix), backend, dtype)
        if output_map.is_linear:
            return first
        slope, _ = output_map.slopes(output_map.mixed(self.sums(matrix), backend), backend)
        return first * backend.asarray(slope[..., None], dtype)

    def hessian(self, matrix: Array) -> Array:
        """The outputs' second derivatives, (r, s, count, count). `with_gaps` must follow."""
        backend, output_map, dtype = self.backend, self._map, self.result_dtype(matrix)
        second = output_map.stretch(self._curvatures_of_sums(matrix), backend, dtype)
        if output_map.is_linear:
            return second
        slope, curvature = output_map.slopes(output_map.mixed(self.sums(matrix), backend), backend)
        first = self._slopes_of_sums(matrix)
        stretched, mixed = output_map.stretch(first, backend, "float64"), output_map.mixed(first, backend)
        outer = stretched[..., None] * mixed[:, :, None, :]
        second = backend.asarray(second, "float64") * slope[..., None, None] + outer * curvature[..., None, None]
        return backend.asarray(second, dtype)

    def _slopes_of_sums(self, matrix: Array) -> Array:
        dtype = working_dtype(matrix, self.least_dtype)
        by_matrix = _total(term.jacobian(matrix, dtype) for term in self.terms)
        return by_own_columns(self._columns, by_matrix, self.backend)

    def _curvatures_of_sums(self, matrix: Array) -> Array:
        """Only the columns that have derivatives are differentiated: a table's categories may make thousands more."""
        dtype, backend = working_dtype(matrix, self.least_dtype), self.backend
        wanted, places = np.unique(np.maximum(self._columns.slope_columns, 0), return_inverse=True)
        second = _total(term.hessian(matrix, dtype, wanted) for term in self.terms)
        if np.array_equal(places, np.arange(len(wanted))):
            return second
        return backend.take_columns(backend.take_columns(second, places).mT, places)

    def vjp(self, matrix: Array) -> tuple[Array, Pullback]:
        """The outputs, and a function from a gradient by them to that (r, count) by the user's columns."""
        backend, output_map, dtype = self.backend, self._map, self.result_dtype(matrix)
        largest = float(np.max(np.abs(output_map.scale))) or 1.0  # kept out of float32's way
        sum_dtype = working_dtype(matrix, self.least_dtype)
        parts, pullbacks = zip(*(term.vjp(matrix, sum_dtype) for term in self.terms), strict=True)
        sums = _total(parts)

        def pullback(cotangent: Array) -> Array:
            by_sums = output_map.pull_back(cotangent, sums, backend) / largest
            by_matrix = backend.asarray(_total(through(by_sums) for through in pullbacks), dtype) * largest
            return by_own_columns(self._columns, by_matrix, backend)

        return output_map.apply(sums, backend, dtype), pullback

    def deviations(self, matrix: Array, of_sums: Array) -> Array:
        """The outputs' standard deviations (r, s), given those (r, m) of the sums."""
        sums = None if self._map.is_linear else self.sums(matrix)
        return self.backend.asarray(self._map.deviations(of_sums, sums, self.backend), self.result_dtype(matrix))

    def quantiles(self, matrix: Array, of_sums: Array, scores: Array) -> Array:
        """The outputs' quantiles (r, s, q), given the sums' deviations and the errors' quantiles in their units."""
        quantiles = self._map.quantiles(of_sums, self.sums(matrix), scores, self.backend)
        return self.backend.asarray(quantiles, self.result_dtype(matrix))


def _total(arrays: Iterable[Array]) -> Array:
    return reduce(add, arrays)
