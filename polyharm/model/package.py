"""One layer of a cascade."""

from typing import Any

import numpy as np

from ..backends import Array, Backend, backend_of, get_backend
from ..backends.placement import admit, require_finite
from .chunking import Chunking
from .constellation import Constellation
from .input_rows import InputRows, dtype_name, float_dtype
from .stage import Stage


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
        # The library's own code hands over a finished stage, which needs no checks.
        stage = values if isinstance(values, Stage) else _checked_stage(constellation, values, dtype, backend)
        self.constellation = constellation
        self.stage = stage
        self.backend = stage.expansion.backend
        self.dtype = stage.expansion.dtype
        self.expansion = stage.expansion
        self.weights = stage.weights

    def __reduce__(self) -> tuple[Any, ...]:
        return Package.from_host_arrays, (self.constellation, host_arrays(self), self.backend, self.stage.stacked)

    @classmethod
    def from_host_arrays(
        cls, constellation: Constellation, arrays: dict[str, Any], backend: Backend, stacked: bool = True
    ) -> "Package":
        """A package that takes over what `host_arrays` gave. Pickles from 0.2.0 name this method. Internal."""
        weights, coefficients = arrays["weights"], arrays.get("coefficients")
        if weights.ndim != 3 or weights.shape[2] != constellation.n_points:
            raise ValueError(f"Weights of shape {weights.shape} don't suit {constellation}.")
        dtype = dtype_name(weights.dtype)
        if coefficients is not None:
            if coefficients.shape != weights.shape:
                raise ValueError(f"Coefficients of shape {coefficients.shape} don't suit weights of {weights.shape}.")
            coefficients = backend.asarray(coefficients, "float64")
        with backend.scope():
            expansion = constellation.on(backend, dtype)
        return cls(constellation, Stage(expansion, backend.asarray(weights, dtype), coefficients, stacked=stacked))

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
            return self._as_given(self.stage.paper_coefficients, "float64")

    def _as_given(self, transposed: Array, dtype: str) -> Array:
        if not self.stage.stacked:
            transposed = transposed[0, ...]
        return self.backend.asarray(transposed.mT, dtype, copy=True)

    def __call__(self, X: Any) -> Array:
        """Outputs (r, n_out) for rows X (r, n), or (copies, r, n_out) if the values have copies."""

        def rows_first(x: Array) -> Array:
            outputs, _ = self.stage.evaluate(x)
            return self.backend.xp.permute_dims(outputs, (2, 0, 1))

        rows = InputRows(X, self.n_inputs, self.backend, self.dtype)
        outputs = rows.apply(rows_first, Chunking.of([self.stage]))
        if self.stage.stacked:
            return rows.source.xp.moveaxis(outputs, 1, 0)
        return outputs[:, 0, :]

    def astype(self, dtype: Any) -> "Package":
        """This package in another dtype."""
        dtype = dtype_name(dtype)
        with self.backend.scope():
            expansion = self.constellation.on(self.backend, dtype)
            weights = self.backend.asarray(self.weights, dtype)
            # Solved coefficients are float64 whatever the dtype.
            stage = Stage(expansion, weights, self.stage.solved_coefficients, stacked=self.stage.stacked)
        return Package(self.constellation, stage)

    def to(self, backend: str | Backend) -> "Package":
        """This package on another backend."""
        backend = get_backend(backend)
        if backend is self.backend:
            return self
        return Package.from_host_arrays(self.constellation, host_arrays(self), backend, self.stage.stacked)


def host_arrays(package: Package) -> dict[str, np.ndarray]:
    """A package's "weights", and its "coefficients" if they took a solve, as contiguous host arrays."""
    with package.backend.scope():
        arrays = {"weights": package.weights, "coefficients": package.stage.solved_coefficients}
    to_host = package.backend.to_host
    return {name: np.ascontiguousarray(to_host(array)) for name, array in arrays.items() if array is not None}


def _checked_stage(constellation: Constellation, values: Any, dtype: Any, backend: str | Backend | None) -> Stage:
    """A stage with a copy of a user's values."""
    backend = get_backend(backend or backend_of(values))
    values, _ = admit(values, backend, "values")
    k, shape = constellation.n_points, tuple(values.shape)
    if len(shape) not in (2, 3) or shape[-2] != k or 0 in shape:
        raise ValueError(
            f"values has shape {shape}, but the constellation has {k} points: "
            f"give ({k}, outputs) or (copies, {k}, outputs)."
        )
    dtype = float_dtype(values) if dtype is None else dtype_name(dtype)
    xp, n_out = backend.xp, shape[-1]
    with backend.scope():
        expansion = constellation.on(backend, dtype)
        values = backend.asarray(values, dtype)
        require_finite(xp.reshape(values, (-1, n_out)), "values")
        weights = expansion.from_paper(xp.reshape(values, (-1, k, n_out)).mT)
        # Flattening makes the copy contiguous.
        weights = xp.reshape(xp.reshape(weights, (-1,), copy=True), weights.shape)
        # Solved now, so that a singular constellation fails here.
        return Stage(expansion, weights, expansion.coefficients(weights), stacked=len(shape) == 3)
