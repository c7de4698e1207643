"""One layer of a cascade."""

from functools import cached_property
from typing import Any

import numpy as np

from ..backends import Array, Backend, backend_of, get_backend
from ..backends.placement import admit, require_finite
from .constellation import Constellation
from .layout import Layout
from .rows import Rows, dtype_name, float_dtype


class Package:
    """Polyharmonic splines that share one constellation. It is immutable.

    Args:
        constellation: An `Octahedron`, `Points` or `Joined`, with k points.
        values: Y, of shape (k, n_out), or (copies, k, n_out). It is copied.
        dtype: "float32" or "float64". By default float32 if `values` is, and otherwise float64.
        backend: By default the one that `values` lies on, and for host data the chosen one.
    """

    def __init__(
        self, constellation: Constellation, values: Any, *, dtype: Any = None, backend: str | Backend | None = None
    ) -> None:
        if not isinstance(constellation, Constellation):
            raise TypeError("constellation must be an Octahedron, Points or Joined: wrap an array as Points(C).")
        backend = get_backend(backend or backend_of(values))
        values, _ = admit(values, backend, "values")
        k, shape = constellation.n_points, tuple(values.shape)
        if len(shape) not in (2, 3) or shape[-2] != k or 0 in shape:
            raise ValueError(
                f"values has shape {shape}, but the constellation has {k} points: "
                f"give ({k}, outputs) or (copies, {k}, outputs)."
            )
        self.constellation = constellation
        self.backend = backend
        self.dtype = float_dtype(values) if dtype is None else dtype_name(dtype)
        self.expansion = constellation.on(backend, self.dtype)
        self._stacked = len(shape) == 3
        xp = backend.xp
        with backend.scope():
            values = backend.asarray(values, self.dtype)
            require_finite(xp.reshape(values, (-1, shape[-1])), "values")
            weights = self.expansion.from_paper(xp.reshape(values, (-1, *shape[-2:])).mT)
            # Flattening makes the copy contiguous.
            self.weights = xp.reshape(xp.reshape(weights, (-1,), copy=True), weights.shape)
            # Computed now, so that a singular constellation fails here.
            self.stored_coefficients = self.expansion.coefficients(self.weights)

    def with_weights(self, weights: Array) -> "Package":
        """A package that takes over `weights` (copies, n_out, k), unchecked and uncopied. Internal."""
        new = object.__new__(Package)
        new.constellation, new.dtype, new._stacked = self.constellation, self.dtype, self._stacked
        new.backend, new.expansion, new.weights = self.backend, self.expansion, weights
        return new

    def __reduce__(self) -> tuple[Any, ...]:
        return Package.from_host_arrays, (self.constellation, self.host_arrays(), self.backend, self._stacked)

    def host_arrays(self) -> dict[str, np.ndarray]:
        """The weights, and the coefficients if they differ: solving for them again would round anew. Internal."""
        with self.backend.scope():
            arrays = {"weights": self.weights, "coefficients": self.stored_coefficients}
        if arrays["coefficients"] is self.weights:
            del arrays["coefficients"]
        return {name: np.ascontiguousarray(self.backend.to_host(array)) for name, array in arrays.items()}

    @classmethod
    def from_host_arrays(
        cls, constellation: Constellation, arrays: dict[str, Any], backend: Backend, stacked: bool = True
    ) -> "Package":
        """The inverse of `host_arrays`. The arrays are taken over. Internal."""
        weights, coefficients = arrays["weights"], arrays.get("coefficients")
        if weights.ndim != 3 or weights.shape[2] != constellation.n_points:
            raise ValueError(f"Weights of shape {weights.shape} don't suit {constellation}.")
        new = object.__new__(cls)
        new.constellation, new.backend, new._stacked = constellation, backend, stacked
        new.dtype = dtype_name(weights.dtype)
        new.expansion, new.weights = constellation.on(backend, new.dtype), backend.asarray(weights, new.dtype)
        if coefficients is not None:
            new.stored_coefficients = backend.asarray(coefficients, "float64")
        return new

    def __repr__(self) -> str:
        return f"Package({self.constellation}, outputs={self.n_outputs}, copies={self.copies})"

    @property
    def n_inputs(self) -> int:
        """The number of inputs."""
        return self.constellation.n_inputs

    @property
    def n_outputs(self) -> int:
        """The number of outputs of each copy."""
        return self.weights.shape[1]

    @property
    def copies(self) -> int:
        """The number of independent copies."""
        return self.weights.shape[0]

    @property
    def values(self) -> Array:
        """A copy of Y, in the shape that it was given in."""
        with self.backend.scope():
            return self._as_given(self.expansion.to_paper(self.weights), self.dtype)

    @property
    def coefficients(self) -> Array:
        """Λ = U Y (11), shaped like `values`. It is float64, because K Λ cancels in float32."""
        with self.backend.scope():
            return self._as_given(self.expansion.paper_coefficients(self.stored_coefficients), "float64")

    def _as_given(self, transposed: Array, dtype: str) -> Array:
        return self.backend.asarray((transposed if self._stacked else transposed[0, ...]).mT, dtype, copy=True)

    def __call__(self, X: Any) -> Array:
        """Outputs (r, n_out) for rows X (r, n), or (copies, r, n_out) if the values have copies."""
        rows = Rows(X, self.n_inputs, self.backend, self.dtype)
        xp = self.backend.xp
        out = rows.apply(lambda x: xp.permute_dims(self.forward(x)[0], (2, 0, 1)), Layout.of([self]))
        return rows.source.xp.moveaxis(out, 1, 0) if self._stacked else out[:, 0, :]

    def astype(self, dtype: Any) -> "Package":
        """This package in another dtype."""
        new = self.with_weights(self.backend.asarray(self.weights, dtype_name(dtype)))
        new.dtype = dtype_name(dtype)
        new.expansion = self.constellation.on(self.backend, new.dtype)
        if self.stored_coefficients is not self.weights:  # they are float64 whatever the dtype
            new.stored_coefficients = self.stored_coefficients
        return new

    def to(self, backend: str | Backend) -> "Package":
        """This package on another backend."""
        backend = get_backend(backend)
        if backend is self.backend:
            return self
        return self.from_host_arrays(self.constellation, self.host_arrays(), backend, self._stacked)

    @cached_property
    def stored_coefficients(self) -> Array:
        """The coefficients as a file holds them. Internal."""
        return self.expansion.coefficients(self.weights)

    @cached_property
    def _terms(self) -> Any:
        return self.expansion.terms(self.stored_coefficients)

    def forward(self, x: Array) -> tuple[Array, Any]:
        """Features-major inputs -> outputs (5), and the memo for `backward`. Internal."""
        return self.expansion.evaluate(self._terms, x)

    def forward_with_basis(self, x: Array) -> tuple[Array, Array, Any]:
        """Features-major inputs -> outputs (14), the basis, and the memo for `backward`. Internal."""
        basis, memo = self.expansion.basis(x)
        return self.backend.product(self.weights, basis), basis, memo

    def backward(self, memo: Any, sensitivity: Array, *, summed: bool = False) -> Array:
        """G of the outputs -> G of the inputs (7), (8), `summed` over the copies if asked. Internal."""
        return self.expansion.pull_back(self._terms, memo, sensitivity, summed)
