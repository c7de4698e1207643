"""How users' arrays reach a backend, and how results go back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..errors import BackendError
from .cudf import out_of_cudf
from .generic import Array, Backend
from .pieces import spans
from .registry import backend_of, home_of

_ELEMENTS_TO_CHECK_AT_ONCE = 2**22


def _unchanged(x: Array) -> Array:
    return x


def admit(data: Any, backend: Backend, name: str) -> tuple[Array, Callable[[Array], Array]]:
    """Accept `data` for work on `backend`, without moving it.

    Returns:
        The data, as a real array of NumPy's or the backend's, and the function that turns a result
        into the kind of array that was given.
    """
    data = out_of_cudf(data, backend)
    source = backend_of(data)
    if source is None:
        return host_array(data, name), backend.to_host
    if source.xp.isdtype(data.dtype, "complex floating"):
        raise ValueError(f"{name} is complex: give the real and imaginary parts as separate columns.")
    if backend.owns(data):
        return data, _unchanged
    if source.name == "torch":  # a CPU tensor is host memory
        return source.to_host(data), lambda result: source.xp.asarray(backend.to_host(result))
    raise BackendError(
        f"{name} lies on {source.name!r} ({source.device}) and the model on {backend.name!r} "
        f"({backend.device}). Move the model with .to({source.name!r}), or move {name}."
    )


def host_array(data: Any, name: str) -> np.ndarray:
    """Host data as a real NumPy array, without a copy where it is one already."""
    if type(data) is np.ndarray and data.dtype.kind == "f":
        return data
    if issparse(data):
        raise TypeError(f"{name} is sparse, which is not supported: convert it with .toarray().")
    if np.ma.is_masked(data):
        raise ValueError(f"{name} has masked entries: fill them or drop their rows.")
    try:
        array = np.asanyarray(data) if isinstance(data, np.memmap) else np.asarray(data)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers, with none missing: {error}") from error
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} has dtype {array.dtype}: give real numbers.")
    return array


def on_host(data: Any) -> Any:
    """A device array as NumPy, cuDF's data as pandas', and anything else as it is."""
    source = backend_of(data)
    return out_of_cudf(data) if source is None else source.to_host(data)


def first_nonfinite(data: Array, used: np.ndarray | None = None, *, allow_nan: bool = False) -> tuple[int, int] | None:
    """The row and column of the first NaN or infinity in a matrix, or in its `used` rows. It synchronises a GPU."""
    home = home_of(data)
    if not home.xp.isdtype(data.dtype, "real floating"):
        return None
    rows_at_once = max(1, _ELEMENTS_TO_CHECK_AT_ONCE // data.shape[1])
    with home.scope():
        for rows in spans(data.shape[0], rows_at_once):
            fine = ~home.xp.isinf(data[rows, :]) if allow_nan else home.xp.isfinite(data[rows, :])
            if used is not None:
                fine = fine | home.asarray(~used[rows, None], "bool")
            if not home.xp.all(fine):
                row, column = np.argwhere(~home.to_host(fine))[0]
                return rows.start + int(row), int(column)
    return None


def require_finite(data: Array, name: str) -> None:
    """Raise, naming the entry, if a matrix holds NaN or infinity."""
    where = first_nonfinite(data)
    if where is not None:
        row, column = where
        raise ValueError(f"{name} has NaN or infinity in row {row}, column {column}: drop the row or fill the value.")
