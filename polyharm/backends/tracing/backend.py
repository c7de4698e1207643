"""The backend that code is traced on."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from ..cholesky import Cholesky
from ..generic import Array, Backend
from ..lapack import LapackCholesky
from .namespace import Namespace
from .symbol import Symbol, call


class TracingBackend(Backend):
    """Its arrays are NumPy's and symbols. It keeps nothing of a trace.

    Args:
        is_differentiated: Whether a library may take the derivatives of what is traced.
    """

    def __init__(self, *, is_differentiated: bool) -> None:
        super().__init__(Namespace(), name="differentiable tracing" if is_differentiated else "tracing")
        self.is_differentiated = is_differentiated

    def owns(self, x: Any) -> bool:
        return isinstance(x, np.ndarray | Symbol)

    def asarray(self, x: Any, dtype: str, *, copy: bool = False) -> Array:
        if isinstance(x, Symbol):
            return self.xp.astype(x, dtype)
        return np.array(x, dtype=dtype) if copy else np.asarray(x, dtype=dtype)

    def to_host(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def scope(self, *, own_threads: bool = False) -> AbstractContextManager[Any]:
        return np.errstate(all="ignore")

    def in_chunks(self, function: Callable[[Array], Array], rows: Array, most: int, row_cost: float = 0.0) -> Array:
        return function(rows) if isinstance(rows, Symbol) else super().in_chunks(function, rows, most, row_cost)

    def is_traced(self, x: Array) -> bool:
        return isinstance(x, Symbol)

    def transposed(self, x: Array) -> Array:
        return call("transposed", x)

    def off_zero(self, squared_distances: Array, least: Any) -> Array:
        if not self.is_differentiated or not isinstance(squared_distances, Symbol):
            return squared_distances
        # Clipping what rounding took below zero would hide its derivatives too.
        return squared_distances + (least - self.xp.minimum(call("held", squared_distances), 0.0))

    def cholesky(self, matrices: Array, shift: Array, *, overwrite: bool = False) -> Cholesky:
        return _Cholesky(np.asarray(matrices), shift, overwrite=overwrite)


def tracing_backend(target: Backend) -> TracingBackend:
    """The backend to trace on, for a program that will run on the `target`."""
    return _BACKENDS[target.is_differentiated]


class _Cholesky(LapackCholesky):
    """The standard has no triangular solve, so a symbol is multiplied by the factors' inverses."""

    @cached_property
    def _inverse_factors(self) -> np.ndarray:
        identity = np.eye(self.matrices.shape[-1], dtype=self.matrices.dtype)
        inverses = [solve_triangular(upper.T, identity, lower=True, check_finite=False) for upper in self.matrices]
        return np.ascontiguousarray(inverses)

    def __call__(self, right: Array) -> Array:
        if not isinstance(right, Symbol):
            return super().__call__(right)
        return self._inverse_factors.mT @ (self._inverse_factors @ right)

    def energies(self, right: Array) -> Array:
        if not isinstance(right, Symbol):
            return super().energies(right)
        halves = self._inverse_factors @ right
        return call("sum", halves * halves, axis=1)


_BACKENDS = {each: TracingBackend(is_differentiated=each) for each in (False, True)}
