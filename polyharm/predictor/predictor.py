"""A fitted model as one value, which checks rows and gives them to its evaluator in chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._checks import one_of
from ..backends import Array, Backend, cached_method, get_backend
from ..backends.placement import first_nonfinite
from ..backends.tracing import Program, Symbol, tracing_backend
from ..features.columns import Columns
from ..features.scaling import working_dtype
from ..terms.output_map import OutputMap
from ..terms.term import Term
from ..terms.terms import TERMS, CascadeTerm
from ..uncertainty.calibrated import CalibratedDeviation
from ..uncertainty.deviation import Deviation
from ..uncertainty.error_shape import ErrorShape
from ..uncertainty.legacy import LEGACY_DEVIATIONS
from ..uncertainty.spline_deviation import SplineDeviation
from .chunks import Chunks
from .evaluator import Evaluator
from .function import PureFunction

#: What a pure function or an exported model can give.
OUTPUTS = ("prediction", "jacobian", "deviation")

_DEVIATIONS: dict[str, type[Deviation]] = {
    cls.kind: cls for cls in (CalibratedDeviation, SplineDeviation, *LEGACY_DEVIATIONS)
}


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
        memory_limit: The bytes that chunks keep to, if not the backend's. Records leave it out.
    """

    columns: Columns
    terms: tuple[Term, ...]
    output_map: OutputMap
    deviation: Deviation | None = None
    classes: np.ndarray | None = None
    error_shape: ErrorShape | None = None
    memory_limit: float | None = None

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
    def evaluator(self) -> Evaluator:
        """Its arithmetic, without checks or chunks."""
        with self.backend.scope():
            working_terms = [term for term in self.terms if not term.is_zero] or self.terms[:1]
        return Evaluator(self.columns, working_terms, self.output_map)

    def function(self, output: str, shaped: bool = True) -> PureFunction:
        """One of the `OUTPUTS` as a pure function. Unless it is `shaped`, a flat output keeps its axis."""
        is_single = output != "deviation" and all(term.dtype == "float32" for term in self.terms)
        dtypes = ["float32", "float64"] if is_single else ["float64"]
        programs = {dtype: self.program([output], dtype, self.backend, shaped) for dtype in dtypes}
        return PureFunction(programs, self.columns.count, self.output_map.dtype, self.backend)

    @cached_method
    def _for_tracers(self, output: str) -> PureFunction:
        """What answers for rows that a library is tracing."""
        return self.function(output, shaped=False)

    def program(self, outputs: Sequence[str], dtype: str, target: Backend, shaped: bool = True) -> Program:
        """From rows in `dtype` to some of the `OUTPUTS`, to be run on the `target`."""
        traced, rows = self.to(tracing_backend(target)), Symbol.argument((None, self.columns.count), dtype)
        with traced.backend.scope():
            results = [traced._unchecked(one_of("output", output, OUTPUTS), rows) for output in outputs]
        return Program.between([rows], [self.output_map.shaped(result) if shaped else result for result in results])

    def _unchecked(self, output: str, values: Array) -> Array:
        evaluator = self.evaluator
        matrix = evaluator.encoded(values)
        if output == "prediction":
            return evaluator.outputs(matrix)
        if output == "jacobian":
            return evaluator.with_gaps(evaluator.jacobian(matrix), 1, values)
        return evaluator.deviations(matrix, self.bound_deviation()(values, matrix))

    @cached_method
    def within(self, memory_limit: float | None) -> "Predictor":
        """This predictor, with chunks that suit a limit in bytes."""
        return replace(self, memory_limit=memory_limit)

    def outputs(self, rows: Array) -> Array:
        """A regressor's predictions or a classifier's logits, (r, s)."""
        if self.backend.is_traced(rows):
            return self._for_tracers("prediction")(rows)
        return self._over_chunks(rows, self.evaluator.outputs)

    def jacobian(self, rows: Array) -> Array:
        """The outputs' derivatives by the rows, (r, s, n)."""
        if self.backend.is_traced(rows):
            return self._for_tracers("jacobian")(rows)
        return self._over_chunks(rows, self.evaluator.jacobian, width=2, order=1)

    def hessian(self, rows: Array) -> Array:
        """The outputs' second derivatives by the rows, (r, s, n, n)."""
        return self._over_chunks(rows, self.evaluator.hessian, width=16, order=2)

    def deviations(self, rows: Array) -> Array:
        """The standard deviation (r, s) of the outputs' errors, noise included."""
        if self.backend.is_traced(rows):
            return self._for_tracers("deviation")(rows)
        return self._from_deviations(rows, self.evaluator.deviations)

    def quantiles(self, rows: Array, levels: np.ndarray) -> Array:
        """A regressor's quantiles (r, s, q) at `levels` (q,) between 0 and 1."""
        # Mixtures of several components' errors are near Gaussian.
        shape = self.error_shape if self.output_map.basis is None else None
        shape = shape or ErrorShape.gaussian(self.output_map.n_outputs)
        scores = self.backend.asarray(shape.at(levels)[None], "float64")
        return self._from_deviations(rows, partial(self.evaluator.quantiles, scores=scores))

    @property
    def required_deviation(self) -> Deviation:
        """The deviation, for work that can't do without one."""
        if self.deviation is None:
            raise ValueError(
                "Deviations and quantiles are calibrated on held-out rows, and this model has no such calibration. "
                "Fit it with a validation_fraction above 0, or with validation=(X, y)."
            )
        return self.deviation

    def bound_deviation(self) -> Callable[[Array, Array], Array]:
        """The function from a chunk's placed values and its matrix to the deviations (r, m) of the terms' sum."""
        with self.backend.scope():
            deviation, of_gaps = self.required_deviation.bind(self.terms), self.bound_variances_of_gaps()
        return lambda values, matrix: self.backend.xp.sqrt(deviation(matrix) ** 2 + of_gaps(values))

    def bound_variances_of_gaps(self) -> Callable[[Array], Array]:
        """The function from placed values to the variances (r, m) that missing values and unseen levels add."""
        backend, by_matrix = self.backend, self.required_deviation.gap_variances
        by_column = np.zeros((self.columns.count, self.output_map.n_sums))
        if by_matrix is not None:
            np.add.at(by_column, self.columns.owners, by_matrix)
        placed = backend.asarray(by_column, "float64")
        return lambda values: backend.xp.astype(backend.xp.isnan(values), backend.xp.float64) @ placed

    def _from_deviations(self, rows: Array, finish: Callable[[Array, Array], Array]) -> Array:
        """Join ``finish(matrix, the sums' deviations)`` over chunks of the rows."""
        deviation, evaluator = self.bound_deviation(), self.evaluator

        def of_chunk(part: Array) -> Array:
            values = evaluator.placed(part)
            matrix = evaluator.encoded(values)
            return finish(matrix, deviation(values, matrix))

        with self.backend.scope(own_threads=True):  # products and solves take turns, in two libraries' threads
            self.columns.require_usable(rows)
            result = self._chunks.join(of_chunk, rows, 4)
            self._require_finite(result)
            return result

    def vjp(self, rows: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The outputs (r, s), and a function from a gradient by them to the gradient (r, n) by the rows."""
        backend, evaluator = self.backend, self.evaluator
        with backend.scope():
            kept = backend.asarray(rows, working_dtype(rows, "float32"), copy=True)
            self.columns.require_usable(rows)
            outputs, through_terms = evaluator.vjp(evaluator.encoded(kept))
            self._require_finite(outputs)

        def pullback(cotangent: Array) -> Array:
            with backend.scope():
                return evaluator.with_gaps(through_terms(cotangent), 1, kept)

        return outputs, pullback

    @cached_property
    def _chunks(self) -> Chunks:
        others = self.deviation.own_terms if self.deviation else ()
        return Chunks(self.evaluator.summands, others, self.backend, self.memory_limit or self.backend.memory_limit)

    def _over_chunks(self, rows: Array, function: Callable[[Array], Array], width: int = 1, order: int = 0) -> Array:
        """Join a `function` of the matrix over chunks of the rows, and check the result.

        Args:
            width: How many times as much it holds as a forward pass does.
            order: How many of its result's last axes are derivatives by the user's columns.
        """
        backend, evaluator = self.backend, self.evaluator
        is_complete = first_nonfinite(rows) is None
        if not is_complete:
            self.columns.require_usable(rows)
        is_matrix = is_complete and self.columns.is_plain

        def of_chunk(part: Array) -> Array:
            values = evaluator.placed(part)
            return function(values if is_matrix else evaluator.encoded(values))

        with backend.scope():
            result = self._chunks.join(of_chunk, rows, width)
            self._require_finite(result)
            if order == 0 or is_matrix:
                return result
            return evaluator.with_gaps(result, order, evaluator.placed(rows))

    def _require_finite(self, result: Array) -> None:
        if not self.backend.all_finite(result):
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
