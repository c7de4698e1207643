"""The function of a linear trend."""

from dataclasses import dataclass, replace

import numpy as np

from ..backends import Array, Backend, cached_method


@dataclass(frozen=True, eq=False)
class Affine:
    """inputs (r, n) -> inputs @ slopes + intercepts, in the inputs' dtype.

    Attributes:
        slopes: (n, s), in NumPy.
        intercepts: (s,), in NumPy.
        backend: Where it computes.
    """

    slopes: np.ndarray
    intercepts: np.ndarray
    backend: Backend

    def __post_init__(self) -> None:
        if self.slopes.ndim != 2 or self.intercepts.shape != self.slopes.shape[1:]:
            raise ValueError("A linear trend's slopes and intercepts don't have matching shapes.")

    @cached_method
    def _in(self, dtype: str) -> tuple[Array, Array]:
        return self.backend.asarray(self.slopes, dtype), self.backend.asarray(self.intercepts, dtype)

    def _like(self, inputs: Array) -> tuple[Array, Array]:
        return self._in("float64" if inputs.dtype == self.backend.xp.float64 else "float32")

    def __call__(self, inputs: Array) -> Array:
        """(r, s)."""
        slopes, intercepts = self._like(inputs)
        return inputs @ slopes + intercepts

    def jacobian(self, inputs: Array) -> Array:
        """(r, s, n)."""
        return 0.0 * inputs[:, None, :] + self._like(inputs)[0].mT  # zero times the inputs passes a NaN on

    def hessian(self, inputs: Array, directions: Array | None = None) -> Array:
        """(r, s, n, n), or (r, s, w, w) along `directions` (r, w, n)."""
        n, s = self.slopes.shape
        count = n if directions is None else directions.shape[1]
        return self.backend.xp.zeros((inputs.shape[0], s, count, count), dtype=inputs.dtype, device=self.backend.device)

    def to(self, backend: Backend) -> "Affine":
        """The same function on another backend."""
        return replace(self, backend=backend)
