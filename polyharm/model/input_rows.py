"""A user's input rows: checked once, then fed to a computation in chunks."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..backends import Array, Backend, home_of
from ..backends.placement import admit, first_nonfinite, require_finite
from .chunking import Chunking


def float_dtype(data: Any) -> str:
    """The name "float32" for float32 arrays, and "float64" for everything else."""
    return "float32" if str(getattr(data, "dtype", "")).endswith("float32") else "float64"


def dtype_name(dtype: Any) -> str:
    """The name "float32" or "float64", from a name or from any library's dtype."""
    if isinstance(dtype, type):
        dtype = np.dtype(dtype)
    name = str(dtype).split(".")[-1]  # as in "torch.float32"
    if name not in ("float32", "float64"):
        raise ValueError(f"dtype is {dtype!r}: choose 'float32' or 'float64'.")
    return name


class InputRows:
    """Rows X (r, n), wherever the user has them.

    Attributes:
        data: The rows, still on the host if they were given there.
        source: The backend of the array that was given, and of results.
        restore: Turns a result into the kind of array that was given.
    """

    def __init__(self, X: Any, n_inputs: int, backend: Backend, dtype: str) -> None:
        self.data, self.restore = admit(X, backend, "X")
        self.source = home_of(X)
        self.backend, self.dtype = backend, dtype
        shape = tuple(self.data.shape)
        if len(shape) != 2 or shape[1] != n_inputs:
            raise ValueError(
                f"X has shape {shape}, but the model takes (rows, {n_inputs}). "
                "Give one row for each sample; a single sample is X[None, :]."
            )
        if shape[0] == 0:
            raise ValueError("X has no rows: give at least one.")
        self.count = shape[0]

    def features_major(self, span: slice, *, copy: bool = False) -> Array:
        """Some of the rows on the backend, as (n, rows)."""
        return self.backend.transposed(self.backend.asarray(self.data[span, :], self.dtype, copy=copy))

    def apply(self, function: Callable[[Array], Array], chunking: Chunking, *, check_finite: bool = True) -> Array:
        """Join ``function((n, rows)) -> (rows, ...)`` over chunks."""
        return self.join(lambda span: function(self.features_major(span)), chunking, check_finite=check_finite)

    def join(self, function: Callable[[slice], Array], chunking: Chunking, *, check_finite: bool = True) -> Array:
        """Like `apply`, for a function of the chunk's slice."""
        backend, xp = self.backend, self.backend.xp
        pieces = chunking.chunks(self.count)
        backend.make_room(self.count * chunking.row_bytes)
        with backend.scope():
            result = backend.join_rows(function, pieces, cost=chunking.row_cost * pieces[0].stop)
            # Bad input always reaches the result, which is far smaller to check.
            if check_finite and not backend.all_finite(result):
                self.explain_nonfinite(xp.reshape(result, (self.count, -1)))
        return self.restore(result)

    def explain_nonfinite(self, result: Array) -> NoReturn:
        """Raise the reason why a result (r, m) is not finite."""
        require_finite(self.data, "X")
        row, _ = first_nonfinite(result) or (0, 0)
        raise ValueError(
            f"Row {row} of X overflows {self.dtype} in the model. Scale the inputs to a norm near 1; "
            "if they have that, the model's values are too large."
        )
