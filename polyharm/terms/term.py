"""What a predictor sums: a smooth function of its own scaling of the columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..backends import Array, Backend, cached_method
from ..features.scaling import Scaling
from ..model.chunking import working_bytes


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """rows (r, n) -> function(scaling(rows)) @ mix, of shape (r, m).

    The methods work inside the backend's scope, on a chunk of rows that may be on the host. Their `dtype` is that of
    the result, and the least precision of the work.

    Attributes:
        scaling: From the columns to the function's inputs.
        function: An immutable, smooth map on one backend.
        mix: (the function's outputs, m), in NumPy, or None for the identity.
    """

    scaling: Scaling
    function: Any
    mix: np.ndarray | None = None

    #: What its records are called.
    kind: ClassVar[str]

    def __post_init__(self) -> None:
        n_inputs, n_outputs = self._function_shape
        mix_fits = self.mix is None or (self.mix.ndim == 2 and len(self.mix) == n_outputs)
        if n_inputs != self.scaling.n_outputs or not mix_fits:
            raise ValueError("A term's scaling, function and mix don't have matching shapes.")

    @property
    def backend(self) -> Backend:
        """Where the function lies."""
        return self.function.backend

    @property
    def n_outputs(self) -> int:
        """m."""
        return self._function_shape[1] if self.mix is None else self.mix.shape[1]

    @property
    def full_mix(self) -> np.ndarray:
        """`mix`, with the identity written out."""
        return np.eye(self.n_outputs) if self.mix is None else self.mix

    @property
    def dtype(self) -> str:
        """The least precision that the function works in."""
        return "float64"

    @property
    def is_zero(self) -> bool:
        """Whether it is known to give zero everywhere."""
        return False

    @property
    @abstractmethod
    def chunk_rows(self) -> int:
        """The most rows to work on at once."""

    @property
    @abstractmethod
    def row_cost(self) -> float:
        """Operations for a row in a typical library call."""

    @property
    def row_bytes(self) -> int:
        """The most memory that a row takes while its outputs are worked on."""
        return working_bytes(max(self.scaling.n_features, *self._function_shape, self._width))

    @property
    def _width(self) -> int:
        """Elements for a row in the function's largest array."""
        return 1

    @property
    @abstractmethod
    def _function_shape(self) -> tuple[int, int]:
        """The function's numbers of inputs and outputs."""

    @abstractmethod
    def _function_record(self) -> Any: ...

    @staticmethod
    @abstractmethod
    def _function_from(record: Any, backend: Backend) -> Any: ...

    def _outputs(self, inputs: Array, dtype: str) -> Array:
        return self.function(inputs)

    def _jacobian(self, inputs: Array, dtype: str) -> Array:
        return self.function.jacobian(inputs)

    def _hessian(self, inputs: Array, dtype: str, directions: Array | None) -> Array:
        """(r, s, n, n), or (r, s, w, w) along each row's `directions` (r, w, n)."""
        return self.function.hessian(inputs, directions)

    def _vjp(self, inputs: Array, dtype: str) -> tuple[Array, Callable[[Array], Array]]:
        def pullback(cotangent: Array) -> Array:
            return (cotangent[:, None, :] @ self._jacobian(inputs, dtype))[:, 0, :]

        return self._outputs(inputs, dtype), pullback

    def inputs(self, rows: Array, dtype: str) -> tuple[Array, str]:
        """The function's inputs, and their dtype."""
        inner = "float64" if "float64" in (dtype, self.dtype) else "float32"
        return self.scaling.apply(rows, self.backend, inner), inner

    def outputs(self, rows: Array, dtype: str) -> Array:
        """(r, m)."""
        inputs, inner = self.inputs(rows, dtype)
        return self.backend.asarray(self._mixed(self._outputs(inputs, inner), inner), dtype)

    def outputs_in_chunks(self, rows: Array) -> Array:
        """`outputs` for any number of rows, in the term's own dtype."""
        return self.backend.in_chunks(lambda chunk: self.outputs(chunk, self.dtype), rows, self.chunk_rows, 1e6)

    def jacobian(self, rows: Array, dtype: str) -> Array:
        """(r, m, n)."""
        inputs, inner = self.inputs(rows, dtype)
        by_inputs = self._mixed(self._jacobian(inputs, inner), inner)
        return self.backend.asarray(self.scaling.pull_back(rows, by_inputs, self.backend, inner), dtype)

    def hessian(self, rows: Array, dtype: str, wanted: np.ndarray) -> Array:
        """(r, m, w, w): the second derivatives by the `wanted` (w,) columns."""
        backend, scaling = self.backend, self.scaling
        inputs, inner = self.inputs(rows, dtype)
        # The function is differentiated along the wanted columns or along its own inputs, whichever are fewer.
        if len(wanted) < scaling.n_outputs:
            second = self._hessian(inputs, inner, scaling.tangents(rows, wanted, backend, inner))
        else:
            second = scaling.pull_back_twice(rows, self._hessian(inputs, inner, None), wanted, backend, inner)
        if scaling.squash or scaling.has_ramps:
            diagonal = scaling.curvatures(rows, self._jacobian(inputs, inner), backend, inner)
            identity = backend.xp.eye(len(wanted), dtype=second.dtype, device=backend.device)
            second = second + backend.take_columns(diagonal, wanted)[..., None] * identity
        return backend.asarray(self._mixed(second, inner), dtype)

    def vjp(self, rows: Array, dtype: str) -> tuple[Array, Callable[[Array], Array]]:
        """The outputs (r, m), and a function from a gradient by them to the gradient (r, n) by the rows."""
        backend = self.backend
        inputs, inner = self.inputs(rows, dtype)
        outputs, through_function = self._vjp(inputs, inner)

        def pullback(cotangent: Array) -> Array:
            cotangent = backend.asarray(cotangent, inner)
            if self.mix is not None:
                cotangent = cotangent @ self._mix_in(inner).mT
            by_inputs = through_function(cotangent)[:, None, :]
            return backend.asarray(self.scaling.pull_back(rows, by_inputs, backend, inner)[:, 0, :], dtype)

        return backend.asarray(self._mixed(outputs, inner), dtype), pullback

    @cached_method
    def _mix_in(self, dtype: str) -> Array:
        return self.backend.asarray(self.mix, dtype)

    def _mixed(self, array: Array, dtype: str) -> Array:
        """(r, the function's outputs, ...) -> (r, m, ...)."""
        return array if self.mix is None else mix_outputs(self.backend.xp, array, self._mix_in(dtype))

    def remixed(self, matrix: np.ndarray) -> Self:
        """This term times a matrix (m, new m)."""
        return replace(self, mix=matrix if self.mix is None else self.mix @ matrix)

    def to(self, backend: Backend) -> Self:
        """This term on another backend."""
        return replace(self, function=self.function.to(backend))

    def record(self) -> dict[str, Any]:
        """The term as plain values and host arrays."""
        parts = {"scaling": self.scaling.record(), "function": self._function_record(), "mix": self.mix}
        return {"kind": self.kind, **parts}

    @classmethod
    def from_record(cls, record: dict[str, Any], backend: Backend) -> Self:
        """The inverse of `record`."""
        return cls(Scaling(**record["scaling"]), cls._function_from(record["function"], backend), record["mix"])


def summed(terms: Sequence[Any], rows: Array, dtype: str) -> Array:
    """The sum (r, m) of some terms' outputs."""
    first, *others = (term.outputs(rows, dtype) for term in terms)
    return sum(others, first)


def mix_outputs(xp: Any, array: Array, matrix: Array) -> Array:
    """An array (r, a, ...) times a matrix (a, b) on its second axis, giving (r, b, ...)."""
    if array.ndim == 2:
        return array @ matrix
    r, a, *rest = array.shape
    return xp.reshape(matrix.mT @ xp.reshape(array, (r, a, math.prod(rest))), (r, matrix.shape[1], *rest))
