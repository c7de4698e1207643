"""What every fitted estimator can do: evaluate, differentiate, move and be saved."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..backends import Array, Backend
from ..model import Cascade
from .inputs import read_features, require_finite_features
from .scaling import Scaling, working_dtype


class FittedModel(BaseEstimator):
    """outputs = cascade_(scaling_(X)) × output_scale_ + output_offset_.

    The outputs are a regressor's predictions and a classifier's decision function.
    """

    backend: Any
    cascade_: Cascade
    scaling_: Scaling
    output_scale_: np.ndarray
    output_offset_: np.ndarray
    _flat: bool  # whether the one output is given without its axis
    _output_dtype: str

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cascade_")

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        """Undo a fit that ends before it has set a new `cascade_`."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            if vars(self).get("cascade_") is before.get("cascade_"):
                self.__dict__ = before
            raise

    def _read(self, X: Any) -> tuple[Array, Callable[[Array], Array]]:
        if not hasattr(self, "cascade_"):
            check_is_fitted(self)
        return read_features(self, X, self.cascade_.backend, reset=False)

    def _cascade_for(self, data: Array) -> Cascade:
        """The cascade in the precision of the rows: float64 rows get float64 arithmetic."""
        return self.cascade_.astype(working_dtype(data, self.cascade_.dtype))

    def _result_dtype(self, cascade: Cascade) -> str:
        return "float64" if cascade.dtype == "float64" else self._output_dtype

    def _over_chunks(self, data: Array, function: Callable[[slice, Array], Array], width: int = 1) -> Array:
        """Join ``function(span, scaled rows)`` over the rows; it holds `width` times a forward pass."""
        cascade, backend = self._cascade_for(data), self.cascade_.backend
        xp, layout = backend.xp, cascade.layout
        most_rows = max(64, min(layout.chunk_rows, 4 * backend.chunk_elements // len(self.scaling_.mean)) // width)
        pieces = layout._replace(chunk_rows=most_rows).chunks(data.shape[0])

        def chunk(span: slice) -> Array:
            return function(span, self.scaling_.apply(data[span, :], backend, cascade.dtype))

        with backend.scope():
            result = backend.join_rows(chunk, pieces, cost=width * layout.row_cost * pieces[0].stop)
            if not xp.all(xp.isfinite(result)):
                require_finite_features(self, data)
                raise ValueError("X has values so far beyond the training data that they overflow. Check their units.")
        return result

    def _in_user_units(self, cascade: Cascade, outputs: Array) -> Array:
        place, dtype = cascade.backend.asarray, self._result_dtype(cascade)
        return place(outputs, dtype) * place(self.output_scale_, dtype) + place(self.output_offset_, dtype)

    def _evaluate(self, data: Array) -> Array:
        """The outputs (r, s) on the backend."""
        cascade = self._cascade_for(data)
        return self._over_chunks(
            data, lambda _, rows: self._in_user_units(cascade, cascade.forward(cascade.backend.transposed(rows)))
        )

    def _shaped(self, result: Array) -> Array:
        return result[:, 0, ...] if self._flat else result

    def jacobian(self, X: Any) -> Array:
        """Derivatives by X, in the user's units: (r, s, n), or (r, n) where the outputs are (r,).

        They are of a regressor's `predict`, and of a classifier's `decision_function`.
        """
        data, restore = self._read(X)
        cascade = self._cascade_for(data)
        backend, dtype = cascade.backend, self._result_dtype(cascade)
        scale = backend.asarray(self.output_scale_[:, None], dtype)

        def chunk(span: slice, rows: Array) -> Array:
            by_rows = self.scaling_.pull_back(data[span, :], cascade.jacobian(rows, check_finite=False), cascade.dtype)
            return backend.asarray(by_rows, dtype) * scale

        return restore(self._shaped(self._over_chunks(data, chunk, width=2)))

    def vjp(self, X: Any) -> tuple[Array, Callable[[Any], Array]]:
        """The outputs, and a function from a gradient by them to the gradient (r, n) by X."""
        data, restore = self._read(X)
        cascade = self._cascade_for(data)
        backend, dtype = cascade.backend, self._result_dtype(cascade)
        data = backend.asarray(data, cascade.dtype, copy=True)
        outputs, through_cascade = cascade.vjp(self._over_chunks(data, lambda _, rows: rows))
        largest = float(np.max(np.abs(self.output_scale_))) or 1.0  # kept out of float32's way

        def pullback(cotangent: Any) -> Array:
            cotangent = cascade.per_output(cotangent, data.shape[0], "cotangent")
            with backend.scope():
                seed = backend.asarray(cotangent, dtype) * backend.asarray(self.output_scale_ / largest, dtype)
                by_rows = self.scaling_.pull_back(data, through_cascade(seed)[:, None, :], cascade.dtype)
                return restore(backend.asarray(by_rows[:, 0, :], dtype) * largest)

        with backend.scope():
            return restore(self._shaped(self._in_user_units(cascade, outputs))), pullback

    def to(self, backend: str | Backend) -> Self:
        """A copy of this estimator on another backend."""
        moved = copy.copy(self)
        moved.backend = backend
        for name, value in vars(self).items():
            if isinstance(value, Cascade):
                setattr(moved, name, value.to(backend))
        return moved
